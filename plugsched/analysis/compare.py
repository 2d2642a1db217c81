# SPDX-License-Identifier: GPL-2.0
"""Find what an edit changed in the compiled code."""

import re
from collections.abc import Iterator

from plugsched.analysis import differences as d
from plugsched.arch.interface import LinePairs
from plugsched.kernel.profile import LINUX_6_12, Profile
from plugsched.objects.atoms import Atom, Key, Program
from plugsched.objects.facts import Facts, Record, Side

_SPARE_FIELD = re.compile(r"(^|[_.])(reserved|unused|pad(ding)?)\d*($|_)")


def moved_lines(old: Program, new: Program) -> LinePairs:
    """Each __LINE__ that the edit moved, as the immediate operand before and after."""

    def pairs() -> Iterator[tuple[int, int]]:
        for unit, unit_facts in new.facts.items():
            before = old.facts[unit].functions if unit in old.facts else {}
            for name, function in unit_facts.functions.items():
                if name in before and len(before[name].lines) == len(function.lines):
                    yield from zip(before[name].lines, function.lines, strict=True)

    return {(a.to_bytes(4, "little"), b.to_bytes(4, "little")) for a, b in pairs() if a != b}


def _content(atom: Atom, profile: Profile) -> bytes:
    """Its bytes, without the line number that they may hold."""
    if atom.section in profile.positions_only:
        return b""
    if atom.section == "__bug_table" and len(atom.data) > profile.bug_line.stop:
        return atom.data[: profile.bug_line.start] + atom.data[profile.bug_line.stop :]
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


def same(old: Atom, new: Atom, lines: LinePairs, profile: Profile = LINUX_6_12) -> bool:
    """Compare bytes, relocation targets and table entries."""
    before, after = old.parts(), new.parts()
    return _shape(before) == _shape(after) and all(
        a.arch.same_code(a.data, b.data, lines)
        if a.is_code
        else _content(a, profile) == _content(b, profile)
        for a, b in zip(before, after, strict=True)
    )


def _changed(
    old: dict[Key, Atom], new: dict[Key, Atom], lines: LinePairs, profile: Profile
) -> set[Key]:
    return {key for key in old.keys() & new.keys() if not same(old[key], new[key], lines, profile)}


def changed_functions(old: Program, new: Program) -> set[Key]:
    return _changed(old.functions, new.functions, moved_lines(old, new), new.profile)


def changed_variables(old: Program, new: Program) -> set[Key]:
    return _changed(old.variables, new.variables, set(), new.profile)


def _record_problem(old: Record, new: Record) -> str | None:
    for name, place in sorted(old.fields.items(), key=lambda field: field[1]):
        if name not in new.fields and not _SPARE_FIELD.search(name):
            return f"has lost the field {name}"
        if new.fields.get(name, place) != place:
            return f"has the field {name} at another offset or size"
    if old.size != new.size:
        added = ", ".join(sorted(new.fields.keys() - old.fields.keys())) or "its alignment"
        return f"went from {old.size} to {new.size} bytes, through {added}"
    return None


def _pinned_problem(old: Record, new: Record, side: Side | None) -> str | None:
    """Fields may come and go, but one that holds state must not start anew under another name."""
    for name, place in new.fields.items():
        if old.fields.get(name, place) != place:
            return f"has the field {name} at another offset or size"
        if name not in old.fields and place not in old.fields.values():
            return f"has the new field {name} inside an old member"
    gone = (n for n, place in old.fields.items() if place not in new.fields.values())
    for name in (name for name in gone if not _SPARE_FIELD.search(name)):
        for added, (_, size) in side.fields.items() if side else ():
            if size == old.fields[name][1]:
                return f"has lost the field {name}, which may be {added} under another name"
    return None


def _layout_problem(program: Program, unit: Facts, name: str, old: Record) -> str | None:
    new, profile = unit.records[name], program.profile
    if name in profile.passing_records and profile.scope.is_home(new.file):
        return None
    if name in unit.pinned:
        return _pinned_problem(old, new, unit.sides.get(name))
    added = sorted(new.fields.keys() - old.fields.keys())
    # Code that stays may copy or clear a struct that it knows, holes and all.
    is_public = added and not profile.scope.is_home(new.file)
    return _record_problem(old, new) or (f"has the new field {added[0]}" if is_public else None)


def types(old: Program, new: Program) -> Iterator[d.LayoutChanged | d.EnumeratorChanged]:
    """A definition that has moved to another unit is compared all the same."""
    records = {name: r for unit in old.facts.values() for name, r in unit.records.items()}
    values = {name: n for unit in old.facts.values() for name, n in unit.enumerators.items()}
    for unit, after in new.facts.items():
        own = old.facts.get(unit)
        before = records | own.records if own else records
        for name, record in after.records.items():
            is_changed = name in before and (record != before[name] or name in after.sides)
            if is_changed and (how := _layout_problem(new, after, name, before[name])):
                yield d.LayoutChanged(record.file, name, how)
        numbers = values | own.enumerators if own else values
        for name, value in after.enumerators.items():
            is_feature = name.startswith(new.profile.features["prefix"])  # see values.py
            if numbers.get(name, value) != value and not is_feature:
                file = new.profile.scope.source_of(unit)
                yield d.EnumeratorChanged(file, name, numbers[name], value)


def _functions(old: Program, new: Program) -> Iterator[d.Difference]:
    def signature(program: Program, key: Key) -> str | None:
        source = program.source(program.functions[key])
        return source.signature if source else None

    yield from map(d.CodeChanged, changed_functions(old, new))
    both = old.functions.keys() & new.functions.keys()
    yield from (d.SignatureChanged(k) for k in both if signature(old, k) != signature(new, k))
    yield from map(d.FunctionAdded, new.functions.keys() - both)
    yield from map(d.FunctionRemoved, old.functions.keys() - both)


def _aspect(old: Program, new: Program, key: Key) -> d.Aspect | None:
    before, after = old.variables[key], new.variables[key]
    if before.section != after.section:
        return d.Aspect.SECTION
    if not same(before, after, set(), new.profile):
        return d.Aspect.VALUE
    was, now = old.declaration(before), new.declaration(after)
    if not was or not now:
        return None
    moved = _record_problem(Record("", 0, was.fields), Record("", 0, now.fields))
    if was.type != now.type or (moved and not now.is_pinned):
        return d.Aspect.TYPE
    return d.Aspect.ALIGNMENT if now.align > was.align else None


def _variables(old: Program, new: Program) -> Iterator[d.Difference]:
    both = old.variables.keys() & new.variables.keys()
    yield from (d.VariableChanged(key, how) for key in both if (how := _aspect(old, new, key)))
    yield from map(d.VariableAdded, new.variables.keys() - both)
    yield from map(d.VariableRemoved, old.variables.keys() - both)


def objects(old: Program, new: Program) -> list[d.Difference]:
    """All that differs in the compiled code and data. identity.py has to match the keys first."""
    entries = (new.registrations - old.registrations) + (old.registrations - new.registrations)
    registrations = (d.RegistrationChanged(*entry) for entry in entries)
    return [*_functions(old, new), *_variables(old, new), *registrations]
