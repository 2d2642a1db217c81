# SPDX-License-Identifier: GPL-2.0
"""What the GCC plugin saw in one compilation unit."""

import json
import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from plugsched.kernel.profile import LINUX_6_12
from plugsched.kernel.scope import Scope


@dataclass(frozen=True)
class SourceFunction:
    """A function as it is written, before inlining."""

    file: str
    first_line: int
    last_line: int
    signature: str
    calls: list[str]
    addresses: list[str]  # the functions whose address it takes
    fields: list[str]  # "struct.field"
    stores: list[str]  # the static variables that it assigns to
    lines: list[int]  # each __LINE__ that it passes on
    variables: list[str] = field(default_factory=list)  # the static ones that it mentions


@dataclass(frozen=True)
class Definition:
    """Where a function of the scope is written, whether or not anything uses it."""

    file: str
    first_line: int
    last_line: int


@dataclass(frozen=True)
class Variable:
    file: str
    scope: str  # the function that it is local to, or ""
    order: int  # rises with each declaration
    generated: bool  # by the compiler
    line: int = 0
    from_macro: bool = False  # its name is written in a macro's definition
    type: str = ""  # of its elements, if it is an array
    fields: dict[str, list[int]] = field(default_factory=dict)  # as in a Record
    align: int = 1  # what its declaration asks for


@dataclass(frozen=True)
class Record:
    """A struct or union."""

    file: str
    size: int
    fields: dict[str, list[int]]  # offset and size, in bits


@dataclass(frozen=True)
class Facts:
    sources: list[str]  # the files of the scope that went into it
    functions: dict[str, SourceFunction]
    inlined: dict[str, list[str]]  # by emitted function
    variables: dict[str, Variable]  # by symbol
    records: dict[str, Record]
    enumerators: dict[str, int]
    # These describe the files of the scope alone.
    defined: dict[str, Definition] = field(default_factory=dict)
    # Each static variable's name, even if GCC drops it, with the scopes that declare one.
    declared: dict[str, set[str]] = field(default_factory=dict)
    active_lines: dict[str, set[int]] = field(default_factory=dict)  # that no #if leaves out
    macros: dict[str, str] = field(default_factory=dict)  # what follows each #define
    expanded: set[str] = field(default_factory=set)  # those macros that are used
    headers: list[str] = field(default_factory=list)  # all other files that went into it


@cache
def _shorten(file: str, scope: Scope) -> str:
    """Name a file of the scope as Linux does, wherever it was compiled."""
    _, found, name = os.path.normpath(file).rpartition(f"/{scope}/")
    return f"{scope}/{name}" if found else file


def load(unit: Path, scope: Scope = LINUX_6_12.scope) -> Facts:
    """The facts that lie beside the object `unit`."""
    source = unit.with_suffix(".c")
    raw = json.loads(Path(f"{source}.json").read_text(errors="replace"))
    for group in ("functions", "defined", "variables", "records"):
        for item in raw[group].values():
            item["file"] = _shorten(item["file"], scope)
    files = sorted({_shorten(file, scope) for file in (*raw["includes"], str(source))})
    active: dict[str, set[int]] = {}
    for file, lines in raw["active_lines"].items():
        active.setdefault(_shorten(file, scope), set()).update(lines)
    declared: dict[str, set[str]] = {}
    for owner, name in (entry.split(":") for entry in raw["declared"]):
        declared.setdefault(name, set()).add(owner)
    return Facts(
        [file for file in files if scope.holds(file)],
        {name: SourceFunction(**item) for name, item in raw["functions"].items()},
        raw["inlined"],
        {name: Variable(**item) for name, item in raw["variables"].items()},
        {name: Record(**item) for name, item in raw["records"].items()},
        raw["enumerators"],
        {name: Definition(**item) for name, item in raw["defined"].items()},
        declared,
        active,
        raw["macros"],
        set(raw["expanded"]),
        [file for file in files if not scope.holds(file)],
    )
