"""Time and peak memory of `fewtrial fit` on a very long log, with four states and one action.

python -m benchmarks.rig_large_log [--rows 10000000]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_WRITER = """
import sys, numpy as np, polars
from scipy.signal import lfilter
rows, rng = int(sys.argv[2]), np.random.default_rng(0)
log = {"time": np.arange(rows) / 1000, "u": np.repeat(rng.uniform(-1, 1, rows // 20 + 1), 20)[:rows]}
for name, keep in zip("abcd", (0.9, 0.97, 0.99, 0.997)):
    log[name] = np.round(lfilter([0, 1 - keep], [1, -keep], log["u"]) + rng.normal(0, 1e-3, rows), 6)
polars.DataFrame(log).write_csv(sys.argv[1])
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.csv")
        # In another process, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, "-c", _WRITER, log, str(rows)], check=True)
        for period in (0.02, 0.001):
            flags = f"--state a,b,c,d --action u --goal d=0.1 --period {period} --seed 0 --out agent.npz"
            command = [sys.executable, "-m", "fewtrial", "fit", log, *flags.split()]
            fit = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(fit.pid, 0)
            assert status == 0
            print(
                f"{rows:,} rows at 1 kHz ({log.stat().st_size / 1e6:.0f} MB), period {period} s: "
                f"{usage.ru_utime + usage.ru_stime:.1f} CPU s, peak {usage.ru_maxrss * 1024 / 1e9:.2f} GB"
            )


if __name__ == "__main__":
    main()
