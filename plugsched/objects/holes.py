# SPDX-License-Identifier: GPL-2.0
"""The two places in a struct's padding where its new fields can lie.

At a switch between two modules both need their fields at once, so each struct has two banks.
Modules of different releases rely on finding the same two: this choice must never change.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from plugsched.objects.facts import Record

SYMBOL = "plugsched_hole_"  # and a struct's id. Its value is the offset of the bank in use.
_SIZES = (32, 24, 16, 12, 8, 4, 2, 1)
_WORD = 8


class Banks(NamedTuple):
    size: int
    align: int
    offsets: tuple[int, ...]


def _taken(record: Record) -> set[int]:
    """A store to a bit-field may rewrite the whole word around it."""
    found: set[int] = set()
    for offset, size in record.fields.values():
        unit = _WORD if offset % 8 or size % 8 else 1
        start, end = offset // (8 * unit), -(-(offset + size) // (8 * unit))
        found.update(range(start * unit, end * unit))
    return found


def _places(record: Record, size: int, align: int) -> Iterator[int]:
    taken = _taken(record)
    for start in range(0, record.size - size + 1, align):
        if taken.isdisjoint(range(start, start + size)):
            taken.update(range(start, start + size))
            yield start


def banks(record: Record) -> Banks | None:
    """The largest that the struct has two of."""
    for size in _SIZES:
        align = min(size & -size, _WORD, max(record.align, 1))
        if len(offsets := tuple(islice(_places(record, size, align), 2))) == 2:
            return Banks(size, align, offsets)
    return None
