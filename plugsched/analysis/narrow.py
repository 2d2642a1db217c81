# SPDX-License-Identifier: GPL-2.0
"""Cut a plan for the whole scheduler down to what differs from vmlinux.

Data and addresses stay in vmlinux, and calls go through its entries. So a function that compiles
as before does the same whether it is redirected or not.
"""

from collections import defaultdict
from collections.abc import Set
from dataclasses import replace

from plugsched.analysis import compare, sides, values
from plugsched.analysis.graph import callers_of, select, spread
from plugsched.analysis.plan import Plan
from plugsched.objects.atoms import Key, Program


def _common_callers(plan: Plan, differing: Set[Key]) -> set[Key]:
    """Those in which a task could be preempted between two calls that lead to changed code.

    It would see the old version at the first and the new one at the second. A redirect makes
    the switch wait for it. One recurring function follows its own old results in any case.
    """
    callers = callers_of(plan.program)
    leads_to: dict[Key, set[Key]] = defaultdict(set)
    for key in differing:
        for ancestor in spread([key], lambda found: callers.get(found, ())):
            leads_to[ancestor].add(key)

    def joins(key: Key) -> bool:
        calls = sum(callee in leads_to for callee in plan.program.functions[key].calls())
        reached = leads_to[key]
        return calls > 1 and (len(reached) > 1 or not reached <= plan.boundary.recurring)

    return set(filter(joins, (plan.redirected & leads_to.keys()) - plan.boundary.recurring))


def _differing(plan: Plan) -> set[Key]:
    """Also those whose change is known to do nothing, and those that the module binds anew."""
    new = plan.program
    found = compare.changed_functions(plan.boundary.kernel.program, new)
    rebound = {Key("", name) for name in plan.stand_ins}
    found |= {key for key in plan.redirected if new.functions[key].uses() & rebound}
    return found | plan.changed.keys()


def _reaches_queues(program: Program, keys: Set[Key]) -> bool:
    keys, profile = keys & program.functions.keys(), program.profile

    def records(key: Key) -> set[str]:
        function = program.functions[key]
        sources = program.facts[function.unit].functions
        used = (sources[name].fields for name in program.made_from(function) if name in sources)
        return {field.partition(".")[0] for fields in used for field in fields}

    return not keys.isdisjoint(select(program, profile.queues)) or any(
        records(key).intersection(profile.queued_records) for key in keys
    )


def _needs_rebuild(plan: Plan) -> bool:
    """Anything but new code far from the queues does, as a rebuild too many costs little."""
    old, new = plan.boundary.kernel.program, plan.program
    if plan.cells or plan.starters or sides.find(new).records or values.features(old, new):
        return True
    touched = plan.changed.keys() | plan.added | plan.removed
    return _reaches_queues(old, touched) or _reaches_queues(new, touched)


def narrow(plan: Plan) -> Plan:
    """An unedited scheduler stays whole, since it has no other use than to show the mechanism."""
    if not plan.differences and not plan.tables:
        return plan
    differing = _differing(plan)
    redirected = (plan.redirected & differing) | _common_callers(plan, differing)
    return replace(plan, redirected=redirected, rebuilds_queues=_needs_rebuild(plan))
