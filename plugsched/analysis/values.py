# SPDX-License-Identifier: GPL-2.0
"""Give effect to new initial values of data that vmlinux has already.

Numbers, and the methods of a scheduling class, are written in place at the switch. A constant
table of another size, and the scheduler features, become copies of the module's own.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from plugsched.analysis import compare
from plugsched.kernel.profile import matches
from plugsched.objects.atoms import Atom, Key, Program

COPY = ":changed"  # ends the key of a variable that the module has in place of vmlinux's
_WRITABLE = (".data", ".bss", ".data..read_mostly", ".data..cacheline_aligned")
_READ_ONLY = (".rodata", ".data..ro_after_init")
_CLASSES = ("__*_sched_class",)


@dataclass(frozen=True)
class Cell:
    """One number or pointer in a variable."""

    variable: Key
    offset: int
    size: int
    old: int | None  # it is written only while it has this value, if there is one
    new: int | Key


@dataclass(frozen=True)
class Feature:
    default: bool
    former: int | None  # its number in vmlinux
    former_default: bool


def _number(atom: Atom, offset: int, size: int) -> int:
    return int.from_bytes(atom.data[offset : offset + size], "little")


def _methods(key: Key, before: Atom, after: Atom) -> list[Cell] | None:
    size = after.arch.width(after.arch.pointer)
    old, new = ({ref.offset: ref.target for ref in atom.refs} for atom in (before, after))
    changed = {at: new.get(at, 0) for at in old.keys() | new.keys() if old.get(at) != new.get(at)}
    cells = [
        Cell(key, at, size, None, to) for at, to in changed.items() if not isinstance(to, Atom)
    ]
    return cells if before.data == after.data and len(cells) == len(changed) else None


def cells(old: Program, new: Program, key: Key) -> list[Cell] | None:
    """What to write for a variable that differs, or None if writing cannot do it.

    A struct may hold a lock, a list or a static key, which only its own functions may change.
    """
    before, after = old.variables[key], new.variables[key]
    was, now = old.declaration(before), new.declaration(after)
    if not was or not now or (was.type, was.fields) != (now.type, now.fields):
        return None
    if len(before.data) != len(after.data):
        return None
    if before.section == after.section and matches(after.section, _CLASSES):
        return _methods(key, before, after)

    sections = {before.section, after.section}
    is_in_place = sections <= set(_WRITABLE) or (len(sections) == 1 and sections <= set(_READ_ONLY))
    if not is_in_place or before.refs or after.refs:
        return None
    if before.data == after.data:
        return []
    size = int(now.type.removeprefix("integer")) if now.type.startswith("integer") else 0
    if not 0 < size <= 8:
        return None
    pairs = (
        (at, _number(before, at, size), _number(after, at, size))
        for at in range(0, len(after.data), size)
    )
    return [Cell(key, at, size, a, b) for at, a, b in pairs if a != b]


def feature_key(program: Program, role: str) -> Key | None:
    """The variable with the features' "bits", "keys" or "names"."""
    name = program.profile.features[role]
    return next((key for key in program.variables if key.name in (name, name + COPY)), None)


def copies(old: Program, new: Program) -> Iterator[Key]:
    """The variables that the module has to have copies of. Their users then differ too."""
    changed = compare.changed_variables(old, new)
    # The code of a test for a feature depends on its default, so even a flip needs new keys.
    features = {feature_key(new, role) for role in ("bits", "keys", "names")} & {*old.variables}
    if features & changed:
        yield from filter(None, features)
        return
    for key in changed:
        atoms = old.variables[key], new.variables[key]
        is_plain = all(atom.section == ".rodata" and not atom.uses() for atom in atoms)
        if key.unit and is_plain and cells(old, new, key) is None:
            yield key


def _defaults(program: Program) -> dict[str, tuple[int, bool]]:
    prefix, key = program.profile.features["prefix"], feature_key(program, "bits")
    assert key
    bits = program.variables[key]
    numbers = {
        name: number
        for name, number in program.facts[bits.unit].enumerators.items()
        if name.startswith(prefix) and name != f"{prefix}NR"
    }
    value = int.from_bytes(bits.data, "little")
    return {name: (number, bool(value >> number & 1)) for name, number in numbers.items()}


def features(old: Program, new: Program) -> list[Feature]:
    """By their new numbers. There are none unless the module has its own."""
    key = feature_key(new, "bits")
    if not key or not key.name.endswith(COPY):
        return []
    before = _defaults(old)
    return [
        Feature(default, *before.get(name, (None, False)))
        for name, (_, default) in sorted(_defaults(new).items(), key=lambda item: item[1])
    ]


def share_features(old: Program, new: Program) -> None:
    """Point the tests of each feature that keeps its default back at vmlinux's key.

    Code that has to stay can then test those. The runtime keeps both keys alike.
    """
    found, own = features(old, new), feature_key(new, "keys")
    if not found or not own:
        return
    declared, original = new.declaration(new.variables[own]), feature_key(old, "keys")
    assert declared
    size = declared.element_size
    parts = (part for function in new.functions.values() for part in function.parts())
    for label in (p for p in parts if p.section == "__jump_table" and p.refs[2].target == own):
        number, flags = divmod(label.refs[2].addend, size)
        feature = found[number]
        if original and feature.former is not None and feature.default == feature.former_default:
            addend = feature.former * size + flags
            label.refs[2] = label.refs[2]._replace(target=original, addend=addend)
