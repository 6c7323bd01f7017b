import os

import pytest

from plausi.bench._latency.board import allowed_cpus, conditions, describe_board, is_emulated, pinned


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_a_board_is_described_from_its_kernel_files(tmp_path):
    cpufreq = f"sys/devices/system/cpu/cpu{allowed_cpus()[0]}/cpufreq"
    files = {
        "proc/device-tree/model": "Raspberry Pi 4 Model B Rev 1.4\0",
        "proc/loadavg": "0.52 0.58 0.59 1/189 2345\n",
        "proc/self/status": "VmHWM:\t    9999 kB\nVmRSS:\t    2048 kB\n",
        f"{cpufreq}/scaling_governor": "ondemand\n",
        f"{cpufreq}/scaling_cur_freq": "1500000\n",
        "sys/class/thermal/thermal_zone0/temp": "48200\n",
        "sys/class/thermal/thermal_zone1/temp": "61500\n",
        "sys/class/thermal/thermal_zone2/temp": "",
    }
    board = describe_board(lay_out(tmp_path, files))
    assert (board["model"], board["governor"], board["virtual"]) == (
        "Raspberry Pi 4 Model B Rev 1.4",
        "ondemand",
        False,
    )
    assert conditions(tmp_path) == {"temperature_c": 61.5, "frequency_mhz": 1500, "load": 0.52, "memory_mib": 2}


def test_what_the_system_does_not_tell_is_unknown(tmp_path):
    board = describe_board(tmp_path)
    assert {board["model"], board["governor"], board["emulated"], *conditions(tmp_path).values()} == {None}


@pytest.mark.parametrize(
    ("machine", "files", "emulated"),
    [
        ("aarch64", {"proc/sys/kernel/arch": "aarch64\n"}, False),
        ("x86_64", {"proc/sys/kernel/arch": "x86_64\n"}, False),
        ("aarch64", {"proc/sys/kernel/arch": "x86_64\n"}, True),
        ("x86_64", {"proc/sys/kernel/arch": "aarch64\n"}, True),
        ("aarch64", {"sys/devices/system/cpu/modalias": "cpu:type:aarch64:feature:,0000"}, False),
        ("aarch64", {"sys/devices/system/cpu/modalias": "cpu:type:x86,ven0000fam0006"}, True),
        ("aarch64", {"proc/sys/kernel/arch": "aarch64\n", "proc/cpuinfo": "CPU implementer\t: 0x00\n"}, True),
    ],
)
def test_emulation_is_told_from_the_kernel(tmp_path, machine, files, emulated):
    assert is_emulated(machine, lay_out(tmp_path, files)) is emulated


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_pinning_ends_with_its_block():
    before = allowed_cpus()
    with pinned(before[-1:]):
        assert allowed_cpus() == before[-1:]
    assert allowed_cpus() == before
