# SPDX-License-Identifier: GPL-2.0
"""One build of the scheduler together with its source."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from plugsched.edit.ctext import Tree
from plugsched.objects.atoms import Program
from plugsched.objects.facts import Definition


@dataclass(frozen=True)
class Version:
    program: Program
    source: Tree

    @cached_property
    def definitions(self) -> dict[str, Definition]:
        """Each function of the scope. Of two static ones with one name, this has only one."""
        return {n: d for unit in self.program.facts.values() for n, d in unit.defined.items()}

    def body(self, function: str) -> tuple[str, ...]:
        """Its tokens from the opening brace on. There are none if it is not in the scope."""
        found = self.definitions.get(function)
        words = self.source.words(found.file, found.first_line, found.last_line) if found else ()
        return words[words.index("{") :] if "{" in words else words

    @cached_property
    def mentions(self) -> dict[tuple[str, str], set[str]]:
        """By a unit and the name of a static variable, the functions that use such a one."""
        found = defaultdict(set)
        for unit, facts in self.program.facts.items():
            for function, source in facts.functions.items():
                for name in source.variables:
                    found[unit, name].add(function)
        return dict(found)
