"""The serial protocol's parser, fed noise by a stand-in for the port."""

import random

import gymnasium as gym
import pytest

import fewtrial as ft
from tests.boards import checksum

serial = pytest.importorskip("serial")
WORDS = [
    b"1.5",
    b"-2",
    b"nan",
    b"inf",
    b"1e999",
    b"9" * 5000,
    b"0x1p3",
    b"*",
    b"\x00",
    b"\xff",
    b"#",
    b"S",
    b"\r",
]


def line(text):
    return text + b"*" + checksum(text) + b"\n"


class Port:
    """Gives what `answer` makes of each request, in pieces of random size; then `filler` for ever."""

    def __init__(self, answer, filler=b""):
        self.answer, self.filler, self.unread, self.rng, self.requests = (
            answer,
            filler,
            b"",
            random.Random(0),
            0,
        )

    @property
    def in_waiting(self):
        return self.rng.choice([1, 7, 64, 4096])

    def write(self, request):
        self.requests += 1
        self.unread += self.answer(request.partition(b"*")[0])

    def read(self, size):
        piece, self.unread = self.unread[:size], self.unread[size:]
        return piece or self.filler


def plant_on(port, monkeypatch, timeout=10):
    monkeypatch.setattr(serial, "Serial", lambda *_, **__: port)
    return ft.SerialPlant("stand-in", gym.spaces.Box(-1, 1, (2,)), gym.spaces.Discrete(2), timeout=timeout)


def test_noise_and_stale_answers_never_become_a_reading(monkeypatch, rounds=300):
    rng = random.Random(0)

    def answer(head):
        spoiled = bytearray(line(head + b" 7 7"))
        spoiled[rng.randrange(len(spoiled))] ^= 1 << rng.randrange(8)
        noise = [rng.randbytes(rng.choice([3, 200, 10_000])), line(b"S -1 7 7"), line(b""), b"*\n"]
        if spoiled.upper().strip() != line(head + b" 7 7").strip():
            noise.append(spoiled)
        return b"".join(rng.sample(noise, 3)) + b"\n" + line(head + b" 0.25 -0.5 3")

    plant = plant_on(Port(answer), monkeypatch)
    for _ in range(rounds):
        observation, reward, failed = plant.sense()
        assert (observation.tolist(), reward, failed) == ([0.25, -0.5], 3, False)


def test_any_words_under_a_valid_checksum_are_read_or_refused(monkeypatch, rounds=300):
    rng, refused = random.Random(0), 0
    port = Port(
        lambda head: line(b" ".join([head, *rng.choices(WORDS, [9, 9] + [1] * 11, k=rng.randrange(6))]))
    )
    plant = plant_on(port, monkeypatch, timeout=0.2)
    for _ in range(rounds):
        try:
            assert plant.sense()[0].shape == (2,)
        except (ValueError, TimeoutError) as error:
            assert str(error).startswith("stand-in") and len(str(error)) < 300
            refused += 1
    assert 0 < refused < rounds


@pytest.mark.parametrize("filler", [b"x" * 4096, b"x\n" * 2048, line(b"S -1 0 0") * 100], ids=len)
def test_an_endless_stream_times_out_without_piling_up_or_flooding_the_board(filler, monkeypatch):
    port = Port(lambda _: b"", filler)
    plant = plant_on(port, monkeypatch, timeout=0.05)
    with pytest.raises(TimeoutError):
        plant.sense()
    assert len(plant._unfinished) <= 8192 and port.requests <= 12
