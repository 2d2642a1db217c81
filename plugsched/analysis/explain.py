# SPDX-License-Identifier: GPL-2.0
"""Classify functions and fields for a scheduler's author, and say why."""

from collections import defaultdict
from dataclasses import dataclass
from difflib import get_close_matches

from plugsched.analysis.boundary import SCHEDULE, Boundary, Why
from plugsched.analysis.graph import callers_of
from plugsched.base.errors import Error
from plugsched.objects.atoms import Key, is_clone, source_name

FORMAT = 1


@dataclass(frozen=True)
class Function:
    name: str
    file: str
    kind: str  # "external", "interface" or "internal"
    editable: bool
    why: Why

    def json(self) -> dict[str, object]:
        return {
            "name": self.name,
            "file": self.file,
            "class": self.kind,
            "editable": self.editable,
            "reason": self.why.reason,
            "chain": self.why.chain,
        }


def _classify(boundary: Boundary, key: Key, callers: list[Key]) -> tuple[str, Why]:
    if key in boundary.pinned:
        return "external", boundary.pinned[key]
    if key in boundary.parked:
        why = boundary.parked[key]
        return "external", Why(f"it stays unless edited, because {why.reason}", why.chain)
    if key == SCHEDULE:
        return "interface", Why("its upper half, up to switch_to(), is replaced")
    if key in boundary.entered:
        return "interface", boundary.entered[key]
    if staying := sorted(filter(boundary.stays, callers)):
        return "interface", Why("code that stays calls it", (staying[0].name, key.name))
    if not callers:
        return "internal", Why("nothing calls it")
    return "internal", Why("only replaced code calls it", (min(callers).name, key.name))


def functions(boundary: Boundary) -> dict[Key, Function]:
    """The functions that the compiler emitted."""
    program = boundary.kernel.program
    callers = callers_of(program)
    result = {}
    for key in sorted(program.functions, key=lambda key: (key.name, key.unit)):
        kind, why = _classify(boundary, key, callers.get(key, []))
        is_stuck = key in boundary.no_entry and key in boundary.entered
        editable = key not in boundary.pinned and not is_stuck
        result[key] = Function(key.name, program.file(program.functions[key]), kind, editable, why)
    return result


def fields(boundary: Boundary) -> dict[str, str]:
    """Whether each field that the scheduler touches is "private" or "shared".

    Any code may touch a struct that is declared outside kernel/sched, so its fields are shared.
    """
    program = boundary.kernel.program
    records = {n: r for unit in program.facts.values() for n, r in unit.records.items()}
    is_shared: dict[str, bool] = defaultdict(bool)
    for key, function in program.functions.items():
        sources = program.facts[function.unit].functions
        # One that only sleeps can be edited to follow a field's new meaning.
        stays = (key in boundary.pinned and key not in boundary.boot) or (
            key in boundary.no_entry and key in boundary.entered
        )
        for name in filter(sources.__contains__, program.made_from(function)):
            for field in sources[name].fields:
                if record := records.get(field.split(".")[0]):
                    is_shared[field] |= stays or not program.profile.scope.holds(record.file)
    return {field: "shared" if is_shared[field] else "private" for field in sorted(is_shared)}


def lookup(boundary: Boundary, name: str) -> tuple[Function, list[Function]]:
    """A function of the source, and every emitted function that holds some of its code."""
    program, classified = boundary.kernel.program, functions(boundary)
    made_from = {key: program.made_from(atom) for key, atom in program.functions.items()}
    keys = [key for key in classified if name in made_from[key] or name == key.name]
    if not keys:
        known = {source for sources in made_from.values() for source in sources}
        close = get_close_matches(name, sorted(known))
        hint = f"Did you mean {' or '.join(close)}?" if close else "Check the configuration."
        raise Error(f"This kernel's scheduler has no code from a function {name!r}. {hint}")

    holders = [classified[key] for key in keys]
    own = [f for f in holders if name in (f.name, source_name(f.name))]
    stuck = next((key for key in keys if not classified[key].editable), None)
    if own and (not stuck or classified[stuck] in own):
        return classified[stuck] if stuck else min(own, key=lambda f: is_clone(f.name)), holders

    key = stuck or keys[0]
    sources = program.facts[program.functions[key].unit].functions
    chain = _inlining_chain({n: sources[n].calls for n in made_from[key] if n in sources}, name)
    file = sources[name].file if name in sources else classified[key].file
    if stuck:
        why = Why(f"it is inlined into {key.name}(): {classified[key].why.reason}", chain)
        return Function(name, file, "external", False, why), holders
    return Function(name, file, "internal", True, Why("it is always inlined", chain)), holders


def _inlining_chain(calls: dict[str, list[str]], name: str) -> tuple[str, ...]:
    """The calls from the first function of `calls` down to `name`."""
    ways: list[tuple[str, ...]] = [(root,) for root in list(calls)[:1]]
    seen = set()
    for way in ways:
        for callee in calls.get(way[-1], ()):
            if callee == name:
                return (*way, name)
            if callee not in seen:
                seen.add(callee)
                ways.append((*way, callee))
    return ()
