"""Builds the programs of tests/c for a target, and runs monitor files and frames through tests/c/driver.c."""

import io
import math
import os
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
from conformance import Outcome

import plausi.export
from plausi.export._c_folder import runtime_sources
from plausi.monitor import InputError
from plausi.monitor._file import decode
from plausi.monitor._jit.linear import NATIVE_TYPES

RUNTIME = Path(plausi.export.__file__).parent / "c"
PROGRAMS = Path(__file__).parent / "c"
WARNINGS = ["-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Wdouble-promotion", "-pedantic", "-Werror"]
_SANITISERS = "-g -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
_CORTEX_M4 = "-Os -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16"
_BOARD = "-M mps2-an386 -nic none -display none -monitor none -serial none -semihosting-config enable=on,target=native"


def write_runtime(folder, kind="classifier"):
    """Writes the runtime as `plausi export-c` does, and returns its .c files."""
    for name, text in runtime_sources(kind).items():
        (folder / name).write_text(text)
    return [folder / name for name in runtime_sources(kind) if name.endswith(".c")]


class Target(NamedTuple):
    compiler: str
    emulator: str = ""
    linking: tuple = ()

    def compile(self, *arguments, folder=None):
        subprocess.run(
            [*self.compiler.split(), "-std=c99", *WARNINGS, f"-I{RUNTIME}", *arguments], cwd=folder, check=True
        )

    def build(self, folder, *sources, kind="classifier"):
        """Returns the command that runs the program."""
        self.compile(*write_runtime(folder, kind), *sources, *self.linking, "-lm", "-o", folder / "program")
        return [*self.emulator.split(), folder / "program"]


TARGETS = {
    "host": Target("cc -O1"),
    "sanitised": Target(f"gcc -O1 {_SANITISERS}"),
    "sanitised-avx2": Target(f"clang -O1 -mavx2 -mfma {_SANITISERS}"),
    "sanitised-native": Target(f"gcc -O1 -march=native {_SANITISERS}"),
    "native": Target("gcc -O3 -march=native -ffp-contract=fast"),
    "aarch64": Target("aarch64-linux-gnu-gcc -O3 -ffp-contract=fast -static", "qemu-aarch64 -cpu cortex-a53"),
    "armhf": Target("arm-linux-gnueabihf-gcc -O2 -static", "qemu-arm -cpu cortex-a7"),
    "cortex-m4": Target(
        f"arm-none-eabi-gcc {_CORTEX_M4}",
        f"qemu-system-arm {_BOARD} -kernel",
        ("--specs=rdimon.specs", "-Wl,--section-start=.vectors=0", PROGRAMS / "cortex_m4.c"),
    ),
}
CHOSEN = os.environ.get("PLAUSI_C_TARGETS", "host").split()


def _array(raw):
    return struct.pack("<2I", NATIVE_TYPES.index(raw.dtype.name), raw.size) + raw.tobytes()


def _job(file, frames):
    try:
        contents = decode(file, "")
        knowledge, adapted = contents.knowledge, bool(contents.rule.fusion and contents.rule.fusion.adaptation)
        sizes = len(knowledge.ids), knowledge.offsets[-1], adapted, len(knowledge.subjects)
    except InputError:
        sizes = 4096, 4096, True, 1000
    parts = [struct.pack("<5I", *sizes, len(file)), file, struct.pack("<I", len(frames))]
    for frame in frames:
        parts.append(struct.pack("<I", len(frame)))
        parts += map(_array, frame)
    return b"".join(parts)


class _Results(io.BytesIO):
    def fields(self, layout):
        return struct.unpack(layout, self.read(struct.calcsize(layout)))

    def line(self):
        return self.readline().decode().rstrip()

    def text(self):
        return self.read(*self.fields("<i")).decode()

    def outcome(self):
        reason, (accepted, consistent, class_id, score, distance) = self.line(), self.fields("<3i2f")
        label, subject, text, attributes, clarity = self.text(), self.text(), self.text(), {}, []
        while self.fields("<i")[0]:
            attributes.update({self.text(): self.text()})
            clarity += self.fields("<f")
        assert accepted == (reason == "ok")
        head = (reason, None, label or None, text) if class_id == -1 else (reason, class_id, label, text)
        if (score, distance, consistent, attributes) == (math.inf, math.inf, False, {}):
            return Outcome(*head)
        return Outcome(*head, score, distance, bool(consistent), attributes, clarity, subject or None)


def in_node(node, file, frames, probe=None):
    """Runs tests/c/node.c on frames of one object, each its tensors and a box's six numbers or None.

    Gives the input that it writes into an array like `probe`, or None. Then, for each frame: the name of the tensor
    that is not the probe's or None, and for each track rule the state and the class id.
    """
    probe, folder = np.zeros(0, np.float32) if probe is None else probe, node[-1].parent
    parts = [struct.pack("<I", len(file)), file, _array(probe), struct.pack("<I", len(frames))]
    for tensors, box in frames:
        parts += [struct.pack("<I", len(tensors)), *map(_array, tensors), struct.pack("<5fi", *box or [0] * 6)]
    (folder / "jobs").write_bytes(b"".join(parts))
    subprocess.run(node, cwd=folder, check=True, timeout=120)
    results = _Results((folder / "results").read_bytes())
    written = np.frombuffer(results.read(probe.nbytes), probe.dtype) if results.fields("<i")[0] else None

    def track():
        state, class_id = results.fields("<2i")
        return ("pending", "confirmed", "rejected", "unmonitored")[state], None if class_id == -1 else class_id

    def frame():
        (verified,), name = results.fields("<i"), results.text()
        return None if verified else name, {"steady": track(), "changing": track()}

    return written, [frame() for _ in frames]


def in_c(driver, jobs):
    """A job is a file and its frames. For each: the status, and an Outcome for each frame."""
    folder = driver[-1].parent
    (folder / "jobs").write_bytes(struct.pack("<I", len(jobs)) + b"".join(_job(*job) for job in jobs))
    subprocess.run(driver, cwd=folder, check=True, timeout=120)
    results = _Results((folder / "results").read_bytes())
    return [(results.line(), [results.outcome() for _ in frames]) for _, frames in jobs]
