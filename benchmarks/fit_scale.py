"""How fitting scales: with the number of feature vectors, and to a model with a thousand classes.

Each measurement is a process of its own. The model is $PLAUSI_DATA/models/imagenet-uint8.tflite. Its images are
generated, and labelled by its own predictions, so they test size and say nothing about detection.

example: python benchmarks/fit_scale.py vectors
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import closing
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from plausi.export._crops.binding import open_graph
from plausi.export._crops.fit.gram import Gram, solve_autoencoder
from plausi.export._knowledge.sheet import read_knowledge
from plausi.monitor import Monitor
from plausi.monitor._backend.loader import open_backend
from plausi.monitor._format.preprocessing import Preprocessing
from plausi.monitor._image.prepare import filler

WIDTH, BLOCK = 2048, 512
IMAGES, FRAMES = 6000, 500


def measured(*arguments: object) -> tuple[str, float, float]:
    """A Python process's output, its seconds of CPU time and its peak of resident memory in MiB."""
    # A child starts with its parent's peak, so the figure can only err upwards.
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def fit(count: int) -> None:
    """Streams noisy class means in the export's blocks, and checks that the projection reads them."""
    rng, knowledge = np.random.default_rng(0), read_knowledge("gtsrb")
    means, gram = rng.normal(size=(len(knowledge.ids), WIDTH)).astype(np.float32), Gram(WIDTH, len(knowledge.ids))
    for done in range(0, count, BLOCK):
        labels = rng.integers(len(means), size=min(BLOCK, count - done))
        gram.add(np.maximum(means[labels] + rng.random((len(labels), WIDTH), np.float32), 0), labels)
    reading = np.maximum(means + 0.5, 0) @ solve_autoencoder(gram, knowledge.prototypes()).T
    assert ((reading @ knowledge.prototypes().T).argmax(axis=1) == np.arange(len(means))).all()


def vectors() -> None:
    print("| Feature vectors of width 2,048 | CPU time | Peak memory |\n|---|---|---|")
    for count in (100_000, 1_000_000):
        _, seconds, peak = measured(__file__, "--fit", count)
        print(f"| {count:,} | {seconds:.0f} s | {peak:.0f} MiB |", flush=True)


def scribble(rng: np.random.Generator, side: int) -> Image.Image:
    """Coloured blotches under a few shapes."""
    grain, tint = rng.integers(2, 24, 2), rng.integers(0, 256, 3)
    blotches = np.clip(tint + rng.normal(0, rng.uniform(5, 90), (*grain, rng.choice([1, 3]))), 0, 255)
    image = Image.fromarray(blotches.astype(np.uint8)).resize((side, side), Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(image)
    for _, draw in zip(range(rng.integers(9)), cycle([pen.ellipse, pen.line, pen.rectangle])):
        corners = np.sort(rng.integers(0, side, (2, 2)), axis=0).ravel().tolist()
        draw(corners, fill=tuple(rng.integers(0, 256, 3).tolist()), width=int(rng.integers(1, 9)))
    return image


def write_images(model: Path, path: Path, count: int, seed: int) -> list[int]:
    graph, rng = open_graph(model, None), np.random.default_rng(seed)
    images, labels = np.empty((count, *graph.input.extent[1:], 3), np.uint8), []
    with closing(open_backend(model, graph.input, graph.batch, [graph.output])) as backend:
        fill = filler(Preprocessing(graph.input, divisor=127.5, mean=(1, 1, 1)), backend.input)
        for image in images:
            image[:] = scribble(rng, len(image))
            fill(image)
            backend.run()
            labels.append(int(backend.tensors[0].argmax()))
    np.savez(path, images=images, labels=labels)
    return labels


def classes() -> None:
    model = Path(os.environ["PLAUSI_DATA"], "models/imagenet-uint8.tflite")
    with tempfile.TemporaryDirectory() as folder:
        data, frames, monitor = (Path(folder, name) for name in ("data.npz", "frames.npz", "m.plausi"))
        labels, expected = write_images(model, data, IMAGES, 0), write_images(model, frames, FRAMES, 1)
        _, seconds, peak = measured("-m", "plausi.cli", "export", model, data, "-o", monitor)
        lines = measured("-m", "plausi.cli", "run", model, monitor, frames, "--json")[0].splitlines()
        knowledge, size = Monitor.load(monitor)._contents.knowledge, monitor.stat().st_size
    verdicts = list(map(json.loads, lines))
    agreeing = sum(verdict["class_id"] == label for verdict, label in zip(verdicts, expected, strict=True))
    accepted = sum(verdict["accepted"] for verdict in verdicts)
    rows = {
        "Classes, and those among the images": f"{len(knowledge.ids):,}, {len(set(labels)):,} in {IMAGES:,}",
        "Values in each learned group": ", ".join(str(len(values)) for values in knowledge.values),
        "Distinct prototypes": f"{len(set(knowledge.choices)):,}",
        "Export": f"{seconds:.0f} s of CPU time, {peak:,.0f} MiB at its peak",
        "Monitor file": f"{size / 1024:,.0f} KiB",
        f"Of {FRAMES} new images": f"{agreeing} keep the model's class, and {accepted} are accepted",
    }
    print(f"| `{model.name}` | |\n|---|---|", *(f"| {name} | {text} |" for name, text in rows.items()), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", nargs="?", choices=("vectors", "classes"), help="default: both")
    parser.add_argument("--fit", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.fit:
        fit(given.fit)
    for part in () if given.fit else (vectors, classes):
        if given.part in (None, part.__name__):
            part()
            print()
