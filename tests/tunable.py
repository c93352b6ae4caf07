"""Plants to tune. Each advances by one step for each action, so a slow machine changes nothing in them.

    python tunable.py NAME RECORD

plays one as a board on the standard streams, and appends each action and true value to RECORD.
It shares no code with the library.
"""

import binascii
import math
import random
import sys


class Heater:
    """Two lags after a dead time, read in quarters of a degree. At full power it would reach 220."""

    def __init__(self, seed=0):
        self.rng, self.pipe, self.element, self.value, self.gain = (
            random.Random(seed),
            [0.0] * 3,
            0.0,
            20.0,
            2.0,
        )

    def apply(self, power):
        self.pipe.append(power)
        self.element += (self.gain * self.pipe.pop(0) - self.element) / 4
        self.value += (20 + self.element - self.value) / 20

    def read(self):
        return [round(4 * self.rng.gauss(self.value, 0.1)) / 4]


class Motor:
    """A shaft with dry and viscous friction, and an encoder that gives its position in counts."""

    def __init__(self, seed=0):
        self.speed = self.value = 0.0

    def apply(self, volts):
        free = 0.8 * self.speed + volts
        self.speed = math.copysign(max(abs(free) - 0.2, 0), free)
        self.value += self.speed

    def read(self):
        return [round(self.value)]


def serve(plant, record):
    def signed(text):
        return b"%s*%04X" % (text, binascii.crc_hqx(text, 0))

    last = None
    for line in sys.stdin.buffer:
        text = line.rpartition(b"*")[0]
        if signed(text) != line.strip():
            continue
        letter, number, *values = text.split()
        if letter == b"A" and number != last:  # a request may come twice
            plant.apply(float(values[0]))
            print(float(values[0]), plant.value, file=record, flush=True)
        last = number
        values = {b"R": values, b"A": [b"0"]}.get(letter) or [b"%g" % each for each in plant.read()]
        sys.stdout.buffer.write(signed(b" ".join([letter, number, *values])) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    with open(sys.argv[2], "a") as file:
        serve({"heater": Heater, "motor": Motor}[sys.argv[1]](), file)
