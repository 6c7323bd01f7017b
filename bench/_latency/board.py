"""What Linux tells about the machine. Whatever it does not tell is None."""

import os
import platform
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

_PACKAGES = "plausi", "numpy", "numba", "pillow", "onnxruntime", "onnxruntime-gpu", "ai-edge-litert", "tflite-runtime"
_ARM_PARTS = {"0xd03": "Cortex-A53", "0xd05": "Cortex-A55", "0xd07": "Cortex-A57", "0xd08": "Cortex-A72"}
_ARM_PARTS |= {"0xd0b": "Cortex-A76", "0xd42": "Cortex-A78AE"}
_ROOT = Path("/")
_CPUS = "sys/devices/system/cpu"


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip("\0\n ")
    except (OSError, TypeError):  # a sensor that is asleep gives EAGAIN, which Python's text files make a TypeError
        return ""


def _field(text: str, name: str) -> str | None:
    found = re.search(rf"^{name}[ \t]*:[ \t]*(.+)", text, re.MULTILINE)
    return found[1] if found else None


def _highest(paths: Sequence[Path]) -> float | None:
    """Reads the highest value of files that hold thousandths of a degree or of a megahertz."""
    return max((int(text) / 1000 for text in map(_read, paths) if re.fullmatch(r"-?\d+", text)), default=None)


def memory_mib(field: str = "VmRSS", root: Path = _ROOT) -> float | None:
    """This process's resident memory, or with VmHWM its peak. `getrusage` would count the parent's peak too."""
    kib = _field(_read(root / "proc/self/status"), field)
    return int(kib.split()[0]) / 1024 if kib else None


def allowed_cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


@contextmanager
def pinned(cpus: Sequence[int] | None) -> Iterator[None]:
    """Threads and processes that start inside it stay on these CPUs too."""
    if not cpus:
        yield
        return
    before = allowed_cpus()
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def conditions(root: Path = _ROOT) -> dict[str, float | None]:
    """What changes during a run: the hottest sensor, the fastest CPU in use, the load and this process's memory."""
    sensors = [*root.glob("sys/class/thermal/thermal_zone*/temp"), *root.glob("sys/class/hwmon/hwmon*/temp*_input")]
    load = _read(root / "proc/loadavg").split()
    return {
        "temperature_c": _highest(sensors),
        "frequency_mhz": _highest([root / _CPUS / f"cpu{cpu}/cpufreq/scaling_cur_freq" for cpu in allowed_cpus()]),
        "load": float(load[0]) if load else None,
        "memory_mib": memory_mib(root=root),
    }


def is_emulated(machine: str, root: Path = _ROOT) -> bool | None:
    """An emulator of one process lies about the machine, but the kernel's own files still tell."""
    kernel = _read(root / "proc/sys/kernel/arch") or _read(root / _CPUS / "modalias").partition(",")[0]
    # 0x00 is the implementer of QEMU's own CPU model, and TCG is its translator.
    cpuinfo = _read(root / "proc/cpuinfo")
    if _field(cpuinfo, "CPU implementer") == "0x00" or "QEMU TCG" in cpuinfo:
        return True
    return ("x86" in kernel) != ("x86" in machine) if kernel else None


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _arm_cores(cpuinfo: str) -> str:
    """ARM's cpuinfo has numbers where x86's has a name."""
    parts = dict.fromkeys(re.findall(r"^CPU part\s*: (\w+)", cpuinfo, re.MULTILINE))
    return " and ".join(_ARM_PARTS.get(part, f"ARM part {part}") for part in parts)


def describe_board(root: Path = _ROOT) -> dict[str, Any]:
    cpuinfo, tree, cpus = _read(root / "proc/cpuinfo"), root / "proc/device-tree", allowed_cpus()
    governors = {_read(root / _CPUS / f"cpu{cpu}/cpufreq/scaling_governor") for cpu in cpus} - {""}
    guest = "hypervisor" in (_field(cpuinfo, "flags") or "").split() or "dummy-virt" in _read(tree / "compatible")
    return {
        "model": _read(tree / "model") or None,
        "cpu": _field(cpuinfo, "model name") or _arm_cores(cpuinfo) or platform.machine(),
        "machine": platform.machine(),
        "system": f"{platform.system()} {platform.release()}",
        "cores": os.cpu_count(),
        "affinity": cpus,
        "governor": ", ".join(sorted(governors)) or None,
        "emulated": is_emulated(platform.machine(), root),
        "virtual": guest or "QEMU" in _read(root / "sys/class/dmi/id/sys_vendor"),
        "versions": {"python": platform.python_version()}
        | {package: version for package in _PACKAGES if (version := _version(package))},
    }
