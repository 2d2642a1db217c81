# SPDX-License-Identifier: GPL-2.0
"""Split __schedule() at the stack switch.

The module replaces the upper half. The lower half stays, so that a sleeping task holds only
addresses in vmlinux. runtime/schedule.S joins the two, and needs to know vmlinux's frame.
That is sound only if nothing after the switch depends on more than the frame, so both the
old and the new lower half must do nothing but finish the switch, pass the same tracepoint if
there is one, and return.
"""

from plugsched.arch.interface import Code, Frame
from plugsched.base.errors import Error
from plugsched.objects.atoms import Atom, Key, source_name

FINISH = "finish_task_switch"
_EVENT = "__tracepoint_"


def _split(function: Atom) -> tuple[Code, int] | str:
    """Its code and the offset of the stack switch, or what is wrong with it."""
    names = function.arch.stack_switch, FINISH
    refs = [ref for part in function.parts() for ref in part.refs]
    calls = [[ref for ref in refs if source_name(ref.target.name) == name] for name in names]
    if [len(found) for found in calls] != [1, 1] or calls[0][0] not in function.refs:
        return f"not exactly one call each to {' and '.join(names)}"
    symbols = {ref.offset: source_name(ref.target.name) for ref in function.refs}
    labels = (note.refs for note in function.notes if note.section == "__jump_table")
    events = {
        at.addend: (key.target.name.removeprefix(_EVENT), to.addend)
        for at, to, key in labels
        if key.target.name.startswith(_EVENT) and to.target is function
    }
    code = Code(function.data, function.start, symbols, set(function.noted("__jump_table")), events)
    return code, calls[0][0].offset - function.arch.call_operand


def frame(function: Atom) -> Frame:
    """Decode the unedited __schedule()."""
    split = _split(function)
    found = f"it has {split}" if isinstance(split, str) else function.arch.frame(*split)
    if isinstance(found, Frame):
        return found
    raise Error(
        f"This kernel's __schedule() cannot be split: {found}. "
        "Use a kernel without stack instrumentation."
    )


def _problem(functions: dict[Key, Atom], schedule: Key, event: str) -> str | None:
    for key, function in functions.items():
        if key != schedule and Key("", function.arch.stack_switch) in function.uses():
            return f"a stack switch in {key.name}()"
    split = _split(functions[schedule]) if schedule in functions else "no such function"
    if isinstance(split, str):
        return f"'{split}'"
    found = functions[schedule].arch.lower_half_problem(*split, event)
    return found and f"'{found}'"


def check_edit(functions: dict[Key, Atom], schedule: Key, event: str = "") -> None:
    """`functions` are those that go into the module, and `event` is that of vmlinux's frame."""
    if found := _problem(functions, schedule, event):
        raise Error(
            "kernel/sched/core.c: the lower half of __schedule(), from switch_to() on, stays in "
            f"vmlinux and cannot be edited (found {found}). Put the change before switch_to()."
        )
