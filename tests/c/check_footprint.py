"""Code and RAM on a Cortex-M4. Needs arm-none-eabi-gcc; .ci/c runs it."""

import subprocess

import pytest
from c_driver import RUNTIME, TARGETS

TARGET = TARGETS["cortex-m4"]
LIBRARY_STACK = 64  # allowed for memset and sqrtf


def sizes(path):
    """Text, data and bss."""
    return [int(size) for size in subprocess.check_output(["arm-none-eabi-size", path]).splitlines()[1].split()[:3]]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The whole runtime, linked with all that it needs from newlib-nano."""
    folder = tmp_path_factory.mktemp("footprint")
    TARGET.compile("-fstack-usage", "-c", RUNTIME / "plausi.c", folder=folder)
    TARGET.compile("plausi.o", "--specs=nano.specs", "-nostartfiles", "-eplausi_load", "-lm", "-olinked", folder=folder)
    return folder


def test_the_code_fits_11_kib(built):
    text, data, _ = sizes(built / "linked")
    print(f"\nflash: {sizes(built / 'plausi.o')[0]:,} bytes, and {text + data:,} with the C library's share")
    assert text + data <= 11 * 1024


def test_there_is_no_state_heap_or_io(built):
    assert sizes(built / "plausi.o")[1:] == [0, 0]
    needed = subprocess.check_output(["arm-none-eabi-nm", "-uj", built / "plausi.o"], text=True).split()
    assert set(needed) <= {"memcpy", "memset", "sqrtf"}


@pytest.mark.parametrize(
    "scratch",
    [
        "PLAUSI_SCRATCH_FLOATS(43U, 49U)",
        "PLAUSI_ADAPTED_SCRATCH_FLOATS(43U, 49U, 83U)",
        "PLAUSI_SCRATCH_FLOATS(127U, 127U)",
    ],
)
def test_the_ram_fits_4_kib(built, scratch):
    """Without recursion, no chain of calls needs more stack than all the functions together."""
    frames = [line.split("\t") for line in (built / "plausi.su").read_text().splitlines()]
    assert {kind for *_, kind in frames} == {"static"}
    stack = sum(int(size) for _, size, _ in frames) + LIBRARY_STACK
    state = f"plausi_monitor monitor; float scratch[{scratch}];\n"
    (built / "state.c").write_text(state)
    TARGET.compile("-include", "plausi.h", "-c", "state.c", folder=built)
    held, library = sizes(built / "state.o")[2], sum(sizes(built / "linked")[1:])
    total = held + stack + library
    print(f"\nRAM, {scratch}: {total:,} = {held:,} held + {stack:,} stack + {library} library")
    assert total <= 4096
