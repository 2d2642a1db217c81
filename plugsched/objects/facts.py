# SPDX-License-Identifier: GPL-2.0
"""What the GCC plugin saw in one compilation unit."""

import json
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path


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


@dataclass(frozen=True)
class Variable:
    file: str
    scope: str  # the function that it is local to, or ""
    order: int  # rises with each declaration
    generated: bool  # by the compiler


@dataclass(frozen=True)
class Record:
    """A struct or union."""

    file: str
    size: int
    fields: dict[str, list[int]]  # offset and size, in bits


@dataclass(frozen=True)
class Facts:
    sources: list[str]  # the files of kernel/sched that went into it
    functions: dict[str, SourceFunction]
    inlined: dict[str, list[str]]  # by emitted function
    variables: dict[str, Variable]  # by symbol
    records: dict[str, Record]
    enumerators: dict[str, int]


def in_scheduler(file: str) -> bool:
    return file.startswith("kernel/sched/")


@cache
def _shorten(file: str) -> str:
    """Name a file of kernel/sched as Linux does, wherever it was compiled."""
    _, found, name = os.path.normpath(file).rpartition("/kernel/sched/")
    return f"kernel/sched/{name}" if found else file


def load(unit: Path) -> Facts:
    """The facts that lie beside the object `unit`."""
    source = unit.with_suffix(".c")
    raw = json.loads(Path(f"{source}.json").read_text(errors="replace"))
    for group in ("functions", "variables", "records"):
        for item in raw[group].values():
            item["file"] = _shorten(item["file"])
    return Facts(
        sorted(filter(in_scheduler, {*map(_shorten, [*raw["includes"], str(source)])})),
        {name: SourceFunction(**item) for name, item in raw["functions"].items()},
        raw["inlined"],
        {name: Variable(**item) for name, item in raw["variables"].items()},
        {name: Record(**item) for name, item in raw["records"].items()},
        raw["enumerators"],
    )
