"""Code and RAM on a Cortex-M4. Needs arm-none-eabi-gcc; .ci/c runs it."""

import subprocess

import pytest
from c_driver import TARGETS, write_runtime

TARGET = TARGETS["cortex-m4"]
LIBRARY_STACK = 64  # allowed for memset and sqrtf


def sizes(path):
    """Text, data and bss."""
    return [int(size) for size in subprocess.check_output(["arm-none-eabi-size", path]).splitlines()[1].split()[:3]]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The whole of a classifier's plausi.c, linked with all that it needs from newlib-nano."""
    folder = tmp_path_factory.mktemp("footprint")
    TARGET.compile("-fstack-usage", "-c", *write_runtime(folder), folder=folder)
    TARGET.compile("plausi.o", "--specs=nano.specs", "-nostartfiles", "-eplausi_load", "-lm", "-olinked", folder=folder)
    return folder


def test_the_code_fits_11_kib(built):
    text, data, _ = sizes(built / "linked")
    print(f"\nflash: {sizes(built / 'plausi.o')[0]:,} bytes, and {text + data:,} with the C library's share")
    assert text + data <= 11 * 1024


@pytest.fixture(scope="module")
def in_sections(tmp_path_factory):
    """A detector's runtime, which has every part, compiled as its CMakeLists.txt does."""
    folder = tmp_path_factory.mktemp("sections")
    flags = "-fno-math-errno", "-ffunction-sections", "-fdata-sections"
    TARGET.compile(*flags, "-c", *write_runtime(folder, "detector"), folder=folder)
    return folder


@pytest.mark.parametrize(
    ("calls", "kib"),
    [
        ("load check", 8.5),
        ("load check probe verify track_crop", 10.5),
        ("load_detector check_boxes", 10.5),
        ("load_detector check_boxes find_overlooked check_frame probe_detector verify_detector track_box", 14),
    ],
)
def test_a_program_links_only_what_it_calls(in_sections, calls, kib):
    names = [f"plausi_{call}" for call in calls.split()]
    flags = "--specs=nano.specs", "-nostartfiles", "-Wl,--gc-sections", f"-e{names[0]}", *(f"-u{n}" for n in names)
    TARGET.compile(*in_sections.glob("*.o"), *flags, "-lm", "-olinked", folder=in_sections)
    linked = subprocess.check_output(["arm-none-eabi-nm", "-j", in_sections / "linked"], text=True).split()
    assert {name for name in linked if name.startswith("plausi_")} == set(names)
    flash = sum(sizes(in_sections / "linked")[:2])
    print(f"\nflash for {calls}: {flash:,} bytes")
    assert flash <= kib * 1024


@pytest.mark.parametrize("name", ["plausi.o", "plausi_probe.o", "plausi_track.o"])
def test_there_is_no_state_heap_or_io(built, in_sections, name):
    for path in built / name, in_sections / name:
        assert sizes(path)[1:] == [0, 0]
        needed = subprocess.check_output(["arm-none-eabi-nm", "-uj", path], text=True).split()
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
