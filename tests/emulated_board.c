/* An Arduino in simavr, for ctypes. Its time passes only inside `advance`. */
#include <simavr/avr_adc.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_hex.h>
#include <stdlib.h>
#include <string.h>

static avr_t *avr;
static char received[4096];
static int length;

static void on_byte(avr_irq_t *irq, uint32_t byte, void *unused)
{
    if (length < (int)sizeof received) received[length++] = byte;
}

static avr_irq_t *uart(int line) { return avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), line); }

static uint32_t flash(const char *hex)
{
    uint32_t size, start;
    uint8_t *code = read_ihex_file(hex, &size, &start);
    memcpy(avr->flash + start, code, size);
    free(code);
    return start;
}

/* As after the reset that opening the port causes. `bootloader` may be null. */
void power_up(const char *chip, const char *sketch, const char *bootloader)
{
    uint32_t flags = 0; /* no echo, and no sleeping while the firmware polls */
    avr = avr_make_mcu_by_name(chip);
    avr_init(avr);
    avr->frequency = 16000000;
    avr->vcc = avr->avcc = avr->aref = 5000;
    avr->codeend = avr->flashend;
    flash(sketch);
    if (bootloader) avr->pc = flash(bootloader);
    avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &flags);
    avr_irq_register_notify(uart(UART_IRQ_OUTPUT), on_byte, NULL);
    length = 0;
}

void advance(int microseconds)
{
    const avr_cycle_count_t end = avr->cycle + 16ull * microseconds;
    while (avr->cycle < end)
        if (avr_run(avr) >= cpu_Done) avr->cycle = end;
}

void put(int byte) { avr_raise_irq(uart(UART_IRQ_INPUT), byte); }

int take(char *bytes)
{
    const int count = length;
    memcpy(bytes, received, count);
    length = 0;
    return count;
}

void set_a0(int millivolts) { avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_ADC0), millivolts); }

int peek(int address) { return avr->data[address]; }
