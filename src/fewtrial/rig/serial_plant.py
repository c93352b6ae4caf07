"""A rig at the other end of a serial port. docs/real-time.md describes the line protocol."""

import binascii
import threading
import time
from typing import Any

import gymnasium as gym
import numpy as np

from fewtrial.options import real, whole
from fewtrial.rig.plant import Rig
from fewtrial.spaces import Actions, Observations, require_finite

_LONGEST_LINE = 8192
_POLL_SECONDS = 0.005
_QUICK_RETRIES = 5
_PREPARE_RETRY_SECONDS = 0.5


def frame(text: bytes) -> bytes:
    """A line of the protocol: the text, a star, and the text's CRC-16/XMODEM in hexadecimal."""
    return b"%s*%04X\n" % (text, binascii.crc_hqx(text, 0))


class SerialPlant(Rig):
    """A board that answers three requests: R (get ready), S (read the sensors) and A (apply an action).

    Args:
        port: Such as "/dev/ttyACM0" or "COM3".
        observation_space: A flat Box, with one entry for each value that the board reads.
        action_space: What the board accepts.
        baudrate: It must match the board's.
        period: Seconds between steps, for a loop other than `ft.run`.
        timeout: Seconds without a valid answer after which the board counts as silent.
        prepare_timeout: The same for R, which may move the plant or wait for a person.

    Attributes:
        garbled: Lines that were thrown away because their checksum was wrong.
        resent: Requests that had to be sent again.
    """

    def __init__(
        self,
        port: str,
        observation_space: Any,
        action_space: Any,
        *,
        baudrate: int = 115_200,
        period: float | None = None,
        timeout: float = 0.2,
        prepare_timeout: float = 30.0,
    ) -> None:
        try:
            import serial
        except ImportError as error:
            raise ValueError("A serial plant needs pySerial: pip install 'fewtrial[serial]'") from error
        if not isinstance(observation_space, gym.spaces.Box) or len(observation_space.shape) != 1:
            raise TypeError(f"A serial plant observes a flat Box, not {observation_space}")
        self.observation_space, self.action_space = observation_space, action_space
        self.port, self.period = str(port), period
        self.garbled = self.resent = self._number = 0
        self._size, self._actions = Observations(observation_space).size, Actions(action_space)
        self._timeout = real("timeout", timeout, 0.001, 3600)
        self._prepare_timeout = real("prepare_timeout", prepare_timeout, 0.001)
        self._unfinished = b""
        self._turn, self._action_waits = threading.Lock(), False
        self._serial = serial.Serial(
            self.port,
            whole("baudrate", baudrate, 1),
            timeout=_POLL_SECONDS,
            write_timeout=self._timeout,
            exclusive=True,
        )

    def prepare(self) -> None:
        with self._turn:
            self._ask(b"R", b"", self._prepare_timeout, _PREPARE_RETRY_SECONDS)

    def actuate(self, action: Any) -> None:
        values = np.empty(self._actions.size)
        self._actions.write(action, values)
        require_finite(self._actions.names, values)
        self._action_waits = True  # a safe action from another thread cuts a long preparation short
        with self._turn:
            self._action_waits = False
            self._ask(b"A", b"".join(b" %.7g" % value for value in values), self._timeout, self._timeout / 5)

    def sense(self) -> tuple[Any, float, bool]:
        with self._turn:
            words = self._ask(b"S", b"", self._timeout, self._timeout / 5)
        if not 0 <= len(words) - self._size <= 2:
            raise ValueError(
                f"{self.port} sent {len(words)} values; expected {self._size} for the observation, "
                "then optionally a reward and a failure flag"
            )
        try:
            values = [*map(float, words), 0.0, 0.0]
        except ValueError as error:
            raise ValueError(
                f"{self.port} sent a reading that is not numbers: {b' '.join(words)!r:.200}"
            ) from error
        return np.array(values[: self._size]), values[self._size], bool(values[self._size + 1])

    def close(self) -> None:
        self._serial.close()

    def _ask(self, letter: bytes, values: bytes, timeout: float, retry: float) -> list[bytes]:
        """Send a request until it is answered, and return the values of the answer.

        The answer repeats the request's number, so a late one is never taken for a fresh reading.
        """
        self._number = (self._number + 1) % 1000
        head = [letter, b"%d" % self._number]
        request = frame(b" ".join(head) + values)
        sent = started = time.perf_counter()
        garbled_before = self.garbled
        try:
            self._serial.write(request)
            while True:
                garbled = self.garbled
                for words in self._receive():
                    if words[:2] == head:
                        return words[2:]
                now = time.perf_counter()
                if now - started > timeout or (letter == b"R" and self._action_waits):
                    break
                # Noise is probably the spoiled answer, but a stream of it must not flood the board.
                if now - sent > retry or garbled < self.garbled <= garbled_before + _QUICK_RETRIES:
                    self._serial.write(request)
                    self.resent, sent = self.resent + 1, now
        except OSError as error:
            raise ConnectionError(f"Lost {self.port}; is it unplugged? {error}") from error
        noise = self.garbled > garbled_before or self._unfinished
        hint = "only garbled lines came; check the baud rate and the checksum" if noise else "it is silent"
        raise TimeoutError(f"{self.port} did not answer {letter.decode()} within {timeout:g} s: {hint}")

    def _receive(self) -> list[list[bytes]]:
        """The words of each valid line that has arrived."""
        arrived = self._unfinished + self._serial.read(self._serial.in_waiting or 1)
        *lines, rest = arrived.split(b"\n")
        self._unfinished = rest[-_LONGEST_LINE:]
        valid = []
        for line in map(bytes.strip, lines):
            text = line.rpartition(b"*")[0]
            if frame(text).upper() == line.upper() + b"\n":
                valid.append(text.split())
            elif line and not line.startswith(b"#"):
                self.garbled += 1
        return valid
