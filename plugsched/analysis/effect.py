# SPDX-License-Identifier: GPL-2.0
"""Say what an accepted edit does and does not do, so that no part of it is a silent no-op."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from plugsched.analysis import additions, identity, sleep, values
from plugsched.analysis import differences as d
from plugsched.analysis.boundary import live
from plugsched.analysis.graph import select
from plugsched.analysis.plan import Effect, Plan
from plugsched.analysis.versions import Version
from plugsched.base.errors import NoEffect
from plugsched.edit import ctext
from plugsched.kernel.profile import Rule
from plugsched.objects.atoms import Key, Program, source_name

_SOURCES = (".c", ".h")
_OTHER_INPUTS = re.compile(r".*(/Makefile|/Kbuild|/Kconfig[\w.]*|\.S|\.rs)")
_NOT_COMPILED = "this kernel's configuration does not compile it"
_NO_CHANGE = "it changes no compiled code"

Mentions = Callable[[Set[str]], dict[str, set[str]]]  # the files of Linux that have each name


@dataclass(frozen=True)
class _Side:
    """One file, before or after the edit."""

    version: Version
    file: str

    @cached_property
    def is_compiled(self) -> bool:
        return any(self.file in unit.sources for unit in self.version.program.facts.values())

    @cached_property
    def text(self) -> list[str]:
        return self.version.source.text(self.file).split("\n")

    @cached_property
    def _active_regions(self) -> set[int]:
        units = self.version.program.facts.values()
        lines = {line for unit in units for line in unit.active_lines.get(self.file, ())}
        return {t.region for t in self.version.source.tokens(self.file) if t.line in lines}

    @cached_property
    def _functions(self) -> dict[int, str]:
        return {
            line: name
            for unit in self.version.program.facts.values()
            for name, place in unit.defined.items()
            if place.file == self.file
            for line in range(place.first_line, place.last_line + 1)
        }

    def guarded(self, directives: list[ctext.Token]) -> list[bool | None]:
        """Whether the lines after each conditional are compiled, or None if there are none."""
        filled = {t.region for t in self.version.source.tokens(self.file) if not t.is_conditional}
        regions = sorted({token.region for token in directives})
        return [region in self._active_regions if region in filled else None for region in regions]

    def subjects(self, tokens: list[ctext.Token]) -> set[tuple[str, str]]:
        """The ("macro", name), ("function", name) or ("other", "") that compiled tokens are in."""
        return {
            ("macro", token.macro)
            if token.macro
            else ("function", self._functions[token.line])
            if token.line in self._functions and not token.directive
            else ("other", "")
            for token in tokens
            if not token.is_conditional and token.region in self._active_regions
        }


def _compiled_into(program: Program, keys: set[Key]) -> set[str]:
    """The source functions that may have left a trace in these emitted ones."""
    emitted = {source_name(key.name) for key in program.functions}
    found = set()
    for function in (program.functions[key] for key in keys & program.functions.keys()):
        sources, queue = program.facts[function.unit].functions, program.made_from(function)
        seen = set(queue)
        for name in queue:
            # One that is folded to a constant leaves no statement behind.
            callees = set(sources[name].calls) - emitted - seen if name in sources else set()
            seen |= callees
            queue += callees
        found |= seen
    return found


class _Judge:
    def __init__(self, plan: Plan, old: Version, new: Version) -> None:
        self.old, self.new, boundary = old, new, plan.boundary
        roots = (boundary.entered.keys() | boundary.pinned.keys() | plan.starters) - boundary.boot
        self.alive = live(new.program, roots | {table.key for table in plan.tables})
        # What only a function that is left out would call is alive, but not in the module.
        self.effective = (plan.changed.keys() | (plan.added & plan.private)) & self.alive
        self.has_values, self.without = bool(plan.cells or plan.tables), plan.without
        self.handlers = {parameter.handler for parameter in plan.boot_parameters}
        self.in_headers: dict[str, str] = {}  # changed macros and functions, with their places
        self.lines: dict[str, set[tuple[str, bool]]] = defaultdict(set)  # see Effect
        self.working = _compiled_into(new.program, self.effective)
        self.working |= _compiled_into(old.program, self.effective | plan.removed)

    @cached_property
    def _used(self) -> set[str]:
        return _compiled_into(self.new.program, self.alive)

    @cached_property
    def _old_names(self) -> set[str]:
        units = self.old.program.facts.values()
        return {name for unit in units for name in (*unit.defined, *unit.macros)}

    def _idle(self, kind: str, name: str) -> str | None:
        """Why a change to this has no effect, if that is known."""
        if kind == "macro":
            units = (unit for v in (self.old, self.new) for unit in v.program.facts.values())
            is_used = any(name in unit.expanded for unit in units)
            return None if is_used else f"nothing uses {name}"
        if kind == "other" or name in self.working:
            return None
        if name in self.without:
            return f"{name}() is left out"
        if name in self.handlers:
            return f"only boot calls {name}()"
        if name in self._used:
            return f"{name}() compiles to the same code"
        return f"nothing calls {name}() in this kernel's configuration"

    def parts(self, file: str) -> Iterator[tuple[int, str | None]]:
        """Each change to a file, by line or with 0 for all of it, and why it has no effect."""
        before, after = _Side(self.old, file), _Side(self.new, file)
        if not file.endswith(_SOURCES):
            texts = (re.sub(r"#.*", "", v.source.text(file)).split() for v in (self.old, self.new))
            if _OTHER_INPUTS.fullmatch(file) and next(texts) != next(texts):
                is_read = file.endswith(("/Makefile", "/Kbuild"))
                self.lines[file] |= {
                    (text.strip(), is_read) for text in (*before.text, *after.text)
                }
                yield 0, None if is_read else "nothing reads it"
            return

        changes = ctext.changes(self.old.source.tokens(file), self.new.source.tokens(file))
        if changes and not before.is_compiled and not after.is_compiled:
            is_new = not self.old.source.text(file)
            yield (
                0,
                "nothing includes it, and the Makefile does not build it"
                if is_new
                else _NOT_COMPILED,
            )
            return
        for change in changes:
            subjects = before.subjects(change.old) | after.subjects(change.new)
            reasons = [self._idle(*subject) for subject in sorted(subjects)]
            line = (change.new or change.old)[0].line
            if file.endswith(".h") and not self.old.source.scope.is_home(file):
                named = (name for _, name in subjects if name in self._old_names)
                self.in_headers |= dict.fromkeys(named, f"{file}:{line}")
            if all(token.is_conditional for token in (*change.old, *change.new)):
                guarded = before.guarded(change.old), after.guarded(change.new)
                is_idle = guarded[0] == guarded[1] and None not in guarded[0]
                reason = _NO_CHANGE if is_idle else None
            else:
                reason = (reasons[0] if reasons else _NOT_COMPILED) if all(reasons) else None
            for side, tokens in ((before, change.old), (after, change.new)):
                self.lines[file] |= {(side.text[t.line - 1].strip(), not reason) for t in tokens}
            yield line, reason


def _describe(file: str, lines: list[int], reason: str) -> str:
    return f"{file}{':' if any(lines) else ''}{','.join(str(n) for n in lines if n)}: {reason}"


def _elsewhere(judge: _Judge, mentions: Mentions) -> Iterator[str]:
    """An edit to a header takes effect only in the units that are compiled."""
    compiled = {file for unit in judge.new.program.facts.values() for file in unit.sources}
    machine = judge.new.program.profile.machine
    for name, files in sorted(mentions(judge.in_headers.keys()).items()):
        ours = (f for f in files if not f.startswith("arch/") or f.startswith(f"arch/{machine}/"))
        if others := sorted(
            f for f in ours if f not in compiled and not judge.new.source.scope.holds(f)
        ):
            yield (
                f"{judge.in_headers[name]}: {name} keeps its old form outside the edit's files, "
                f"as in {others[0]}"
            )


def _unapplied(judge: _Judge, same: Sequence[str]) -> list[str]:
    """The parts of the edit that have no effect. It is an error if all are such."""
    old, new = judge.old.source, judge.new.source
    files = sorted(file for file in old.files() | new.files() if old.text(file) != new.text(file))
    parts = [(file, *part) for file in files for part in judge.parts(file)]
    parts += [(file, 0, _NO_CHANGE) for file in same]
    is_idle = not judge.effective and not judge.has_values
    is_void = is_idle or all(reason == _NOT_COMPILED for _, _, reason in parts)

    lines = defaultdict(list)
    for file, line, reason in parts:
        if reason or is_void:
            lines[file, reason or _NO_CHANGE].append(line)
    found = [_describe(file, numbers, reason) for (file, reason), numbers in lines.items()]
    if found and is_void:
        raise NoEffect(
            "No part of the edit would take effect on this kernel:\n  "
            + "\n  ".join(found)
            + "\nLeave the edit out, or build it for a kernel on which it changes the code."
        )
    return found


def _named(program: Program, keys: Iterator[Key]) -> list[str]:
    own = (key for key in keys if not identity.is_hidden(program, key))
    return sorted({source_name(program.variables[key].name) for key in own})


def assess(
    plan: Plan,
    old: Version,
    new: Version,
    mentions: Mentions = lambda names: {},
    same: Sequence[str] = (),
) -> Effect:
    """Raises NoEffect if there is an edit and none of it takes effect.

    `same` are further files that are edited, but compile to the same code.
    """
    judge, boundary, program = _Judge(plan, old, new), plan.boundary, new.program
    unapplied = [*_unapplied(judge, same), *_elsewhere(judge, mentions), *additions.unapplied(plan)]

    recurring = select(program, program.profile.recurring).keys()
    changed = (plan.changed.keys() & judge.effective) - recurring
    written = {cell.variable for cell in plan.cells if cell.old is not None}

    def affected(rule: Rule) -> set[Key]:
        found = select(program, rule).keys() - recurring
        return {key for key in found if key in changed or program.functions[key].uses() & written}

    builders, weighers = affected(program.profile.domains), affected(program.profile.weights)
    # The runtime itself waits for the hooks.
    running = judge.effective & live(program, plan.redirected)
    sleepers = sleep.sleepers(boundary.kernel, program, boundary.sleeping, recurring)
    added = (found.key for found in plan.differences if isinstance(found, d.VariableAdded))
    removed = (found.key for found in plan.differences if isinstance(found, d.VariableRemoved))
    copied = {
        key.name.removesuffix(values.COPY)
        for key in program.variables
        if key.name.endswith(values.COPY)
    }
    tables = {table.key for table in plan.tables}
    return Effect(
        unapplied,
        new_variables=_named(program, (key for key in added if key in plan.private - tables)),
        gone_variables=_named(old.program, (key for key in removed if key.name not in copied)),
        not_derived=sorted(key.name for key in changed - builders - weighers),
        sleepers=sorted(key.name for key in (running & sleepers.keys()) - plan.waited_in[1]),
        rebuilds_domains=bool(builders),
        reweighs_tasks=bool(weighers),
        lines=dict(judge.lines),
    )
