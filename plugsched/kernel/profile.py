# SPDX-License-Identifier: GPL-2.0
"""What is known about one series of Linux. Each has a file in profiles/."""

import fnmatch
import re
import tomllib
from dataclasses import dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

from plugsched.base.errors import Error
from plugsched.kernel.scope import Scope

_PROFILES = Path(__file__).with_name("profiles")
_SINGLE_RULES = ("recurring", "domains", "weights", "queues")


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
    debian: dict[str, Any]  # where Debian's packages have the kernel's files
    machine: str  # Linux's name for the architecture
    scope: Scope
    further_units: tuple[str, ...]  # C files elsewhere that an edit may change,
    never_units: tuple[str, ...]  # but for these
    required: dict[str, str]  # options of the configuration, each with the reason
    unsupported: dict[str, str]

    runs_in_module_directory: bool  # Kbuild does, and knows its files by relative names
    scans_symbols: bool  # the module loader does, for each livepatch relocation
    exports: tuple[str, ...]  # the sections that name what is exported
    no_landing_pad: dict[str, Any]  # objtool's note on an address that is never called
    tables: dict[str, list[list[int]]]  # the forms of an entry: its size and its relocations
    bug_line: slice  # the line number in a bug entry that names a file
    replacement_length: int  # the offset of that field in an alternative
    positions_only: tuple[str, ...]  # sections whose data is pointers and a line number
    unread: tuple[str, ...]  # sections that neither a kernel nor its tools act on
    reported_twice: dict[str, str]  # see the profile of 6.18
    percpu_bytes: int
    percpu_bytes_with: dict[str, int]  # by option
    sections: tuple[Sections, ...]

    pinned: tuple[Rule, ...]
    recurring: Rule
    domains: Rule
    weights: Rule
    queues: Rule
    queued_records: tuple[str, ...]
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
    redone: dict[str, str]  # a boot function, to the one with which the runtime repeats its work
    undone: dict[str, str]  # what an initcall may register with, to the runtime's stand-in
    cgroup_files: dict[str, str]  # each table, to the runtime's name for its kind
    undoers: dict[str, str]
    harmless: tuple[str, ...]
    restartable: tuple[str, ...] = ()  # where tasks wait without limit, but can be moved out
    owing: tuple[str, ...] = ()  # what a timer must not be kept from calling

    @property
    def source_package(self) -> str:
        return f"linux-source-{self.series}"

    def section(self, name: str) -> Sections | None:
        """The first group that has this section. No stage takes one that is in none."""
        return next((group for group in self.sections if matches(name, group.names)), None)


@cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    return bool(_any_of(patterns).match(name))


def _frozen(table: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in table.items()}


def _adapted(value: Any, renamed: dict[str, str], absent: list[str]) -> Any:
    """With its names, at any depth, as another series has them."""
    if isinstance(value, dict):
        kept = {name: item for name, item in value.items() if name not in absent}
        return {renamed.get(n, n): _adapted(item, renamed, absent) for n, item in kept.items()}
    if isinstance(value, list):
        return [_adapted(item, renamed, absent) for item in value if item not in absent]
    return renamed.get(value, value) if isinstance(value, str) else value


def _raw(series: str) -> dict[str, Any]:
    """A file with `based_on` states only what differs from that series."""
    own = tomllib.loads((_PROFILES / f"{series}.toml").read_text())
    if "based_on" not in own:
        return own
    raw: dict[str, Any] = _adapted(
        _raw(own.pop("based_on")), own.pop("renamed", {}), own.pop("absent", [])
    )
    for name, more in own.pop("more", {}).items():
        raw[name] = raw[name] | more if isinstance(more, dict) else more + raw[name]
    return raw | own


def _read(series: str) -> Profile:
    """A missing or a misspelt key is a TypeError."""
    raw = _frozen(_raw(series))
    raw |= {
        "scope": Scope(Path(raw["scope"]["directory"]), tuple(raw["scope"]["private_headers"])),
        "bug_line": slice(*raw["bug_line"]),
        "sections": tuple(
            Sections(**_frozen(group) | {"handling": Handling(group["handling"])})
            for group in raw["sections"]
        ),
        "guards": tuple(Guard(**_frozen(guard)) for guard in raw["guards"]),
        "pinned": tuple(Rule(**_frozen(rule)) for rule in raw["pinned"]),
        **{name: Rule(**_frozen(raw[name])) for name in _SINGLE_RULES},
    }
    return Profile(series, **raw)


def _numbers(series: str) -> list[int]:
    return [int(part) for part in series.split(".")]


KNOWN = {s: _read(s) for s in sorted((p.stem for p in _PROFILES.glob("*.toml")), key=_numbers)}
LINUX_6_12 = KNOWN["6.12"]  # what a caller means that names no profile


def of(release: str) -> Profile:
    series = re.match(r"\d+\.\d+", release)
    if not series or series.group() not in KNOWN:
        raise Error(
            f"Linux {release} is not supported, only {', '.join(f'{s}.y' for s in KNOWN)}. "
            "Name another kernel with --kernel RELEASE or --kernel-build DIR."
        )
    return KNOWN[series.group()]
