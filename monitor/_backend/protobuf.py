"""Just enough of protobuf's wire format to patch an ONNX model on a board that has no `onnx` package."""

import mmap
from collections.abc import Iterator


def message(number: int, payload: bytes) -> bytes:
    """A length-delimited field, for a `number` below 16."""
    head, length = bytearray([number << 3 | 2]), len(payload)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + payload


def children(data: bytes, parent: slice, number: int) -> list[slice]:
    """Finds where each value of one field lies."""
    return [span for found, span in fields(data, parent) if found == number]


def replaced(data: bytes, parent: slice, child: slice, payload: bytes) -> bytes:
    """The message at `parent`, with `payload` in place of the length-delimited value at `child`."""
    start = parent.start
    for number, span in fields(data, parent):
        if span == child:
            return data[parent.start : start] + message(number, payload) + data[span.stop : parent.stop]
        start = span.stop
    raise ValueError("not a field of this message")


def fields(data: bytes | mmap.mmap, parent: slice) -> Iterator[tuple[int, slice]]:
    """The number and the place of each field in a protobuf message."""
    at = parent.start
    while at < parent.stop:
        key, at = _varint(data, at)
        number, wire_type = key >> 3, key & 7
        if number == 0 or wire_type not in (0, 1, 2, 5):
            raise ValueError("not a protobuf field")
        if wire_type == 0:
            length = _varint(data, at)[1] - at
        elif wire_type == 2:
            length, at = _varint(data, at)
        else:
            length = 8 if wire_type == 1 else 4
        if at + length > parent.stop:
            raise ValueError("the field is cut short")
        yield number, slice(at, at + length)
        at += length


def _varint(data: bytes | mmap.mmap, at: int) -> tuple[int, int]:
    value = 0
    for count in range(10):
        value |= (data[at + count] & 0x7F) << 7 * count
        if data[at + count] < 0x80:
            return value, at + count + 1
    raise ValueError("the varint is too long")
