# SPDX-License-Identifier: GPL-2.0
"""New fields that are hrtimers, and how the edit sets them up.

The objects that exist at the switch are past that code, so the runtime does the same to them.
That needs one setup for each timer, with a new function and with constants. The runtime also
cancels them at a rollback, so that function must be one that nobody waits for.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from plugsched.analysis.versions import Version
from plugsched.kernel.profile import matches
from plugsched.objects.atoms import Key, Program

KIND = "hrtimer"
_OBJECT = r"(?:\w+ (?:\( \w+ \) )?(?:->|\.) )+"
_CALLBACK = r"(?:& )?(?P<callback>\w+)"
_CLOCK_AND_MODE = r"(?P<clock>CLOCK_[A-Z]+) , (?P<mode>HRTIMER_MODE_[A-Z_]+)"


@dataclass(frozen=True)
class Timer:
    side: int  # its id
    offset: int  # in the side
    name: str = ""
    callback: Key | None = None  # None if its setup is not known
    clock: str = "0"  # these two are C constants
    mode: str = "0"


def statements(field: str) -> tuple[str, ...]:
    """Patterns for what sets a timer up, in a function's tokens."""
    place = f"{_OBJECT}{field}"
    return (
        rf"hrtimer_init \( & {place} , {_CLOCK_AND_MODE} \)",
        rf"{place} \. function = {_CALLBACK}",
        rf"hrtimer_setup \( & {place} , {_CALLBACK} , {_CLOCK_AND_MODE} \)",
    )


def spelt_out(body: tuple[str, ...]) -> str:
    """A function's text, with each local pointer to a timer replaced by what it points at."""
    text = " ".join(body)
    pointer = rf" struct {KIND} \* (\w+) = & ({_OBJECT}\w+) ;"
    for name, place in re.findall(pointer, text):
        text = text.replace(f" {name} ->", f" {place} .").replace(f"( {name} ,", f"( & {place} ,")
    return re.sub(pointer, "", text)


def _setups(version: Version, field: str) -> Counter[tuple[str, str]]:
    """Each thing that is said of a timer of that name: its callback, its clock or its mode."""
    bodies = (body for body in map(version.body, version.definitions) if field in body)
    return Counter(
        item
        for text in map(spelt_out, bodies)
        for form in statements(field)
        for found in re.finditer(rf"(?<= ){form} ;", text)
        for item in found.groupdict().items()
    )


def _fields(program: Program) -> Iterator[Timer]:
    for side in program.used_sides().values():
        names = {place[0]: name.rpartition(".")[2] for name, place in side.fields.items()}
        for offset in side.members.get(KIND, ()):
            yield Timer(side.id, offset, names.get(8 * offset, ""))


def _owes(old: Version, new: Version, callback: str) -> bool:
    """By what it calls, itself or through other new functions."""
    sources = {n: f for unit in new.program.facts.values() for n, f in unit.functions.items()}
    added = (new.definitions.keys() - old.definitions.keys()) & sources.keys()
    called = [callback]
    for name in called:
        called += sorted(set(sources[name].calls) - set(called)) if name in added else ()
    return any(matches(name, new.program.profile.owing) for name in called[1:])


def find(old: Version, new: Version) -> list[Timer]:
    found = list(_fields(new.program))
    names = Counter(timer.name for timer in found)

    def set_up(timer: Timer) -> Timer:
        if not timer.name or names[timer.name] > 1:
            return timer
        said = _setups(new, timer.name) - _setups(old, timer.name)
        setup = dict(said.keys())
        added = new.program.functions.keys() - old.program.functions.keys()
        callbacks = [key for key in added if key.name == setup.get("callback")]
        if len(said) != len(setup) or setup.keys() != {"callback", "clock", "mode"}:
            return timer
        if len(callbacks) != 1 or _owes(old, new, setup["callback"]):
            return timer
        return replace(timer, callback=callbacks[0], clock=setup["clock"], mode=setup["mode"])

    return list(map(set_up, found))
