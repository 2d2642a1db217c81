# SPDX-License-Identifier: GPL-2.0
"""Which new fields the module uses, and where the objects of the kernel have their structs.

objects/gcc/layouts.h explains pinned structs and their sides.
"""

import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from plugsched.analysis import timers
from plugsched.analysis.timers import Timer
from plugsched.analysis.versions import Version
from plugsched.edit import ctext
from plugsched.objects.atoms import Key, Program
from plugsched.objects.facts import Side

MAX_BYTES = 1 << 16
# Zeroes are no valid state for these, and the kernel keeps pointers to them once they are armed.
_ARMED = ("hrtimer", "timer_list", "work_struct", "irq_work", "swait_queue_head", "wait_queue_head")


@dataclass(frozen=True)
class Sides:
    records: dict[str, Side]
    owners: dict[str, list[tuple[int, int]]]  # by the runtime's name: offset and id of each side

    @property
    def fields(self) -> list[str]:
        own = ((record, name) for record, side in self.records.items() for name in side.fields)
        return [f"{record}.{name}" for record, name in own if "." not in name]

    @property
    def looked_up(self) -> list[str]:
        """The structs whose new fields fit no hole."""
        return [name for name, side in self.records.items() if not side.in_hole]


def find(program: Program) -> Sides:
    units, records = program.facts.values(), program.used_sides()
    used = {side.id for side in records.values()}
    owners = {
        kind: sorted(
            {(at, n) for unit in units for at, n in unit.owners.get(record, ()) if n in used}
        )
        for kind, record in program.profile.owners.items()
    }
    if topology := [(0, records[name].id) for name in program.profile.topology if name in records]:
        owners["topology"] = topology
    return Sides(records, owners)


def _names(program: Program) -> set[str]:
    """Those of all new fields, used or not."""
    found = (side for unit in program.facts.values() for side in unit.sides.values())
    return {name for side in found for name in side.fields if "." not in name}


def _without_clearing(body: tuple[str, ...], fields: Set[str], more: Sequence[str]) -> str:
    """The text of a function, less the statements that give a new field its starting state."""
    place = rf"(?:\w+ (?:->|\.) )+(?:{'|'.join(fields)})(?: \. \w+)*"
    zero = r"(?:0[uUlL]*|NULL|false|RB_ROOT(?:_CACHED)?)"
    forms = (
        rf"{place} = {zero}",
        rf"INIT_H?LIST_HEAD \( & {place} \)",
        rf"atomic\w*_set \( & {place} , 0 \)",
        *more,
    )
    text = timers.spelt_out(body)
    for form in forms:
        text = re.sub(rf"(?<=[;{{}}\n]) {form} ;", "", text)
    return text


def only_cleared(
    old: Version, new: Version, boot: Set[Key], new_timers: Sequence[Timer] = ()
) -> set[Key]:
    """The boot functions to which the edit adds nothing but what the runtime does anyway."""
    if not (fields := _names(new.program)):
        return set()
    before, after = (
        {item for unit in v.program.facts.values() for item in unit.macros.items()}
        for v in (old, new)
    )
    macros = {name for name, _ in before ^ after}
    forms = [form for t in new_timers if t.callback for form in timers.statements(t.name)]
    added = new.definitions.keys() - old.definitions.keys()
    helpers = {name for name in added if _without_clearing(new.body(name), fields, forms) == "{ }"}
    forms += [rf"{name} \( [\w&>., -]*\)" for name in helpers]

    def is_only_cleared(key: Key) -> bool:
        names = {n for v in (old, new) for n in v.program.made_from(v.program.functions[key])}
        bodies = [(old.body(name), new.body(name)) for name in names - helpers]
        edited = [(was, now) for was, now in bodies if was != now]
        return (
            bool(edited)
            and all(macros.isdisjoint(now) for _, now in bodies)
            and all(timers.spelt_out(a) == _without_clearing(b, fields, forms) for a, b in edited)
        )

    return set(filter(is_only_cleared, boot & new.program.functions.keys()))


def _offsets(new: Version, fields: Set[str]) -> Iterator[str]:
    """The plugin cannot recognise an offset that the source narrows to 32 bits or fewer."""
    profile = new.program.profile
    types = "|".join(("typeof", *profile.growing, *profile.owners.values()))
    use = rf"\w*offsetof\w* \( [^,;]*\b(?:{types})\b[^,;]* , [^;()]*\b({'|'.join(fields)})\b"
    for file in sorted(new.source.files()):
        if fields and "offsetof" in new.source.text(file) and file.endswith((".c", ".h")):
            for name in re.findall(use, " ".join(ctext.words(new.source.tokens(file)))):
                yield (
                    f"{file}: {name} is a new field, and so has no offset. "
                    "Take its address, or use container_of()."
                )


def _strays(old: Program, new: Program) -> Iterator[str]:
    """The runtime knows only of the instances that the kernel's own objects have."""
    known = {name for unit in old.facts.values() for name in unit.records}
    remedy = "but only the kernel's own tasks, run queues and groups can. Hold a pointer to it."
    for unit in new.facts.values():
        builders = (unit.functions.get(guard.function) for guard in new.profile.guards)
        built = {field.split(".")[0] for f in builders if f for field in f.fields}
        for name, record in unit.records.items():
            if name in built - known and record.holds_pinned:
                yield (
                    f"{record.file}: struct {name} is a new way to allocate objects of the kernel, "
                    "but those that exist lie differently, and the old code has to free all. "
                    "Allocate them as before."
                )
            grown = unit.sides.keys() & unit.sides[name].members if name in unit.sides else ()
            if grown or (record.has_sides and name not in known):
                yield f"{record.file}: struct {name} gains a member that has new fields, {remedy}"


def problems(
    old: Program, new: Version, has_hooks: bool, new_timers: Sequence[Timer] = ()
) -> Iterator[str]:
    """`has_hooks` says whether the edit has both a setup and a teardown."""
    program = new.program
    yield from _strays(old, program)
    yield from _offsets(new, _names(program))
    for name, side in find(program).records.items():
        units = [unit for unit in program.facts.values() if name in unit.pinned]
        where = f"{units[0].records[name].file}: struct {name}"
        if any(unit.sides.get(name) != side for unit in units):
            yield f"{where} has other new fields in some files than in others. Define it one way."
        if side.size > MAX_BYTES:
            yield f"{where} has {side.size} bytes of new fields, over {MAX_BYTES}. Use a pointer."
        known = {(timers.KIND, t.offset) for t in new_timers if t.callback and t.side == side.id}
        armed = [k for k in _ARMED for at in side.members.get(k, ()) if (k, at) not in known]
        if armed and not has_hooks:
            yield (
                f"{where} has a new {armed[0]}, which is all zeroes in the objects that exist at "
                "the switch. Initialise those in plugsched_setup(), and cancel all in "
                "plugsched_teardown()."
            )
