# SPDX-License-Identifier: GPL-2.0
"""Stage 3, for the unedited scheduler: which functions stay, and who enters the others."""

import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from plugsched.analysis import entries
from plugsched.analysis.entries import Entry
from plugsched.analysis.verify import Kernel
from plugsched.objects.atoms import Key, Program, is_clone, source_name
from plugsched.objects.facts import in_scheduler

SCHEDULE = Key("core", "__schedule")
_RULES = Path(__file__).with_name("boundary.toml")


@dataclass(frozen=True)
class Why:
    reason: str
    chain: tuple[str, ...] = ()  # each calls the next

    def __str__(self) -> str:
        return f"{self.reason} ({' -> '.join(self.chain)})" if self.chain else self.reason


@dataclass(frozen=True)
class Boundary:
    kernel: Kernel
    pinned: dict[Key, Why]  # stay, and cannot be edited
    parked: dict[Key, Why]  # stay unless the edit changes them
    entries: dict[Key, Entry]
    no_entry: dict[Key, str]
    entered: dict[Key, Why]  # from beyond kernel/sched, or through a pointer

    def stays(self, key: Key) -> bool:
        return key in self.pinned or key in self.parked


def callers_of(program: Program) -> dict[Key, list[Key]]:
    callers = defaultdict(list)
    for key, function in program.functions.items():
        for used in function.callees():
            callers[used].append(key)
    return callers


def spread(
    seeds: Iterable[Key], neighbours: Callable[[Key], Iterable[Key]]
) -> dict[Key, tuple[str, ...]]:
    """Everything that `seeds` lead to, each with the names along a shortest way there."""
    queue = sorted(seeds)
    ways: dict[Key, tuple[str, ...]] = {key: (key.name,) for key in queue}
    for key in queue:
        for neighbour in sorted(neighbours(key)):
            if neighbour not in ways:
                ways[neighbour] = (*ways[key], neighbour.name)
                queue.append(neighbour)
    return ways


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _pinned(kernel: Kernel, rules: list[dict[str, Any]]) -> dict[Key, Why]:
    program = kernel.program
    functions = program.functions
    pinned = {
        key: Why("the architecture overrides this weak default")
        for key in kernel.overridden & functions.keys()
    }
    for rule in rules:
        named = [
            key
            for key, atom in functions.items()
            if atom.section in rule.get("sections", ())
            or program.file(atom).removeprefix("kernel/sched/") in rule.get("files", ())
            or _matches(source_name(key.name), rule.get("functions", ()))
        ]
        within = functions.keys() if rule.get("callees") else set[Key]()
        ways = spread(named, lambda key: within & functions[key].callees())  # noqa: B023
        for key, way in ways.items():
            pinned.setdefault(key, Why(rule["reason"], way if len(way) > 1 else ()))
    for key, atom in functions.items():
        if any(note.section.startswith("runtime_") for p in atom.parts() for note in p.notes):
            pinned.setdefault(key, Why("it has a run-time constant, which modules cannot have"))
    pinned.pop(SCHEDULE, None)  # only its lower half stays; see schedule.py
    return pinned


def _sleepers(program: Program, patterns: list[str]) -> dict[Key, Why]:
    callers = callers_of(program)
    seeds = [key for key in callers if _matches(source_name(key.name), patterns)]
    ways = spread(seeds, lambda key: set(callers.get(key, ())) - {SCHEDULE})
    return {
        key: Why("it can sleep", way[::-1] if len(way) > 1 else ())
        for key, way in ways.items()
        if key in program.functions
    }


def _entered(kernel: Kernel) -> dict[Key, Why]:
    program, vmlinux = kernel.program, kernel.vmlinux
    entered = {}
    own = {kernel.places[atom].value for atom in program.functions.values()}
    public = {
        kernel.places[atom].value: key for key, atom in program.functions.items() if not key.unit
    }
    for address, sites in vmlinux.referrers(public).items():
        key = public[address]
        outside = {f.name for f in map(vmlinux.function_at, sites) if f.value not in own}
        if outside:
            entered[key] = Why("it is called from outside kernel/sched", (min(outside), key.name))
        elif program.registrations[".export_symbol", key.name]:
            entered[key] = Why("it is exported to modules")
        elif vmlinux.is_stored(address):
            entered[key] = Why("vmlinux stores its address")

    for variable in program.variables.values():
        for key in variable.uses() & program.functions.keys():
            entered[key] = Why(f"{variable.name} holds its address")
    for key, taker in address_takers(program).items():
        entered.setdefault(key, Why(f"{taker}() takes its address"))
    return entered


def address_takers(program: Program) -> dict[Key, str]:
    """For each function whose address the compiled code takes, a function that does."""
    takers: dict[Key, str] = {}
    for function in program.functions.values():
        sources = program.facts[function.unit].functions
        used = {key.name: key for key in function.uses() if key not in program.variables}
        for name in filter(sources.__contains__, program.made_from(function)):
            takers |= {used[taken]: name for taken in sources[name].addresses if taken in used}
    return takers


def analyse(kernel: Kernel) -> Boundary:
    program, rules = kernel.program, tomllib.loads(_RULES.read_text())
    pinned = _pinned(kernel, rules["pinned"])
    found = {
        key: entries.find(kernel, atom)
        for key, atom in program.functions.items()
        if key not in pinned
    }
    no_entry = {key: entry for key, entry in found.items() if isinstance(entry, str)}

    parked = {key: Why(reason) for key, reason in no_entry.items()}
    for key in found:
        if not is_clone(key.name) and not in_scheduler(program.file(program.functions[key])):
            parked[key] = Why("it comes from a header outside kernel/sched")
    sleepers = _sleepers(program, rules["sleeping"]["functions"])
    parked |= {key: why for key, why in sleepers.items() if key in found}

    usable = {key: entry for key, entry in found.items() if isinstance(entry, Entry)}
    needed = (key for key in program.functions if key.name in rules["runtime"]["functions"])
    entered = dict.fromkeys(needed, Why("the runtime uses it")) | _entered(kernel)
    return Boundary(kernel, pinned, parked, usable, no_entry, entered)
