"""Building an exported header: for this computer, and for a Cortex-M4F that QEMU emulates."""

import ctypes
import shutil
import subprocess
from typing import NamedTuple

import numpy as np

WARNINGS = ["-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wconversion", "-Wdouble-promotion", "-Werror"]
CROSS_TOOLS = ("arm-none-eabi-gcc", "arm-none-eabi-size", "qemu-system-arm")
_CORTEX_M4F = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]

_ENTRY_POINTS = """
#include "controller_under_test.h"
static NAME_state state;
void reset(void) { NAME_reset(&state); }
int act(const float *observation, float *action) { return NAME_act(&state, observation, action); }
void applied(const float *action) { NAME_applied(&state, action); }
int self_test(void) { return NAME_self_test(); }
int state_bytes(void) { return (int)sizeof state; }
"""

# QEMU's -icount makes each instruction last 1,024 ns, which the board's 25 MHz timer then counts.
_FIRMWARE = """
#include <stdint.h>
#include <string.h>
#include "observations.h"
void reset(void);
int act(const float *, float *), self_test(void);
extern char bss_start, bss_end, data_start, data_end, data_copy;
static volatile uint32_t *const timer = (volatile uint32_t *)0x40000000;

static void semihost(int call, const void *argument) {
    register int r0 __asm__("r0") = call;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}
static void print(uint32_t word) {
    char text[10] = "00000000 ";
    for (int i = 7; i >= 0; i--, word >>= 4) text[i] = "0123456789abcdef"[word & 15];
    semihost(4, text);
}
__attribute__((noinline)) static void work(void) {
    volatile uint32_t *stack;
    uint32_t action[ACTIONS], before, ticks;
    int depth = 2048;
    print((uint32_t)self_test());
    before = timer[1];
    __asm__ volatile(".rept 1000\\n nop\\n .endr");
    print(before - timer[1]);
    __asm__ volatile("mov %0, sp" : "=r"(stack));
    reset();
    for (unsigned step = 0; step < sizeof observations / sizeof observations[0]; step++) {
        for (depth = 1; depth <= 2048; depth++) stack[-depth] = 0xdeadbeef;
        before = timer[1];
        act((const float *)observations[step], (float *)action);
        ticks = before - timer[1];
        for (depth = 2048; depth > 0 && stack[-depth] == 0xdeadbeef; depth--) {}
        print(ticks);
        print(4 * (uint32_t)depth);
        for (int i = 0; i < ACTIONS; i++) print(action[i]);
    }
}
void start(void) {
    *(volatile uint32_t *)0xe000ed88 |= 0xf << 20; /* switch the floating-point unit on */
    memset(&bss_start, 0, (size_t)(&bss_end - &bss_start));
    memcpy(&data_start, &data_copy, (size_t)(&data_end - &data_start));
    timer[2] = timer[1] = 0xffffffff;
    timer[0] = 1;
    work();
    semihost(0x18, (const void *)0x20026);
}
__attribute__((section(".vectors"), used)) static void *const vectors[] = {(void *)0x20010000, (void *)start};
"""

_LINKER_SCRIPT = """
MEMORY { FLASH : ORIGIN = 0, LENGTH = 4M  RAM : ORIGIN = 0x20000000, LENGTH = 64K }
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) *(.ARM.exidx*) } > FLASH
    .data : { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
    .bss : { bss_start = .; *(.bss*) *(COMMON) bss_end = .; } > RAM
    data_copy = LOADADDR(.data);
}
"""
_TICKS_PER_INSTRUCTION = 25.6


def call(*command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr[:3000]}")
    return done.stdout + done.stderr


def stage(export, observations=None, actions=0, storage=""):
    """A new folder with the header, a C file that gives its functions fixed names, and an episode to replay."""
    folder = export.path.with_name(f"build-{len(list(export.path.parent.glob('build-*')))}")
    folder.mkdir()
    shutil.copy(export.path, folder / "controller_under_test.h")
    (folder / "entry.c").write_text(_ENTRY_POINTS.replace("NAME", export.name))
    if observations is not None:
        words = np.array(observations, np.float32).view(np.uint32)
        rows = ",".join("{" + ",".join(map(hex, row)) + "}" for row in words)
        table = f"static const uint32_t observations[][{words.shape[1]}] {storage} = {{{rows}}};"
        (folder / "observations.h").write_text(f"#define ACTIONS {actions}\n{table}\n")
    return folder


class HostController:
    """An exported header, compiled by gcc and loaded into this process."""

    def __init__(self, export, actions, flags=("-O2",)):
        self.folder, self._actions = stage(export), actions
        build = ["-std=c99", *WARNINGS, *flags, "-fPIC", "-c", "entry.c"]
        call("gcc", *build, folder=self.folder)
        call("gcc", "-shared", "entry.o", "-lm", "-o", "entry.so", folder=self.folder)
        self.library = ctypes.CDLL(str(self.folder / "entry.so"))

    def reset(self):
        self.library.reset()

    def act(self, observation):
        observation, action = np.array(observation, np.float32), np.zeros(self._actions, np.float32)
        self.broken = self.library.act(observation.ctypes, action.ctypes)
        return action


class ChipRun(NamedTuple):
    self_test: int
    calibration: int  # the count for 1,000 no-ops
    instructions: np.ndarray  # for each action, the call included
    actions: np.ndarray
    flash: int  # bytes that `reset` and `act` need, with their tables and the C library's functions
    ram: int  # state, the library's variables, and the deepest stack


def run_on_chip(export, observations, actions):
    """Replay one episode's observations on the emulated chip."""
    folder = stage(export, observations, actions)
    (folder / "firmware.c").write_text(_FIRMWARE)
    (folder / "board.ld").write_text(_LINKER_SCRIPT)
    gcc = ["arm-none-eabi-gcc", *_CORTEX_M4F, "-O2", "-ffunction-sections", "-fdata-sections"]
    link = [*gcc, "-nostartfiles", "--specs=nano.specs", "-Wl,--gc-sections", "-T", "board.ld", "entry.o"]
    call(*gcc, "-std=c99", *WARNINGS, "-c", "entry.c", folder=folder)
    call(*link, "-Wl,-e,act,-u,reset", "-lm", "-o", "alone.elf", folder=folder)
    text, data, bss = map(int, call("arm-none-eabi-size", "alone.elf", folder=folder).split()[6:9])
    call(*link, "firmware.c", "-Wl,-e,start", "-lm", "-o", "firmware.elf", folder=folder)
    board = "-M mps2-an386 -display none -monitor none -serial none -nic none -semihosting -icount shift=10"
    printed = call("qemu-system-arm", *board.split(), "-kernel", "firmware.elf", folder=folder)
    output = np.array([int(word, 16) for word in printed.splitlines()[-1].split()], np.uint32)
    steps = output[2:].reshape(len(observations), 2 + actions)
    counts = np.rint(np.r_[output[1], steps[:, 0]] / _TICKS_PER_INSTRUCTION).astype(int)
    ram = data + bss + int(steps[:, 1].max())
    return ChipRun(int(output[0]), counts[0], counts[1:], steps[:, 2:].view(np.float32), text + data, ram)
