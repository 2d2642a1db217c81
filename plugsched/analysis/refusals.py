# SPDX-License-Identifier: GPL-2.0
"""Refuse each edit that could not take effect, or could not do so safely."""

import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import assert_never

from plugsched.analysis import additions, compare, flags, identity, initcalls, values
from plugsched.analysis import differences as d
from plugsched.analysis.boundary import is_init
from plugsched.analysis.plan import HOOK_SIGNATURES, HOOKS, SERVICES, Plan
from plugsched.analysis.versions import Version
from plugsched.base import elf
from plugsched.base.errors import Refusal
from plugsched.edit.ctext import Tree
from plugsched.kernel.profile import Handling, Profile
from plugsched.objects.atoms import Atom, Key, Kind, Program, source_name

_USE_HOOK = (
    "Leave it as it was, or out with --without, and do that work in plugsched_setup() or "
    "plugsched_started()."
)


def _declaration(
    found: d.LayoutChanged | d.EnumeratorChanged | d.FlagChanged | d.VariableUnclear,
) -> str:
    match found:
        case d.LayoutChanged(file, record, how) if how.endswith("under another name"):
            return (
                f"{file}: struct {record} {how}. If so, keep both names in a union. "
                "If not, leave the old field in place."
            )
        case d.LayoutChanged(file, record, how):
            return (
                f"{file}: struct {record} {how}, but vmlinux keeps the old layout. "
                "Leave old fields as they are, and put new ones directly in a task, a run queue, a "
                "group, a domain or one of their entities."
            )
        case d.EnumeratorChanged(file, name, old, new):
            return (
                f"{file}: {name} went from {old} to {new}, but vmlinux keeps the old value. "
                "Add enumerators last, or in an enum of your own."
            )
        case d.FlagChanged(name, old, None):
            return (
                f"The flag {name} is gone or is no plain number any more, but the code and the "
                f"data that stay have its value, {old:#x}. Keep its name and that value."
            )
        case d.FlagChanged(name, old, number):
            return (
                f"The flag {name} went from {old:#x} to {number:#x}, but the code and the data "
                "that stay have the old value. Keep it, and give a new flag an unused value."
            )
        case d.VariableUnclear(file, name, former) if name == former:
            return (
                f"{file}: it is not clear whether {name} is the variable of that name that holds "
                "state in vmlinux. If so, declare it as before. If not, give it a new name, and "
                "leave the old declaration in place, marked __maybe_unused."
            )
        case d.VariableUnclear(file, name, former):
            return (
                f"{file}: it is not clear whether {name} is {former}, which holds state in "
                f"vmlinux, under another name. If so, keep the name {former}. If not, leave the "
                f"declaration of {former} in place, marked __maybe_unused."
            )
    assert_never(found)


def _section_problem(profile: Profile, section: str, is_code: bool | None) -> str | None:
    """Why nothing new can be in a section. Of one that holds no atoms, `is_code` is None."""
    group = profile.section(section)
    if group and group.handling is Handling.REFUSED:
        return f"{section}, which {group.problem}. {group.remedy}"
    if group and is_code is not None:
        is_copied = group.handling is Handling.COPIED and is_code == (group.to == ".text")
        if is_copied or group.handling is Handling.DROPPED or section.startswith(".discard"):
            return None
    return (
        f"{section}, which plugsched does not know what to do with. "
        "Write it as an ordinary C function or variable."
    )


def _changed_variable(plan: Plan, key: Key, aspect: d.Aspect) -> str | None:
    kernel, new = plan.boundary.kernel, plan.program
    before, after = kernel.program.variables[key], new.variables[key]
    declared = new.declaration(after)
    is_aligned = declared and not kernel.places[before].value % declared.align
    if is_aligned and aspect is d.Aspect.ALIGNMENT:
        return None
    may_stay = is_aligned or key in additions.unaligned(plan)
    if may_stay and (cells := values.cells(kernel.program, new, key)) is not None:
        return additions.used_at_boot(plan, key, cells)
    how = {
        d.Aspect.SECTION: f"moved from {before.section} to {after.section}",
        d.Aspect.VALUE: "has a new size or initial value",
        d.Aspect.TYPE: "has a new type",
        d.Aspect.ALIGNMENT: "has a new alignment",
    }[d.Aspect.ALIGNMENT if declared and not is_aligned else aspect]

    if before.section.startswith(".init."):
        remedy = _USE_HOOK
    elif before.uses() & kernel.program.functions.keys():
        remedy = (
            "Leave the table as it was. Edit the functions that it points at, or register a "
            "table of your own in plugsched_started()."
        )
    elif before.section in (".rodata", ".data..ro_after_init") or aspect in (
        d.Aspect.TYPE,
        d.Aspect.ALIGNMENT,
    ):
        remedy = "Leave it as it was. Add one of another name, and use that in replaced functions."
    else:
        remedy = (
            "Leave its declaration as it was. Assign the value in plugsched_started() and the "
            "old one in plugsched_teardown(), or add a variable of another name."
        )
    where = f"{new.file(after)}: {source_name(after.name)}"
    return f"{where} {how}, but existing data stays in vmlinux. {remedy}"


def _added_variable(plan: Plan, key: Key) -> str | None:
    old, new = plan.boundary.kernel.program, plan.program
    variable = new.variables[key]
    name = source_name(variable.name)
    where = f"{new.file(variable)}: {name}"
    if problem := _section_problem(new.profile, variable.section, is_code=False):
        return f"{where} is new in {problem}"
    if plan.boundary.kernel.symbol(key):
        return f"{where} is also defined outside {new.profile.scope}. Give it another name."

    kept = {source_name(atom.name) for atom in old.variables.values()}
    units = (unit for unit in old.facts.values() if name in unit.declared and name not in kept)
    is_written = any(name in source.stores for unit in units for source in unit.functions.values())
    if is_written and not identity.is_hidden(new, key):
        return (
            f"{where} was never read, so vmlinux does not keep its value. "
            "Add a variable of another name, and set it in plugsched_setup()."
        )
    return None


def _added_function(plan: Plan, key: Key) -> str | None:
    new = plan.program
    function = new.functions[key]
    where = f"{new.file(function)}: {key.name}()"
    if problem := _section_problem(new.profile, function.section, is_code=True):
        return f"{where} is new in {problem}"
    if plan.boundary.kernel.symbol(key):
        return f"{where} is also defined outside {new.profile.scope}. Give it another name."
    source = new.source(function)
    if key in HOOKS and (not source or source.signature != HOOK_SIGNATURES[key.name]):
        return (
            f"{where} has the wrong signature for that hook. Include <plugsched.h>, and follow it."
        )
    return None


def _judge(plan: Plan, found: d.Difference) -> str | None:
    """Why this difference cannot be applied, if it cannot."""
    boundary, new = plan.boundary, plan.program
    match found:
        case d.CodeChanged() | d.FunctionRemoved() | d.VariableRemoved():
            return None  # a change of code spreads to callers, and _changed_functions() follows it
        case d.SignatureChanged(key):
            return (
                f"{new.file(new.functions[key])}: {key.name}() has a new signature, but "
                f"{boundary.entered[key]}. Keep the signature, and add a function of another name."
                if key in boundary.entered and key not in boundary.pinned
                else None
            )
        case d.FunctionAdded(key):
            return _added_function(plan, key)
        case d.VariableAdded(key):
            return _added_variable(plan, key)
        case d.VariableChanged(key, aspect):
            return _changed_variable(plan, key, aspect)
        case d.RegistrationChanged(section, name):
            is_new = any(key.name == name for key in plan.initcalls)
            if (is_new and initcalls.level(section) is not None) or found in additions.exports(
                plan
            ):
                return None
            what = f"the entry for {name or 'a string'}" if name[:1] != "#" else "something"
            problem = _section_problem(new.profile, section, None)
            return f"{new.profile.scope}: the edit adds, changes or removes {what} in {problem}"
        case _:
            return _declaration(found)


def _changed_functions(plan: Plan, old: Version, new: Version) -> Iterator[str]:
    boundary, program = plan.boundary, plan.program
    for key, way in plan.changed.items():
        function = program.functions[key]
        where = f"{program.file(function)}: {key.name}()"
        if key in boundary.pinned:
            sources = dict.fromkeys(program.made_from(function)[1:])
            inlined = [
                n for n in sources if n != source_name(key.name) and old.body(n) != new.body(n)
            ]
            cause = f" through {' -> '.join(way[1:])}, which has no entry" if way[1:] else ""
            cause = f" by inlining {', '.join(inlined)}()" if inlined else cause
            remedy = (
                _USE_HOOK
                if key in boundary.boot
                else "Move the change to a function that is replaced, or leave it out with "
                f"--without {source_name(key.name)}."
            )
            name = source_name(key.name)
            if not cause and old.body(name) == new.body(name):
                cause = ", though its source has not"
                remedy = (
                    "Look for a macro that it uses, or a function that it inlined and that you "
                    "now call too. Leave that as it was, and use a copy of another name, or give "
                    f"--without {name}."
                )
            why = boundary.pinned[key]
            yield f"{where} changed{cause}, but must stay in vmlinux: {why}. {remedy}"
        elif key in boundary.entered and key not in plan.redirected | plan.resigned:
            yield (
                f"{where} changed, but cannot be redirected: {boundary.no_entry[key]}. "
                "Make the change in its callers or in what it calls."
            )
        elif problem := _section_problem(program.profile, function.section, is_code=True):
            yield f"{where} has moved to {problem}"
        elif is_init(function):
            yield f"{where} has moved to {function.section}, but runs after boot. Remove __init."


def _lacks_landing_pad(plan: Plan, symbol: elf.Symbol) -> bool:
    vmlinux = plan.boundary.kernel.vmlinux
    # Only direct calls reach a static call's trampoline, whoever holds its address.
    if not vmlinux.sealed or symbol.type != elf.STT_FUNC or symbol.name.startswith("__SCT__"):
        return False
    return symbol.value in vmlinux.sealed or not vmlinux.content(symbol).startswith(
        vmlinux.arch.landing_pad
    )


def _references(plan: Plan, key: Key, atom: Atom) -> Iterator[str]:
    kernel, new = plan.boundary.kernel, plan.program
    where, is_new = f"{new.file(atom)}: {atom.name}", key in plan.changed or key in plan.private
    former = kernel.program.functions.get(key)
    pointees = atom.pointees() - (former.pointees() if former else set())
    for used in atom.uses() - plan.private - SERVICES:
        symbol = kernel.symbol(used)
        if used.name in new.profile.undone and key in plan.undone:
            continue
        if not symbol:
            yield (
                f"{where} uses {used.name}, which vmlinux does not have. "
                f"Define it in {new.profile.scope}, or use something else."
            )
        elif is_new and kernel.vmlinux.is_freed_after_boot(symbol):
            yield (
                f"{where} uses {used.name}, which is freed after boot. "
                "Use a copy of your own, with another name and no __init."
            )
        elif used in pointees and _lacks_landing_pad(plan, symbol):
            yield (
                f"{where} takes the address of {used.name}(), which has no ENDBR in "
                "vmlinux. Take the address of a new function that calls it."
            )
    for part in atom.parts():
        is_fragment = part.section.startswith(part.arch.fragments)
        is_placed = part.kind in (Kind.CODE, Kind.DATA) and not is_fragment
        if is_placed and (problem := _section_problem(new.profile, part.section, part.is_code)):
            yield f"{where} has a part in {problem}"


def _methods(plan: Plan) -> Iterator[str]:
    for cell in plan.cells:
        if isinstance(cell.new, Key) and cell.new not in plan.private:
            symbol = plan.boundary.kernel.symbol(cell.new)
            if not symbol or _lacks_landing_pad(plan, symbol):
                yield (
                    f"{plan.program.file(plan.program.variables[cell.variable])}: "
                    f"{cell.variable.name} takes the address of {cell.new.name}(), which vmlinux "
                    "lacks or has no ENDBR for. Take the address of a new function."
                )


def _hidden_headers(new: Program) -> Iterator[str]:
    for file in new.profile.scope.files:
        paths = (f"/{posixpath.normpath(p)}" for unit in new.facts.values() for p in unit.headers)
        if any(path.endswith(f"/{file}") for path in paths):
            yield (
                f"{file}: the kernel includes it by its path, so the edit cannot replace it. "
                f"Leave it out with --without {file}."
            )


def refuse(problems: Iterable[str | None]) -> None:
    Refusal.of(problems)


def check_types(old: Program, new: Program) -> None:
    refuse(map(_declaration, compare.types(old, new)))


def check_declarations(old: Version, new: Version) -> None:
    """Comes first, since one moved field or flag changes hundreds of functions."""
    found = (*compare.types(old.program, new.program), *flags.renumbered(old, new))
    refuse([*map(_declaration, found), *_hidden_headers(new.program)])


def check(plan: Plan, original: Path, edited: Path) -> None:
    """`original` and `edited` are the directories that hold each version's source."""
    scope = plan.program.profile.scope
    old = Version(plan.boundary.kernel.program, Tree(original, scope))
    new = Version(plan.program, Tree(edited, scope))
    atoms = plan.program.functions | plan.program.variables
    # What a function that has to stay refers to is no further problem.
    held = (plan.redirected | plan.private) - plan.boundary.pinned.keys()
    refuse(
        [
            *(_judge(plan, found) for found in plan.differences),
            *_changed_functions(plan, old, new),
            *additions.new_fields(plan, new),
            *additions.lasting_effects(plan),
            *_methods(plan),
            *(problem for key in held for problem in _references(plan, key, atoms[key])),
        ]
    )
