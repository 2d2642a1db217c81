# SPDX-License-Identifier: GPL-2.0
"""What is known about one series of Linux. Each has a file in profiles/."""

import re
import tomllib
from dataclasses import dataclass
from enum import Enum
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from plugsched.base.errors import Error
from plugsched.kernel.scope import Scope

_PROFILES = Path(__file__).with_name("profiles")


@dataclass(frozen=True)
class Rule:
    """Selects functions of the scheduler. Their names are shell patterns."""

    reason: str = ""
    functions: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    sections: tuple[str, ...] = ()
    callees: bool = False  # and all in the scheduler that they call


@dataclass(frozen=True)
class Guard:
    """A function that has to fail if a new object cannot get its side storage."""

    function: str
    argument: int  # the object
    failure: int  # what the function returns then
    check: str  # the runtime's function
    records: tuple[str, ...]  # what the object consists of


class Handling(Enum):
    """What becomes of something that an edit puts in a section."""

    COPIED = "copied"  # it goes into the module
    TABLE = "table"  # its entries go into the module with the code that they describe
    PATCHED = "patched"  # the runtime does to the module's code what boot does to vmlinux's
    DROPPED = "dropped"  # it has no effect on how a kernel runs
    GENERATED = "generated"  # the tools make it anew for the module
    REFUSED = "refused"


@dataclass(frozen=True)
class Sections:
    """Sections that are handled alike."""

    names: tuple[str, ...]  # shell patterns
    handling: Handling
    to: str = ""  # where the module has them, if that is another section
    problem: str = ""  # these two complete a refusal
    remedy: str = ""


@dataclass(frozen=True, eq=False)
class Profile:
    series: str
    source_package: str
    machine: str  # Linux's name for the architecture
    scope: Scope
    further_units: tuple[str, ...]  # C files elsewhere that an edit may change,
    never_units: tuple[str, ...]  # but for these
    required: dict[str, str]  # options of the configuration, each with the reason
    unsupported: dict[str, str]

    tables: dict[str, list[list[int]]]  # the forms of an entry: its size and its relocations
    bug_line: slice  # the line number in a bug entry
    replacement_length: int  # the offset of that field in an alternative
    positions_only: tuple[str, ...]  # sections whose data is pointers and a line number
    percpu_bytes: int
    percpu_bytes_with: dict[str, int]  # by option
    sections: tuple[Sections, ...]

    pinned: tuple[Rule, ...]
    recurring: Rule
    domains: Rule
    weights: Rule
    runtime: tuple[str, ...]
    enumerators: dict[str, list[str]]  # the runtime's name, to an option and the kernel's name
    preempting: tuple[str, ...]
    sleeping: tuple[str, ...]
    waiting: tuple[str, ...]
    passing_flags: tuple[str, ...]
    passing_records: tuple[str, ...]

    growing: tuple[str, ...]  # structs whose new fields lie in side storage
    owners: dict[
        str, str
    ]  # the runtime's name for each kind of object that holds them, to its type
    static_owners: tuple[str, ...]
    topology: tuple[str, ...]
    guards: tuple[Guard, ...]

    features: dict[str, str]  # the names that SCHED_FEAT() is built from
    feature_setters: dict[str, str]  # each to the runtime's stand-in
    derived: tuple[str, ...]
    undone: dict[str, str]  # what an initcall may register with, to the runtime's stand-in
    cgroup_files: dict[str, str]  # each table, to the runtime's name for its kind
    undoers: dict[str, str]
    harmless: tuple[str, ...]

    def section(self, name: str) -> Sections | None:
        """The first group that has this section. No stage takes one that is in none."""
        return next((group for group in self.sections if matches(name, group.names)), None)


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _frozen(table: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in table.items()}


def _read(path: Path) -> Profile:
    """A missing or a misspelt key is a TypeError."""
    raw = _frozen(tomllib.loads(path.read_text()))
    raw |= {
        "scope": Scope(Path(raw["scope"]["directory"]), tuple(raw["scope"]["private_headers"])),
        "bug_line": slice(*raw["bug_line"]),
        "sections": tuple(
            Sections(**_frozen(group) | {"handling": Handling(group["handling"])})
            for group in raw["sections"]
        ),
        "guards": tuple(Guard(**_frozen(guard)) for guard in raw["guards"]),
        "pinned": tuple(Rule(**_frozen(rule)) for rule in raw["pinned"]),
        **{name: Rule(**_frozen(raw[name])) for name in ("recurring", "domains", "weights")},
    }
    return Profile(path.stem, **raw)


KNOWN = {path.stem: _read(path) for path in sorted(_PROFILES.glob("*.toml"))}
LINUX_6_12 = KNOWN["6.12"]  # what a caller means that names no profile


def of(release: str) -> Profile:
    series = re.match(r"\d+\.\d+", release)
    if not series or series.group() not in KNOWN:
        raise Error(
            f"Linux {release} is not supported, only {', '.join(f'{s}.y' for s in KNOWN)}. "
            "Name another kernel with --kernel RELEASE or --kernel-build DIR."
        )
    return KNOWN[series.group()]
