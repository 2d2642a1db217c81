# SPDX-License-Identifier: GPL-2.0
"""Find what an edit changed in the compiled code."""

from collections.abc import Iterator

from plugsched.objects.atoms import Atom, Key, Program

_BUG_LINE = slice(8, 10)  # in a verbose struct bug_entry
_BUG_ENTRY_SIZE = 12

LinePairs = set[tuple[bytes, bytes]]


def moved_lines(old: Program, new: Program) -> LinePairs:
    """Each __LINE__ that the edit moved, as the immediate operand before and after."""

    def pairs() -> Iterator[tuple[int, int]]:
        for unit, unit_facts in new.facts.items():
            before = old.facts[unit].functions if unit in old.facts else {}
            for name, function in unit_facts.functions.items():
                if name in before and len(before[name].lines) == len(function.lines):
                    yield from zip(before[name].lines, function.lines, strict=True)

    return {(a.to_bytes(4, "little"), b.to_bytes(4, "little")) for a, b in pairs() if a != b}


def same_code(old: bytes, new: bytes, lines: LinePairs) -> bool:
    """Equal, apart from a moved __LINE__ that a `mov $imm32, %reg` loads."""
    if old == new or len(old) != len(new):
        return old == new
    at = 0
    while at < len(old):
        is_mov = old[at] == new[at] and old[at] & 0xF8 == 0xB8
        if is_mov and (old[at + 1 : at + 5], new[at + 1 : at + 5]) in lines:
            at += 5
        elif old[at] == new[at]:
            at += 1
        else:
            return False
    return True


def _content(atom: Atom) -> bytes:
    if atom.section == "__dyndbg":  # all that is not a pointer is a line number and flags
        return b""
    if atom.section == "__bug_table" and len(atom.data) == _BUG_ENTRY_SIZE:
        return atom.data[: _BUG_LINE.start] + atom.data[_BUG_LINE.stop :]
    return atom.data


def _shape(parts: list[Atom]) -> list[object]:
    """How the parts refer to each other and to the rest."""
    number = {part: index for index, part in enumerate(parts)}
    return [
        (
            part.section,
            part.start,
            [number[note] for note in part.notes],
            [
                (
                    ref.offset,
                    ref.type,
                    ref.addend,
                    ref.target if isinstance(ref.target, Key) else number[ref.target],
                )
                for ref in part.refs
            ],
        )
        for part in parts
    ]


def same(old: Atom, new: Atom, lines: LinePairs) -> bool:
    """Compare bytes, relocation targets and table entries."""
    before, after = old.parts(), new.parts()
    return _shape(before) == _shape(after) and all(
        same_code(a.data, b.data, lines) if a.is_code else _content(a) == _content(b)
        for a, b in zip(before, after, strict=True)
    )


def changed_functions(old: Program, new: Program) -> set[Key]:
    lines = moved_lines(old, new)
    both = old.functions.keys() & new.functions.keys()
    return {key for key in both if not same(old.functions[key], new.functions[key], lines)}


def changed_variables(old: Program, new: Program) -> set[Key]:
    both = old.variables.keys() & new.variables.keys()
    return {key for key in both if not same(old.variables[key], new.variables[key], set())}
