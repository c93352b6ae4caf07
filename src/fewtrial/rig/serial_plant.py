"""A rig at the other end of a serial port. docs/real-time.md describes the line protocol."""

import binascii
import threading
import time
import warnings
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from fewtrial.options import real, whole
from fewtrial.rig.plant import NO_REWARD, Rig
from fewtrial.spaces import Actions, Observations, require_finite

_LONGEST_LINE = 8192
_POLL_SECONDS = 0.005
_QUICK_RETRIES = 5
_PREPARE_RETRY_SECONDS = 0.5
_WATCHDOG_PERIODS = 1.5  # a step that lasts longer is not learned from either
_WATCHDOG_MARGIN = 0.2
_LONG_PERIOD = 0.1  # from here on, a watchdog that is fixed at a usual value may cut actions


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
        boot_seconds: How long to stay silent after opening the port. That restarts many boards, and a byte
            that comes too early holds a Mega 2560 in its bootloader.
        watchdog: Seconds without an action after which the board is to make itself safe. The default is one
            and a half periods, plus 0.2 s.

    Attributes:
        garbled: Lines that were thrown away because their checksum was wrong.
        resent: Requests that had to be sent again.
        watchdog_trips: Actions that the board's watchdog cut short.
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
        boot_seconds: float = 2.0,
        watchdog: float | None = None,
    ) -> None:
        try:
            import serial
        except ImportError as error:
            raise ValueError("A serial plant needs pySerial: pip install 'fewtrial[serial]'") from error
        if not isinstance(observation_space, gym.spaces.Box) or len(observation_space.shape) != 1:
            raise TypeError(f"A serial plant observes a flat Box, not {observation_space}")
        self.observation_space, self.action_space = observation_space, action_space
        self.port, self.period = str(port), period
        self.garbled = self.resent = self._number = self._trips_in_episode = 0
        self._size, self._actions = Observations(observation_space).size, Actions(action_space)
        self._timeout = real("timeout", timeout, 0.001, 3600)
        self._prepare_timeout = real("prepare_timeout", prepare_timeout, 0.001)
        self._watchdog = None if watchdog is None else real("watchdog", watchdog, 0.001, 1e6)
        boot_seconds = real("boot_seconds", boot_seconds, 0, 3600)
        self._unfinished = b""
        self._turn, self._action_waits = threading.Lock(), False
        self._serial = serial.Serial(
            self.port,
            whole("baudrate", baudrate, 1),
            timeout=_POLL_SECONDS,
            write_timeout=self._timeout,
            exclusive=True,
        )
        # An FTDI adapter otherwise holds each answer back for up to 16 ms. Only Linux's drivers can be asked.
        with suppress(AttributeError, NotImplementedError, ValueError):
            self._serial.set_low_latency_mode(True)
        time.sleep(boot_seconds)

    def prepare(self) -> None:
        period = 0.0 if self.period is None else real("period", self.period, 0, 86_400)
        least = _WATCHDOG_PERIODS * period
        watchdog = self._watchdog or (period and least + _WATCHDOG_MARGIN)
        if watchdog < least:
            raise ValueError(f"A watchdog of {watchdog:g} s would cut actions at a period of {period:g} s")
        values = b" %d" % round(1000 * watchdog) if watchdog else b""
        with self._turn:
            confirmed = self._numbers(self._ask(b"R", values, self._prepare_timeout, _PREPARE_RETRY_SECONDS))
        self._trips_in_episode = 0
        if confirmed and confirmed[0] < round(1000 * least):
            raise ValueError(
                f"{self.port} keeps a watchdog of {confirmed[0]:g} ms, "
                f"which would cut actions at a period of {period:g} s"
            )
        if not confirmed and period > _LONG_PERIOD:
            warnings.warn(
                f"{self.port} did not confirm a watchdog of {watchdog:g} s. If its own is shorter than the "
                "period, it cuts every action short. The example sketch shows how to take it from the host",
                stacklevel=1,
            )

    def actuate(self, action: Any) -> None:
        values = np.empty(self._actions.size)
        self._actions.write(action, values)
        require_finite(self._actions.names, values)
        self._action_waits = True  # a safe action from another thread cuts a long preparation short
        with self._turn:
            self._action_waits = False
            text = b"".join(b" %.7g" % value for value in values)
            words = self._ask(b"A", text, self._timeout, self._timeout / 5)
        # A running count, since an answer may be lost.
        if words and words[0].isdigit():
            self.watchdog_trips += max(0, int(words[0]) - self._trips_in_episode)
            self._trips_in_episode = int(words[0])

    def sense(self) -> tuple[Any, float, bool]:
        with self._turn:
            words = self._ask(b"S", b"", self._timeout, self._timeout / 5)
        if not 0 <= len(words) - self._size <= 2:
            raise ValueError(
                f"{self.port} sent {len(words)} values; expected {self._size} for the observation, "
                "then optionally a reward and a failure flag"
            )
        observation, reward, failed = words[: self._size], words[self._size :][:1], words[self._size + 1 :]
        return (
            np.array(self._numbers(observation)),
            NO_REWARD if reward in ([], [b"-"]) else self._numbers(reward)[0],
            any(self._numbers(failed)),
        )

    def _numbers(self, words: list[bytes]) -> list[float]:
        try:
            return [*map(float, words)]
        except ValueError as error:
            raise ValueError(
                f"{self.port} sent values that are not numbers: {b' '.join(words)!r:.200}"
            ) from error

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
