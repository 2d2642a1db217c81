# SPDX-License-Identifier: GPL-2.0
"""Take an edit through the analysis, from its objects to a plan that can be carried out."""

from collections.abc import Callable, Sequence, Set
from dataclasses import replace

from plugsched.analysis import (
    additions,
    effect,
    extensions,
    identity,
    narrow,
    plan,
    refusals,
    schedule,
    sides,
    timers,
)
from plugsched.analysis.boundary import SCHEDULE, Boundary
from plugsched.analysis.differences import VariableUnclear
from plugsched.analysis.plan import Plan
from plugsched.analysis.versions import Version
from plugsched.edit.ctext import Tree
from plugsched.objects.atoms import Program


def examine(
    boundary: Boundary,
    original: Tree,
    edited: Tree,
    program: Program,
    keeping: Callable[[Set[str]], Program],
    observe: Callable[[Plan], None],
    without: Set[str] = frozenset(),
    mentions: effect.Mentions = lambda names: {},
    whole: bool = True,
    same: Sequence[str] = (),
) -> Plan:
    """`program` is the edit, compiled. `observe` sees the plan before it is judged.

    `keeping` compiles the edit again, and has GCC keep the functions and variables named.
    """
    old = Version(boundary.kernel.program, original)

    def planned(program: Program) -> tuple[Plan, set[VariableUnclear]]:
        new = Version(program, edited)
        refusals.check_declarations(old, new)
        doubts = identity.align(old, new)
        tables = extensions.split(old.program, program)
        new_timers = timers.find(old, new)
        idle = sides.only_cleared(old, new, boundary.boot, new_timers)
        idle |= extensions.registrars(old, new, tables) | additions.redone(old, new)
        return plan.make(boundary, program, without, idle, tables, new_timers), doubts

    lost = identity.optimised_away(old, Version(program, edited))
    result, doubts = planned(program)
    if lost := lost | {key.name for key in result.optimised_away()}:
        result, doubts = planned(keeping(lost))

    result = replace(result, differences=[*result.differences, *doubts])
    result = result if whole else narrow.narrow(result)
    observe(result)
    program = result.program
    refusals.check(result, original.root, edited.root)
    held = (result.redirected | result.private | {SCHEDULE}) & program.functions.keys()
    event = schedule.frame(old.program.functions[SCHEDULE]).event
    schedule.check_edit({key: program.functions[key] for key in held}, SCHEDULE, event)
    assessed = effect.assess(result, old, Version(program, edited), mentions, same)
    return replace(result, effect=assessed)
