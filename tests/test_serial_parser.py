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


def plant_on(port, monkeypatch, timeout=10, **options):
    monkeypatch.setattr(serial, "Serial", lambda *_, **__: port)
    spaces = gym.spaces.Box(-1, 1, (2,)), gym.spaces.Discrete(2)
    return ft.SerialPlant("stand-in", *spaces, timeout=timeout, boot_seconds=0, **options)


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


def test_a_watchdog_that_may_cut_actions_is_not_passed_over(monkeypatch):
    def board(confirms):
        return Port(lambda request: line(b" ".join(request.split()[:2]) + confirms))

    with pytest.raises(ValueError, match="keeps a watchdog of 200 ms"):
        plant_on(board(b" 200"), monkeypatch, period=1).prepare()
    with pytest.raises(ValueError, match="would cut actions"):
        plant_on(board(b""), monkeypatch, period=1, watchdog=0.5).prepare()
    with pytest.warns(UserWarning, match="did not confirm"):
        plant_on(board(b""), monkeypatch, period=1).prepare()


def test_the_adapter_is_asked_for_low_latency(monkeypatch):
    port, asked = Port(line), []
    port.set_low_latency_mode = asked.append
    plant_on(port, monkeypatch)
    assert asked == [True]
