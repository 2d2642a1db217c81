# SPDX-License-Identifier: GPL-2.0
"""Seeded rewrites of the real scheduler that do not change what it means."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

from plugsched.analysis.boundary import Boundary
from plugsched.objects.atoms import is_clone

from .edits import Source


@dataclass(frozen=True)
class Subject:
    """A static function or variable, which is written once in a .c file."""

    file: str
    name: str
    is_function: bool

    def find(self, source: Source) -> re.Match[str] | None:
        """Its definition, with what follows `static` as group 1."""
        rest = (
            r"\([^;{}]*\)\n\{\n(?:.*\n)*?\}\n"
            if self.is_function
            else r"(?: __\w+)?(?: = [^;{]*)?;"
        )
        pattern = rf"^static\s([\w \t*]*[\s*]{self.name}{rest})"
        found = list(re.finditer(pattern, (source.directory / self.file).read_text(), re.M))
        return found[0] if len(found) == 1 else None


def _without_inline(definition: re.Match[str]) -> str:
    return re.sub(r"\b(__always_|no)?inline\s", "", definition.group(1), count=1)


def _rename(source: Source, subject: Subject, definition: re.Match[str]) -> None:
    """Fields of that name and strings are left alone."""
    for path in source.directory.glob("*.[ch]"):
        pattern = rf'(?<![.">\w]){subject.name}\b(?!")'
        path.write_text(re.sub(pattern, f"{subject.name}_renamed", path.read_text()))


def _drop_static(source: Source, subject: Subject, definition: re.Match[str]) -> None:
    source.replace(subject.file, definition.group(), _without_inline(definition))


def _comment(source: Source, subject: Subject, definition: re.Match[str]) -> None:
    source.replace(
        subject.file, definition.group(), f"static /*\n * Why.\n */ {definition.group(1)}"
    )


def _toggle_inline(source: Source, subject: Subject, definition: re.Match[str]) -> None:
    plain = _without_inline(definition)
    is_marked = plain != definition.group(1)
    source.replace(
        subject.file, definition.group(), f"static {'' if is_marked else 'inline '}{plain}"
    )


def _add_noinline(source: Source, subject: Subject, definition: re.Match[str]) -> None:
    plain = _without_inline(definition)
    source.replace(subject.file, definition.group(), f"static noinline {plain}")


def _move_to_a_header(source: Source, subject: Subject, definition: re.Match[str]) -> None:
    source.append(f"moved_{subject.name}.h", definition.group())
    source.replace(subject.file, definition.group(), f'#include "moved_{subject.name}.h"\n')


def _move_to_the_end(source: Source, subject: Subject, definition: re.Match[str]) -> None:
    """A prototype stays behind."""
    source.replace(subject.file, definition.group(), definition.group().split("\n{")[0] + ";\n")
    source.append(subject.file, definition.group())


def _move_to_another_unit(source: Source, subject: Subject, definition: re.Match[str]) -> None:
    declaration = definition.group(1).split(" = ")[0].removesuffix(";")
    source.replace(subject.file, definition.group(), f"extern {declaration};")
    source.append("core.c" if subject.file != "core.c" else "fair.c", definition.group(1))


Way = Callable[[Source, Subject, re.Match[str]], None]
_FOR_BOTH: tuple[Way, ...] = (_rename, _drop_static, _comment, _move_to_a_header)
_FOR_FUNCTIONS = (*_FOR_BOTH, _toggle_inline, _add_noinline, _move_to_the_end)
_FOR_VARIABLES = (*_FOR_BOTH, _rename, _drop_static, _move_to_another_unit)


@dataclass(frozen=True)
class Rewrite:
    way: Way
    subject: Subject

    def apply(self, source: Source) -> None:
        definition = self.subject.find(source)
        assert definition, f"{self.subject} is not found"
        self.way(source, self.subject, definition)

    def __str__(self) -> str:
        return f"{self.way.__name__.strip('_')} {self.subject.name}"


def subjects(boundary: Boundary, source: Source) -> list[Subject]:
    """Those that are not inlined into what stays, and whose name means nothing else."""
    program = boundary.kernel.program
    stuck = {name for key in boundary.pinned for name in program.made_from(program.functions[key])}
    stuck |= {
        field
        for unit in program.facts.values()
        for r in unit.records.values()
        for field in r.fields
    }
    emitted = (atom for key, atom in program.functions.items() if not is_clone(key.name))
    functions = {(name, atom.unit) for atom in emitted for name in program.made_from(atom)}
    found = [
        Subject(Path(place.file).name, name, True)
        for name, unit in functions
        if (place := program.facts[unit].defined.get(name))
    ]
    found += [
        Subject(Path(program.file(atom)).name, atom.name, False)
        for key, atom in program.variables.items()
        if key.unit and ":" not in key.name and program.profile.scope.holds(program.file(atom))
    ]
    texts = {path.name: path.read_text() for path in source.directory.glob("*.[ch]")}

    def is_simple(subject: Subject) -> bool:
        is_private = [name for name, text in texts.items() if subject.name in text] == [
            subject.file
        ]
        forward = rf"^static[^;{{}}=]*\b{subject.name}\([^;{{}}]*\);"
        return (
            is_private
            and not re.search(forward, texts[subject.file], re.M)
            and bool(subject.find(source))
        )

    ordered = sorted(set(found), key=lambda subject: (subject.file, subject.name))
    return [s for s in ordered if s.file.endswith(".c") and s.name not in stuck and is_simple(s)]


def choose(candidates: list[Subject], seed: int, count: int) -> list[Rewrite]:
    """A third of them are of variables, since those hold the state."""
    rng = Random(seed)
    functions, variables = (
        [s for s in candidates if s.is_function == kind] for kind in (True, False)
    )
    return [
        *(Rewrite(rng.choice(_FOR_VARIABLES), s) for s in rng.sample(variables, count // 3)),
        *(
            Rewrite(rng.choice(_FOR_FUNCTIONS), s)
            for s in rng.sample(functions, count - count // 3)
        ),
    ]
