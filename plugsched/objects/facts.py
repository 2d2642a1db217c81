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
    element_size: int = 0
    is_pinned: bool = False  # its struct has the layout of vmlinux


@dataclass(frozen=True)
class Record:
    """A struct or union."""

    file: str
    size: int
    fields: dict[str, list[int]]  # offset and size, in bits
    align: int = 0
    has_sides: bool = field(default=False, compare=False)  # it or a member of it
    holds_pinned: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Side:
    """The new fields of a pinned struct; see gcc/layouts.h."""

    id: int
    size: int
    align: int
    fields: dict[str, list[int]]  # as in a Record
    members: dict[str, list[int]]  # by the name of a struct, the offset of each within the side
    in_hole: bool = False  # it lies in the struct's padding; see holes.py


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
    main: str = ""  # the file that was compiled

    pinned: set[str] = field(default_factory=set)  # structs that have the layout of vmlinux
    sides: dict[str, Side] = field(default_factory=dict)
    used_sides: list[int] = field(default_factory=list)  # their ids
    owners: dict[str, list[list[int]]] = field(default_factory=dict)  # offset and id of each side
    # By function or variable: its file, and what it does that would miss a side.
    unsupported: dict[str, tuple[str, str]] = field(default_factory=dict)
    sysctls: dict[str, str] = field(default_factory=dict)  # each table, to its directory


def _is_below(file: str, root: str) -> bool:
    return file.startswith(root) if root else file[:1] not in ("", "/", "<")


@cache
def _shorten(file: str, root: str) -> str:
    """Name a file of the scope as Linux does, wherever it was compiled."""
    return os.path.normpath(file).removeprefix(root) if _is_below(file, root) else file


def load(unit: Path, scope: Scope = LINUX_6_12.scope) -> Facts:
    """The facts that lie beside the object `unit`."""
    source = unit.with_suffix(".c")
    text = Path(f"{source}.json").read_text(errors="replace")
    raw = json.loads(text)
    root = raw["root"]
    if not raw["main"].startswith("/"):  # the compiler ran there
        raw = json.loads(text.replace(f'"{root}', '"'))
        root = ""
    for group in ("functions", "defined", "variables", "records"):
        for item in raw[group].values():
            item["file"] = _shorten(item["file"], root)
    files = {*raw["includes"], raw["main"]}
    own = {f for f in files if _is_below(f, root) and scope.holds(_shorten(f, root))}
    active: dict[str, set[int]] = {}
    for file, lines in raw["active_lines"].items():
        active.setdefault(_shorten(file, root), set()).update(lines)
    declared: dict[str, set[str]] = {}
    for owner, name in (entry.split(":") for entry in raw["declared"]):
        declared.setdefault(name, set()).add(owner)
    return Facts(
        sorted({_shorten(file, root) for file in own}),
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
        sorted(file for file in files if not _is_below(file, root)),
        _shorten(raw["main"], root),
        set(raw["pinned"]),
        {name: Side(**item) for name, item in raw["sides"].items()},
        raw["used_sides"],
        raw["owners"],
        {name: (_shorten(file, root), what) for name, (file, what) in raw["unsupported"].items()},
        raw["sysctls"],
    )
