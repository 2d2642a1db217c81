# SPDX-License-Identifier: GPL-2.0
"""What GCC adds to a unit for KASAN's checks of global data."""

import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from plugsched.base import elf

# The list of a unit's globals, and the code that has their red zones poisoned at boot. None of it
# goes into a module, so only the variables of vmlinux are checked for overruns.
SECTIONS = (".data..LASAN", ".text.startup._sub_I_", ".text.exit._sub_D_")
# struct kasan_global: an address, the size, and the size with the red zone.
_GLOBAL = struct.Struct("<8xQQ40x")


class String(NamedTuple):
    offset: int
    text: bytes
    zone_end: int


def guarded_strings(
    file: elf.File, relocations: Mapping[int, Sequence[elf.Relocation]], index: int
) -> list[String]:
    """The literals in a section. With a red zone each, they lie in .rodata like other data."""

    def found(table: bytes, entries: Sequence[elf.Relocation]) -> Iterator[String]:
        for entry in entries:
            symbol = file.symbols[entry.symbol]
            if symbol.section == index and entry.offset % _GLOBAL.size == 0:
                size, with_zone = _GLOBAL.unpack_from(table, entry.offset)
                start = symbol.value + entry.addend
                text = bytes(file.sections[index].data[start : start + size])
                if re.fullmatch(rb"[^\0]*\0", text):
                    yield String(start, text, start + with_zone)

    if file.sections[index].name != ".rodata":
        return []
    tables = (at for at in relocations if file.sections[at].name == ".data..LASAN0")
    return [text for at in tables for text in found(bytes(file.sections[at].data), relocations[at])]
