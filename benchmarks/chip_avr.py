"""Running an exported header on an Arduino Uno's ATmega328P or a Mega's ATmega2560, emulated by simavr."""

import re
from typing import NamedTuple

import numpy as np

from benchmarks.chip_builds import call, stage

AVR_TOOLS = ("avr-gcc", "avr-g++", "avr-size", "simavr")
HERTZ = 16_000_000
_ARDUINO = "/usr/share/arduino/hardware/arduino/avr"
_FLAGS = [f"-DF_CPU={HERTZ}UL", "-Os", "-ffunction-sections", "-fdata-sections"]
_WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-Werror"]

# Timer 1 ticks every 8 cycles. Free RAM is painted, to see how deep the stack has been.
_FIRMWARE = """
#include <avr/interrupt.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>
#include "observations.h"
void reset(void);
int act(const float *, float *), self_test(void);
extern uint8_t __heap_start;
static volatile uint16_t overflows;
ISR(TIMER1_OVF_vect) { overflows++; }

static void put(char letter) {
    loop_until_bit_is_set(UCSR0A, UDRE0);
    UDR0 = letter;
}
static void print(uint32_t word) {
    for (int i = 28; i >= 0; i -= 4) put("0123456789abcdef"[word >> i & 15]);
    put('\\n');
}
static void start(void) { TCNT1 = overflows = 0; TCCR1B = _BV(CS11); }
static uint32_t cycles(void) {
    cli();
    uint16_t ticks = TCNT1;
    uint32_t whole = overflows + ((TIFR1 & _BV(TOV1)) && ticks < 0x8000);
    TCCR1B = 0;
    sei();
    return 8 * (whole << 16 | ticks);
}
int main(void) {
    uint32_t observation[sizeof observations[0] / 4], action[ACTIONS];
    volatile uint8_t *top = (uint8_t *)SP, *at;
    UCSR0B = _BV(TXEN0);
    TIMSK1 = _BV(TOIE1);
    sei();
    print(self_test());
    start();
    __builtin_avr_delay_cycles(10000);
    print(cycles());
    reset();
    for (unsigned step = 0; step < sizeof observations / sizeof observations[0]; step++) {
        memcpy_P(observation, observations[step], sizeof observation);
        for (at = &__heap_start; at < top; at++) *at = 0xa5;
        start();
        act((const float *)observation, (float *)action);
        print(cycles());
        for (at = &__heap_start; *at == 0xa5; at++) {}
        print(top - at);
        for (int i = 0; i < ACTIONS; i++) print(action[i]);
    }
    cli();
    sleep_mode(); /* which ends the emulation */
}
"""


class AvrRun(NamedTuple):
    self_test: int
    calibration: int  # the count for a delay of 10,000 cycles
    cycles: np.ndarray  # for each action, the call included
    actions: np.ndarray
    flash: int  # bytes that `reset` and `act` need, with their tables and the C library's functions
    variables: int  # bytes of RAM that are taken for good, also with the self-test
    ram: int  # those and the deepest stack


def run_on_avr(export, observations, actions, chip="atmega328p"):
    """Replay one episode's observations. The header is also built as a sketch's C++, after Arduino.h."""
    folder, flags = stage(export, observations, actions, "PROGMEM"), [f"-mmcu={chip}", *_FLAGS]
    (folder / "firmware.c").write_text(_FIRMWARE)
    call("avr-gcc", *flags, "-std=c99", "-pedantic", *_WARNINGS, "-c", "entry.c", folder=folder)
    core = [f"-I{_ARDUINO}/cores/arduino", f"-I{_ARDUINO}/variants/standard"]
    sketch = ["-std=gnu++11", *core, "-include", "Arduino.h", "-x", "c++", "-fsyntax-only", "entry.c"]
    call("avr-g++", *flags, *_WARNINGS, *sketch, folder=folder)
    link = ["avr-gcc", *flags, "-Wl,--gc-sections", "entry.o"]
    call(*link, "-nostartfiles", "-Wl,-e,act,-u,reset", "-lm", "-o", "alone.elf", folder=folder)
    call(*link, "-nostartfiles", "-Wl,-e,act,-u,self_test", "-lm", "-o", "tested.elf", folder=folder)
    alone, tested = call("avr-size", "alone.elf", "tested.elf", folder=folder).splitlines()[1:]
    flash, variables = sum(map(int, alone.split()[:2])), sum(map(int, tested.split()[1:3]))
    call(*link, "firmware.c", "-lm", "-o", "firmware.elf", folder=folder)
    printed = call("simavr", "-m", chip, "-f", str(HERTZ), "firmware.elf", folder=folder)
    output = np.array([int(word, 16) for word in re.findall("[0-9a-f]{8}", printed)], np.uint32)
    steps = output[2:].reshape(len(observations), 2 + actions)
    ram = variables + int(steps[:, 1].max())
    return AvrRun(*output[:2].tolist(), steps[:, 0], steps[:, 2:].view(np.float32), flash, variables, ram)
