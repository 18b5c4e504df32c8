"""The buffers of the contract's columns, and the bitmaps and offsets that they hold."""

import array
import itertools
from collections.abc import Iterable, Iterator, Sized
from typing import Any, NamedTuple


class Column(NamedTuple):
    """A `column` of wit/plugin.wit: the rows of one field. A buffer that its kind has no use for is empty."""

    len: int
    validity: bytes = b""
    offsets: bytes = b""
    values: bytes = b""


def unpack_bits(bitmap: bytes, count: int) -> list[bool]:
    """Read the first `count` bits, least significant first."""
    return [(bitmap[row // 8] >> (row % 8)) & 1 == 1 for row in range(count)]


def pack_bits(flags: list[Any]) -> bytes:
    """Make a bitmap, least significant bit first. The flags may come from a plugin, so each is checked."""
    bitmap = bytearray((len(flags) + 7) // 8)
    for row, flag in enumerate(flags):
        if flag not in (True, False):
            raise ValueError(f"{flag!r} is not a bool")
        bitmap[row // 8] |= flag << (row % 8)
    return bytes(bitmap)


def unpack_offsets(offsets: bytes) -> Iterator[tuple[int, int]]:
    """Give the start and the end of each row."""
    return itertools.pairwise(memoryview(offsets).cast("I"))


def pack_offsets(rows: Iterable[Sized]) -> bytes:
    """Make the offsets of rows that lie end to end."""
    ends = itertools.accumulate(map(len, rows), initial=0)
    return array.array("I", ends).tobytes()
