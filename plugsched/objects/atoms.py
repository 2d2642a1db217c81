# SPDX-License-Identifier: GPL-2.0
"""Atoms: the smallest pieces of compiled code that can be compared, kept or dropped.

Functions and variables are atoms with a key, which is the same in the edited and the unedited
build. Strings, switch tables, cold halves and alternative instructions are nameless atoms
that belong to whoever refers to them. An entry of a table such as __jump_table is a note on
the code that it describes.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from plugsched.arch import X86_64
from plugsched.arch.interface import Architecture
from plugsched.base import elf
from plugsched.kernel.profile import LINUX_6_12, Profile
from plugsched.objects.facts import Facts, Side, SourceFunction, Variable

DEBUG = ".debug_"


class Key(NamedTuple):
    unit: str  # "" for a global symbol
    name: str


class Kind(Enum):
    FUNCTION = auto()
    VARIABLE = auto()
    CODE = auto()  # nameless
    DATA = auto()  # nameless
    STRING = auto()
    NOTE = auto()


class Ref(NamedTuple):
    offset: int
    type: int
    target: "Key | Atom"
    addend: int  # from the symbol of a key, or from the start of an atom


@dataclass(eq=False)
class Atom:
    kind: Kind
    unit: str
    section: str  # where it goes in vmlinux
    data: bytes
    align: int = 1
    symbol: elf.Symbol | None = None  # its value is past any padding
    refs: list[Ref] = field(default_factory=list, repr=False)
    notes: list["Atom"] = field(default_factory=list, repr=False)
    arch: Architecture = field(default=X86_64, repr=False)

    @property
    def name(self) -> str:
        return self.symbol.name if self.symbol else ""

    @property
    def start(self) -> int:
        return self.symbol.value if self.symbol else 0

    @property
    def is_code(self) -> bool:
        return self.kind in (Kind.FUNCTION, Kind.CODE)

    def parts(self) -> list["Atom"]:
        """This atom and all that belongs to it, in a repeatable order."""
        found = {self: None}
        queue = [self]
        for atom in queue:
            for part in (*(ref.target for ref in atom.refs), *atom.notes):
                if isinstance(part, Atom) and part not in found:
                    found[part] = None
                    queue.append(part)
        return queue

    def uses(self) -> set[Key]:
        """The functions and variables that it refers to."""
        targets = (ref.target for part in self.parts() for ref in part.refs)
        return {target for target in targets if isinstance(target, Key)}

    def _named(self) -> Iterator[tuple[Key, bool]]:
        """Each reference to a function or a variable, and whether it is a call or a jump."""
        for part in self.parts():
            for offset, kind, target, _ in part.refs:
                if isinstance(target, Key):
                    yield target, part.is_code and self.arch.is_branch(part.data, offset, kind)

    def calls(self) -> list[Key]:
        """What it calls or jumps to, once for each place."""
        return [key for key, is_branch in self._named() if is_branch]

    def callees(self) -> set[Key]:
        return set(self.calls())

    def pointees(self) -> set[Key]:
        """What it reads, writes or takes the address of."""
        return {key for key, is_branch in self._named() if not is_branch}

    def jump_labels(self) -> list[tuple[int, int]]:
        """The offset and size of each jump label."""
        return [(at, self.arch.jump_label_size(self.data, at)) for at in self.noted("__jump_table")]

    def static_calls(self) -> list[int]:
        """The offset of each instruction that the kernel rewrites as a static call."""
        calls = (ref for ref in self.refs if ref.target.name.startswith("__SCT__"))
        return [ref.offset - self.arch.call_operand for ref in calls]

    def noted(self, table: str) -> list[int]:
        """The offsets in this atom that a table describes."""
        return [note.refs[0].addend for note in self.notes if note.section == table]


@dataclass(frozen=True)
class Object:
    """A unit's file, and the atom of each section that holds just one."""

    file: elf.File
    atoms: dict[int, Atom]


@dataclass
class Program:
    """All units of one build of the scheduler."""

    facts: dict[str, Facts] = field(default_factory=dict)
    objects: list[Object] = field(default_factory=list)
    functions: dict[Key, Atom] = field(default_factory=dict)
    variables: dict[Key, Atom] = field(default_factory=dict)
    # What assembler sections such as .initcall7.init name, as (section, name).
    registrations: Counter[tuple[str, str]] = field(default_factory=Counter)
    profile: Profile = LINUX_6_12

    def source(self, function: Atom) -> SourceFunction | None:
        return self.facts[function.unit].functions.get(source_name(function.name))

    def declaration(self, variable: Atom) -> Variable | None:
        """None for a variable that assembly defines."""
        return self.facts[variable.unit].variables.get(variable.name)

    def file(self, atom: Atom) -> str:
        origin = self.source(atom) if atom.is_code else self.declaration(atom)
        return origin.file if origin else self.profile.scope.source_of(atom.unit)

    def made_from(self, function: Atom) -> list[str]:
        """The source functions whose code is in `function`, its own first."""
        inlined = self.facts[function.unit].inlined.get(function.name, [])
        return [source_name(function.name), *inlined]

    def used_sides(self) -> dict[str, Side]:
        """The new fields of each struct, if the code uses any of them."""
        units = self.facts.values()
        used = {number for unit in units for number in unit.used_sides}
        return {n: side for unit in units for n, side in unit.sides.items() if side.id in used}


def source_name(symbol: str) -> str:
    """foo, for foo.isra.0 or foo.cold."""
    return symbol.split(".")[0]


def is_clone(symbol: str) -> bool:
    return "." in symbol
