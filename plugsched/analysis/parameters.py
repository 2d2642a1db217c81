# SPDX-License-Identifier: GPL-2.0
"""Boot parameters that an edit adds, removes or handles in another way.

Boot calls a handler only if the command line has its parameter. Without it, a rebuilt kernel
would have booted just as this one did. With it, the runtime refuses to load.
"""

from collections.abc import Set
from dataclasses import dataclass

from plugsched.analysis import compare
from plugsched.objects.atoms import Key, Program, source_name

_TABLE = ".init.setup"


@dataclass(frozen=True, order=True)
class Parameter:
    name: str  # as boot looks for it, at the start of a word
    handler: str
    file: str
    parts: frozenset[Key]  # its entry, its name, and the handler if nothing else uses that


def _parameter(program: Program, key: Key) -> Parameter | None:
    """None for an entry of another form than __setup() gives it. That one is then refused."""
    entry = program.variables[key]
    texts, handlers = (entry.uses() & {*table} for table in (program.variables, program.functions))
    if len(texts) != 1 or len(handlers) != 1:
        return None
    (text,), (handler,) = texts, handlers
    users = (*program.functions.values(), *program.variables.values())
    is_shared = any(handler in user.uses() for user in users if user.section != _TABLE)
    return Parameter(
        program.variables[text].data.partition(b"\0")[0].decode(errors="replace"),
        source_name(handler.name),
        program.file(entry),
        frozenset({key, text} if is_shared else {key, text, handler}),
    )


def changed(old: Program, new: Program, without: Set[str]) -> list[Parameter]:
    """Each in its old and its new form. Those whose handler is in `without` are left out."""
    lines = compare.moved_lines(old, new)
    before, after = (program.functions | program.variables for program in (old, new))

    def differs(key: Key) -> bool:
        is_in_both = key in before and key in after
        return not is_in_both or not compare.same(before[key], after[key], lines, new.profile)

    found = (
        _parameter(program, key)
        for program in (old, new)
        for key, entry in program.variables.items()
        if entry.section == _TABLE and any(map(differs, {key, *entry.uses()}))
    )
    return sorted({p for p in found if p and p.handler not in without})
