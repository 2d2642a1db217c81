# SPDX-License-Identifier: GPL-2.0
"""New initcalls run after each switch, and the runtime undoes what they register."""

import re
from collections.abc import Iterable, Set

from plugsched.analysis.graph import spread
from plugsched.objects.atoms import Key, Program

_LEVELS = (
    "early",
    *(f"{n}{s}" for n in range(6) for s in ("", "s")),
    "rootfs",
    "6",
    "6s",
    "7",
    "7s",
)


def level(section: str) -> int | None:
    """When boot would run a section's entries, or None if they are no initcalls."""
    found = re.fullmatch(r"\.initcall(\w+)\.init", section)
    return _LEVELS.index(found.group(1)) if found and found.group(1) in _LEVELS else None


def added(old: Program, new: Program) -> list[Key]:
    """The new functions that are initcalls, in the order of boot."""
    functions = {key.name: key for key in new.functions if key not in old.functions}
    entries = (
        (order, functions[name])
        for section, name in new.registrations - old.registrations
        if name in functions and (order := level(section)) is not None
    )
    return [key for _, key in sorted(entries, key=lambda entry: entry[0])]


def code(program: Program, roots: Iterable[Key], private: Set[Key]) -> set[Key]:
    """Those functions of the module, and the others of its own that they call."""
    return set(spread(roots, lambda key: program.functions[key].callees() & private))
