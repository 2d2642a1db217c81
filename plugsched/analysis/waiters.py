# SPDX-License-Identifier: GPL-2.0
"""Functions outside the scheduler in which tasks wait without limit.

Those tasks would block every switch. Where the wait ends at a signal, and the system call then
starts again, the runtime can move them out of the way: see runtime/holds.c.
"""

from collections.abc import Set

from plugsched.analysis.graph import callers_of, spread
from plugsched.objects.atoms import Atom, Key, Program, source_name


def waits_of(program: Program, function: Atom) -> list[str]:
    """The functions of the sleep path that it calls."""
    is_further = function.unit in program.profile.scope.further_units
    callees = sorted(function.callees()) if is_further else ()
    return [callee.name for callee in callees if callee.name in program.profile.waiting]


def is_restartable(program: Program, function: Atom) -> bool:
    """Whether each wait that was compiled into it is one that the profile lists."""
    profile, sources = program.profile, program.facts[function.unit].functions
    written = (name for name in program.made_from(function) if name in sources)
    waiting = {name for name in written if not {*sources[name].calls}.isdisjoint(profile.waiting)}
    return bool(waiting) and waiting <= {*profile.restartable}


def among(program: Program, keys: Set[Key]) -> set[Key]:
    """Those of the functions in which, or below which, tasks wait in that way."""
    further = program.profile.scope.further_units
    if not further:
        return set()
    callers = callers_of(program)
    seeds = {key for key in callers if source_name(key.name) in program.profile.restartable}
    seeds |= {
        key
        for key, function in program.functions.items()
        if waits_of(program, function) and is_restartable(program, function)
    }
    above = spread(seeds, lambda key: callers.get(key, ())).keys() & program.functions.keys()
    return {key for key in above & keys if program.functions[key].unit in further}
