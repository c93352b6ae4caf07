"""A process that plays a board with a damped mass, over the pseudo-terminal on its standard streams.

    python boards.py RECORD GARBLED_SHARE SILENT_AFTER

Each action that it accepts is appended to RECORD. It shares no code with the library.
"""

import random
import sys
import time


def checksum(text):
    crc = 0
    for byte in text:
        crc ^= byte << 8
        for _ in range(8):
            crc = (crc << 1 ^ (0x1021 if crc & 0x8000 else 0)) & 0xFFFF
    return b"%04X" % crc


def spoiled(line, rng):
    at = rng.randrange(len(line) - 1)
    changed = b"7" if line[at : at + 1] != b"7" else b"3"
    return rng.choice([line[:at] + changed + line[at + 1 :], line[:at] + b"\n", b"\xff\x00\xfe" + line, b""])


def serve(record, garbled_share, silent_after):
    rng, position, velocity, force, readings, before = random.Random(0), 0.0, 0.0, 0.0, 0, time.monotonic()
    for line in sys.stdin.buffer:
        text, _, crc = (spoiled(line, rng) if rng.random() < garbled_share else line).strip().rpartition(b"*")
        if crc != checksum(text):
            continue
        elapsed, before = min(time.monotonic() - before, 0.1), time.monotonic()
        velocity += elapsed * (force - velocity - position)
        position += elapsed * velocity
        letter, number, *values = text.split()
        answer = b"%s %s" % (letter, number)
        if letter == b"A":
            force = float(values[0])
            print(force, file=record, flush=True)
        elif letter == b"S":
            readings += 1
            if readings > silent_after:
                continue
            answer += b" %.4f %.4f 1.5" % (position, velocity)
        line = answer + b"*" + checksum(answer) + b"\r\n"
        sys.stdout.buffer.write(
            b"# a remark\n" + (spoiled(line, rng) if rng.random() < garbled_share else line)
        )
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    with open(sys.argv[1], "a") as file:
        serve(file, float(sys.argv[2]), float(sys.argv[3]))
