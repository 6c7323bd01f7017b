"""Each command that reads images or logs, on GTSRB and on ten copies of it. Needs $PLAUSI_DATA and 3 GB of disk.

MONITOR is evaluated on calibration.npz, so export it without that file.

usage: python benchmarks/tenfold.py MODEL MONITOR
"""

import multiprocessing
import sys
import tempfile
from pathlib import Path

import numpy as np
from fit_scale import measured
from graded import GTSRB

SETS = ("train", "calibration")
COMMANDS = {
    "export": "export {model} {train} -k gtsrb -o {out}/new.plausi",
    "knowledge learn": "knowledge learn {model} {train} -o {out}/learned.csv",
    "knowledge check": "knowledge check gtsrb {model} {calibration}",
    "calibrate": "calibrate {model} {monitor} {calibration} -o {out}/field.plausi",
    "evaluate": "evaluate {model} {monitor} {calibration}",
    "run --log": "run {model} {monitor} {calibration} --log {out}/log",
    "review": "review {out}/log -o {out}/report.html",
    "log replay": "log replay {out}/log --threshold -3",
    "log table": "log table {out}/log -o {out}/table",
    "bench": "bench {model} {monitor} --frames {frames}",
}


def repeat(name: str, times: int, path: Path) -> None:
    """Each copy has tracks of its own."""
    data = np.load(GTSRB / f"{name}.npz")
    tracks = np.unique(data["tracks"], return_inverse=True)[1]
    images, labels = (np.concatenate([data[key]] * times) for key in ("images", "labels"))
    np.savez(path, images=images, labels=labels, tracks=np.concatenate([tracks * times + n for n in range(times)]))


def main(model: str, monitor: str) -> None:
    cells: dict[str, list[str]] = {name: [] for name in COMMANDS}
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as out:
            sets = {name: Path(out, f"{name}.npz") for name in SETS}
            with multiprocessing.Pool(1) as pool:  # so that this process, whose peak the commands inherit, stays small
                pool.starmap(repeat, [(name, times, path) for name, path in sets.items()])
            given = {"model": model, "monitor": monitor, "out": out, "frames": 3000 * times, **sets}
            for name, command in COMMANDS.items():
                _, seconds, peak = measured("-m", "plausi.cli", *(word.format(**given) for word in command.split()))
                cells[name] += f"{seconds:.1f} s", f"{peak:,.0f} MiB"
    print("| Command | CPU time | Peak memory | Tenfold: CPU time | Peak memory |\n" + "|---" * 5 + "|")
    for name, row in cells.items():
        print(f"| `{name}` |", " | ".join(row), "|")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
