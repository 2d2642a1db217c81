# SPDX-License-Identifier: GPL-2.0
"""Refuse each edit that could not take effect, or could not do so safely."""

import re
from collections.abc import Iterator
from pathlib import Path

from plugsched.analysis import compare
from plugsched.analysis.boundary import address_takers
from plugsched.analysis.plan import SERVICES, Plan, is_made_by_macro
from plugsched.analysis.sections import VARIABLE_SECTIONS
from plugsched.arch.x86 import code as x86
from plugsched.base import elf
from plugsched.base.errors import Error
from plugsched.objects.atoms import Atom, Key, Program, source_name
from plugsched.objects.facts import Record

_SHOWN = 20
_SPARE_FIELD = re.compile(r"(^|_)(reserved|unused|pad(ding)?)\d*($|_)")
_USE_HOOK = "Do that work in plugsched_setup() or plugsched_started()."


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


def check_types(old: Program, new: Program) -> None:
    """Comes first, since one moved field changes hundreds of functions."""
    problems = []
    for unit in old.facts.keys() & new.facts.keys():
        before, after = old.facts[unit], new.facts[unit]
        for name in before.records.keys() & after.records.keys():
            if problem := _record_problem(before.records[name], after.records[name]):
                problems.append(
                    f"{after.records[name].file}: struct {name} {problem}, but vmlinux keeps the "
                    "old layout. Put new fields in padding holes, or in variables of your own."
                )
        problems += [
            f"kernel/sched/{unit}.c: {name} went from {value} to {after.enumerators[name]}, but "
            "vmlinux keeps the old value. Add enumerators last, or in an enum of your own."
            for name, value in before.enumerators.items()
            if after.enumerators.get(name, value) != value
        ]
    _refuse(problems)


def _edited_sources(plan: Plan, function: Atom, trees: tuple[Path, Path]) -> list[str]:
    """The source functions within `function` whose text differs."""

    def text(program: Program, tree: Path, name: str) -> list[bytes] | None:
        source = program.facts[function.unit].functions.get(name)
        if not source or not (tree / source.file).is_relative_to(tree / "kernel/sched"):
            return None
        return (
            (tree / source.file).read_bytes().split(b"\n")[source.first_line - 1 : source.last_line]
        )

    old, new = plan.boundary.kernel.program, plan.program
    names = dict.fromkeys(new.made_from(function))
    return [name for name in names if text(old, trees[0], name) != text(new, trees[1], name)]


def _functions(plan: Plan, trees: tuple[Path, Path]) -> Iterator[str]:
    boundary, old, new = plan.boundary, plan.boundary.kernel.program, plan.program
    for key, way in plan.changed.items():
        function = new.functions[key]
        where = f"{new.file(function)}: {key.name}()"
        if key in boundary.pinned:
            inlined = [
                n for n in _edited_sources(plan, function, trees) if n != source_name(key.name)
            ]
            cause = f" through {' -> '.join(way[1:])}, which has no entry" if way[1:] else ""
            cause = f" by inlining {', '.join(inlined)}()" if inlined else cause
            is_init = function.section == ".init.text"
            remedy = _USE_HOOK if is_init else "Move the change to a function that is replaced."
            yield (
                f"{where} changed{cause}, but must stay in vmlinux: {boundary.pinned[key]}. "
                f"{remedy}"
            )
        elif key in boundary.entered and key in plan.resigned:
            yield (
                f"{where} has a new signature, but {boundary.entered[key]}. "
                "Keep the signature, and add a function of another name."
            )
        elif key in boundary.entered and key not in plan.redirected:
            yield (
                f"{where} changed, but cannot be redirected: {boundary.no_entry[key]}. "
                "Make the change in its callers or in what it calls."
            )

    for key in plan.removed & boundary.entered.keys():
        yield (
            f"{old.file(old.functions[key])}: {key.name}() is gone, but {boundary.entered[key]}. "
            "Keep its definition, even if nothing in kernel/sched uses it any more."
        )

    for key in plan.added:
        where = f"{new.file(new.functions[key])}: {key.name}()"
        if new.functions[key].section == ".init.text":
            yield f"{where} is new __init code, which would never run. {_USE_HOOK}"
        elif boundary.kernel.symbol(key):
            yield f"{where} is also defined outside kernel/sched. Give it another name."


def _variables(plan: Plan) -> Iterator[str]:
    old, new = plan.boundary.kernel.program, plan.program
    for key in compare.changed_variables(old, new):
        before, after = old.variables[key], new.variables[key]
        where = f"{new.file(after)}: {source_name(after.name)}"
        if is_made_by_macro(key):
            continue
        if before.section != after.section:
            yield (
                f"{where} moved from {before.section} to {after.section}, but existing data "
                "stays in vmlinux. Keep its initial value and its use, or add a variable."
            )
        else:
            yield (
                f"{where} has a new size or initial value, but existing data stays in vmlinux. "
                "Set it in plugsched_setup(), or add a variable."
            )

    for key in new.variables.keys() - old.variables.keys():
        variable = new.variables[key]
        name = source_name(variable.name)
        where = f"{new.file(variable)}: {name}"
        before_facts = old.facts.get(variable.unit)
        sources = before_facts.functions.values() if before_facts else ()
        if variable.section not in (*VARIABLE_SECTIONS, ".printk_index"):
            yield f"{where} is new in {variable.section}, which only boot reads. {_USE_HOOK}"
        elif plan.boundary.kernel.symbol(key):
            yield f"{where} is also defined outside kernel/sched. Give it another name."
        elif key.name == name and any(name in source.stores for source in sources):
            yield (
                f"{where} was never read, so vmlinux does not keep its value. "
                "Add a variable of another name, and set it in plugsched_setup()."
            )


def _registrations(old: Program, new: Program) -> Iterator[str]:
    for section, name in (new.registrations - old.registrations) + (
        old.registrations - new.registrations
    ):
        is_export = section == ".export_symbol"
        remedy = "A scheduler module cannot change what is exported." if is_export else _USE_HOOK
        yield f"kernel/sched: the entry for {name or 'a string'} in {section} changed. {remedy}"


def _references(plan: Plan) -> Iterator[str]:
    kernel, new = plan.boundary.kernel, plan.program
    atoms = new.functions | new.variables
    pointed_at = set(address_takers(new))
    known = set(address_takers(kernel.program))
    for key in plan.redirected | plan.private:
        atom = atoms[key]
        where = f"{new.file(atom)}: {atom.name}"
        for used in atom.uses() - plan.private - SERVICES:
            symbol = kernel.symbol(used)
            if not symbol:
                yield (
                    f"{where} uses {used.name}, which vmlinux does not have. "
                    "Define it in kernel/sched, or use something else."
                )
            elif key in plan.changed or key in plan.private:
                is_pointer = used not in known and (used in pointed_at or not atom.is_code)
                if kernel.vmlinux.is_freed_after_boot(symbol):
                    yield f"{where} uses {used.name}, which is freed after boot. Use your own copy."
                elif is_pointer and _lacks_endbr(plan, used):
                    yield (
                        f"{where} takes the address of {used.name}(), which has no ENDBR in "
                        "vmlinux. Take the address of a new function that calls it."
                    )


def _lacks_endbr(plan: Plan, key: Key) -> bool:
    vmlinux, symbol = plan.boundary.kernel.vmlinux, plan.boundary.kernel.symbol(key)
    if not vmlinux.sealed or not symbol or symbol.type != elf.STT_FUNC:
        return False
    return symbol.value in vmlinux.sealed or not vmlinux.content(symbol).startswith(x86.ENDBR)


def _refuse(problems: list[str]) -> None:
    problems = sorted(set(problems))
    if problems:
        more = [f"... and {len(problems) - _SHOWN} more."] if len(problems) > _SHOWN else []
        lines = ["The edit cannot be applied to a running kernel:", *problems[:_SHOWN], *more]
        raise Error("\n  ".join(lines))


def check(plan: Plan, original: Path, edited: Path) -> None:
    """`original` and `edited` are the directories that hold each kernel/sched."""
    old = plan.boundary.kernel.program
    problems = [*_functions(plan, (original, edited)), *_variables(plan)]
    _refuse([*problems, *_registrations(old, plan.program)])
    _refuse(list(_references(plan)))
