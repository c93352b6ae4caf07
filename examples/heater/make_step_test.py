"""Simulates the step test of docs/tutorial-heater.md, and writes step_test.csv to the current folder."""

import csv

import numpy as np


class Heater:
    """A resistor on a block of metal, read by a TMP36 through a 10-bit converter. Full power adds 70 degrees."""

    def __init__(self, seed=0):
        self.rng, self.on_its_way = np.random.default_rng(seed), [0.0] * 8
        self.room, self.resistor, self.block = 21.0, 0.0, 21.0

    def advance(self, power):
        """By one second."""
        self.on_its_way.append(power)
        self.resistor += (0.7 * self.on_its_way.pop(0) - self.resistor) / 20
        self.block += (self.room + self.resistor - self.block) / 140

    def read(self):
        counts = round((self.block + 50) * 1024 / 500 + self.rng.normal(0, 0.4))
        return counts * 500 / 1024 - 50


if __name__ == "__main__":
    heater = Heater()
    with open("step_test.csv", "w", newline="") as file:
        rows = csv.writer(file, lineterminator="\n")
        rows.writerow(["time (s)", "temp (C)", "power (%)"])
        for second, power in enumerate([0] * 60 + [70] * 540 + [25] * 400):
            rows.writerow([second, f"{heater.read():.2f}", power])
            heater.advance(power)
