# SPDX-License-Identifier: GPL-2.0
"""Carry the units' debug information over to the extracted object, as a linker would."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from plugsched.arch import X86_64
from plugsched.arch.interface import Architecture
from plugsched.objects.atoms import DEBUG, Atom, Object

# Where the code that stays in vmlinux is said to be. Zero would lie inside the module's .text.
_NOWHERE = 1 << 62


@dataclass
class Merged:
    data: dict[str, bytearray] = field(default_factory=lambda: defaultdict(bytearray))
    # For each section: offset, type, the section pointed at, and the addend.
    refs: dict[str, list[tuple[int, int, str, int]]] = field(
        default_factory=lambda: defaultdict(list)
    )


def _is_kept(name: str) -> bool:
    """The kernel unwinds with ORC, so .debug_frame is of no use."""
    return name.startswith(DEBUG) and name != ".debug_frame"


def merge(
    objects: Iterable[Object], places: Mapping[Atom, tuple[str, int]], arch: Architecture = X86_64
) -> Merged:
    """`places` gives the section and offset of each atom that the module holds."""
    merged = Merged()
    for unit in objects:
        moved = {index: places[atom] for index, atom in unit.atoms.items() if atom in places}
        for index, section in enumerate(unit.file.sections):
            if _is_kept(section.name):
                moved[index] = section.name, len(merged.data[section.name])
                merged.data[section.name] += section.data

        for index, relocations in unit.file.relocations(_is_kept).items():
            name, base = moved[index]
            for offset, kind, number, addend in relocations:
                symbol = unit.file.symbols[number]
                addend += symbol.value
                if symbol.section in moved:
                    target, start = moved[symbol.section]
                    merged.refs[name].append((base + offset, kind, target, start + addend))
                elif kind == arch.pointer:
                    struct.pack_into("<q", merged.data[name], base + offset, _NOWHERE + addend)
    return merged
