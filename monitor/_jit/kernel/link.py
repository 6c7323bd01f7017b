"""Lays an ELF object out as one block of code that runs at any page, because a board may have no linker.

A step has only code and constants, and calls a few functions of Python and C. Each of those gets a stub, which jumps to
an address that the loader writes behind it. Anything else is refused.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..cache import Code

_SYMBOLS, _RELOCATIONS = 2, 4  # types of section
_WRITTEN, _LOADED = 1, 2  # flags of a section
_X86, _ARM = 62, 183
_STUBS = {
    _X86: bytes.fromhex("ff2502000000cccc"),  # jmp *2(%rip)
    _ARM: struct.pack("<II", 0x58000050, 0xD61F0200),  # ldr x16, .+8; br x16
}
# Types of relocation. The numbers of the two processors do not overlap.
_CALLS = 4, 282, 283  # R_X86_64_PLT32, R_AARCH64_JUMP26, R_AARCH64_CALL26
_DISTANCES = 2, 4, 261  # R_X86_64_PC32, R_X86_64_PLT32, R_AARCH64_PREL32
_PAGES = 275  # R_AARCH64_ADR_PREL_PG_HI21
_PLACES_IN_PAGE = {277: 1, 278: 1, 284: 2, 285: 4, 286: 8, 299: 16}  # R_AARCH64_*_ABS_LO12_NC, with its unit in bytes


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


def _bits(kind: int, target: int, place: int) -> int:
    """What a relocation adds to the four bytes at `place`."""
    if kind in _DISTANCES:
        return (target - place) & 0xFFFFFFFF
    if kind in _CALLS:
        return (target - place) >> 2 & 0x3FFFFFF
    if kind == _PAGES:
        pages = (target >> 12) - (place >> 12)
        return (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5
    if kind in _PLACES_IN_PAGE:
        return (target & 0xFFF) // _PLACES_IN_PAGE[kind] << 10
    raise ValueError(f"the step needs a relocation of type {kind}")


def linked(elf: bytes, function: str) -> Code:
    def rows(section: _Section, form: str) -> Iterator[tuple[Any, ...]]:
        return struct.iter_unpack(form, elf[section.offset : section.offset + section.size])

    machine, table, count = struct.unpack_from("<18xH20xQ12xH", elf)
    sections = [_Section(*struct.unpack_from("<2I4Q2I2Q", elf, table + 64 * index)) for index in range(count)]
    image, starts, imports = bytearray(), {}, dict[str, int]()

    def append(data: bytes, alignment: int) -> int:
        image.extend(bytes(-len(image) % alignment) + data)
        return len(image) - len(data)

    for index, section in enumerate(sections):
        if section.flags & _WRITTEN and section.size:
            raise ValueError("the step has variables of its own")
        if section.flags & _LOADED:
            starts[index] = append(elf[section.offset : section.offset + section.size], section.alignment or 1)

    [symbols] = (section for section in sections if section.type == _SYMBOLS)
    names, places = [], []
    for name_at, section_index, value in rows(symbols, "<I2xHQ8x"):
        first = sections[symbols.link].offset + name_at
        names.append(name := elf[first : elf.index(0, first)].decode())
        if name.startswith(("numba_", "NRT_")) and not section_index:
            raise ValueError(f"the step needs numba's {name}, since it uses an array or may raise")
        if name and not section_index:
            places.append(append(_STUBS[machine] + bytes(8), 16))
            imports[name] = places[-1] + len(_STUBS[machine])
        else:
            places.append(starts.get(section_index, 0) + value)

    for section in sections:
        if section.type == _RELOCATIONS and section.info in starts:
            for offset, kind, symbol, addend in rows(section, "<QIIq"):
                if names[symbol] in imports and kind not in _CALLS:
                    raise ValueError(f"the step uses {names[symbol]} other than by calling it")
                place = starts[section.info] + offset
                [word] = struct.unpack_from("<I", image, place)
                struct.pack_into("<I", image, place, word | _bits(kind, places[symbol] + addend, place))
    return Code(places[names.index(function)], imports, bytes(image))
