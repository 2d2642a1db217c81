# SPDX-License-Identifier: GPL-2.0
"""The conditions under which new values, initcalls and fields behave as in a rebuilt kernel."""

from collections.abc import Iterator

from plugsched.analysis import differences as d
from plugsched.analysis import initcalls, sides
from plugsched.analysis.graph import select, spread
from plugsched.analysis.plan import SERVICES, Plan
from plugsched.analysis.values import Cell
from plugsched.analysis.versions import Version
from plugsched.kernel.profile import matches
from plugsched.objects.atoms import Key, source_name

_CACHE_LINE = ".data..cacheline_aligned"
_SETUP, _TEARDOWN = Key("", "plugsched_setup"), Key("", "plugsched_teardown")


def _run_at_boot(plan: Plan) -> set[Key]:
    """The functions whose results from boot may still be stored, and are not derived again."""
    old = plan.boundary.kernel.program
    renewed = {*plan.boundary.recurring}
    renewed |= {*select(old, old.profile.domains), *select(old, old.profile.weights)}
    found = spread(
        plan.boundary.boot, lambda key: (old.functions[key].callees() & {*old.functions}) - renewed
    )
    # The runtime makes sure that these handlers have not run.
    unrun = {key for parameter in plan.boot_parameters for key in parameter.parts}
    return {key for key in found.keys() - unrun if source_name(key.name) not in plan.without}


def used_at_boot(plan: Plan, key: Key, cells: list[Cell]) -> str | None:
    """What boot has made of the old value would stay."""
    old = plan.boundary.kernel.program
    if not cells or cells[0].old is None or matches(key.name, old.profile.derived):
        return None
    # A number's address is only passed on, to debugfs for example. An array is read through it.
    symbol = old.variables[key].symbol
    is_array = symbol is not None and symbol.size > cells[0].size
    users = {
        source_name(user.name)
        for user in _run_at_boot(plan)
        for part in old.functions[user].parts()
        for ref in part.refs
        if part.is_code and ref.target == key and (is_array or part.arch.is_relative(ref.type))
    }
    if not users:
        return None
    return (
        f"{old.file(old.variables[key])}: {key.name} has a new initial value, but boot has used "
        f"the old one in {'(), '.join(sorted(users))}(). Name each with --without if that does no "
        "harm, or if plugsched_started() does the work again."
    )


def redone(old: Version, new: Version) -> set[Key]:
    """The boot functions that an edit can reach only through calls that the runtime repeats."""
    sources = {n: f for unit in new.program.facts.values() for n, f in unit.functions.items()}
    names = {
        boot
        for boot, again in new.program.profile.redone.items()
        if {boot, again} <= sources.keys()
        and old.body(boot) == new.body(boot)
        and set(sources[boot].calls) <= set(sources[again].calls)
    }
    return {key for key in new.program.functions if key.name in names}


def unaligned(plan: Plan) -> set[Key]:
    """Variables that the edit gives a cache line of their own. That is only for speed."""
    changed = (found.key for found in plan.differences if isinstance(found, d.VariableChanged))
    old, new = plan.boundary.kernel.program.variables, plan.program.variables
    return {key for key in changed if new[key].section == _CACHE_LINE != old[key].section}


def exports(plan: Plan) -> set[d.RegistrationChanged]:
    """Those of new functions. No module that was built for this kernel can need them."""
    added = {key.name for key in plan.added if not key.unit}
    return {
        found
        for found in plan.differences
        if isinstance(found, d.RegistrationChanged)
        and matches(found.section, plan.program.profile.exports)
        and (found.name in added or found.section.rpartition("+")[2] in added)
    }


def unapplied(plan: Plan) -> Iterator[str]:
    new = plan.program
    for key in sorted(unaligned(plan)):
        yield f"{new.file(new.variables[key])}: {key.name} stays in its place, and its cache line"
    for name in sorted({found.name for found in exports(plan)} & {k.name for k in plan.added}):
        yield f"{new.file(new.functions[Key('', name)])}: {name}() is not exported to modules"
    for file, name in sorted({(p.file, p.name) for p in plan.boot_parameters}):
        yield f"{file}: the boot parameter {name}; a kernel that was given it refuses the module"


def _deeds(plan: Plan, key: Key, is_undone: bool) -> Iterator[str]:
    """What a function does that outlasts the module."""
    new, function = plan.program, plan.program.functions[key]
    own = {source_name(new.variables[k].name) for k in plan.private & new.variables.keys()}
    sources = new.facts[function.unit].functions
    stored = (
        n for name in new.made_from(function) if name in sources for n in sources[name].stores
    )
    yield from (f"sets {name}" for name in stored if name not in own)

    foreign = function.pointees() - plan.private - SERVICES
    has_only_own_data = all(matches(used.name, new.profile.harmless) for used in foreign)
    for callee in function.callees() - plan.private - SERVICES:
        is_own_key = callee.name in new.profile.feature_setters and has_only_own_data
        is_harmless = is_own_key or matches(callee.name, new.profile.harmless)
        if not is_harmless and not (is_undone and callee.name in new.profile.undone):
            yield f"calls {callee.name}()"


def lasting_effects(plan: Plan) -> Iterator[str]:
    """A new initcall may do only what the runtime can undo, unless a teardown hook is there to."""
    new, undone = plan.program, plan.undone
    for key in () if _TEARDOWN in plan.added else initcalls.code(new, plan.initcalls, plan.private):
        for deed in _deeds(plan, key, key in undone):
            yield (
                f"{new.file(new.functions[key])}: {key.name}() runs as a new initcall and {deed}, "
                "which a rollback cannot undo. Undo it in plugsched_teardown()."
            )


def new_fields(plan: Plan, new: Version) -> Iterator[str]:
    has_hooks = plan.added >= {_SETUP, _TEARDOWN}
    yield from sides.problems(plan.boundary.kernel.program, new, has_hooks, plan.timers)
    for unit in new.program.facts.values():
        for name, (file, what) in unit.unsupported.items():
            if name not in plan.without and (name in unit.functions or name in unit.variables):
                yield f"{file}: {name} {what}."
