# SPDX-License-Identifier: GPL-2.0
"""Cut compiled units into atoms: the smallest pieces that can be compared, kept or dropped.

Functions and variables are atoms with a key, which is the same in the edited and the unedited
build. Strings, switch tables, cold halves and alternative instructions are nameless atoms
that belong to whoever refers to them. An entry of a table such as __jump_table is a note on
the code that it describes.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from plugsched.arch.x86 import code as x86
from plugsched.base import elf
from plugsched.objects import facts, kasan
from plugsched.objects.facts import Facts, SourceFunction

# Relocations in each entry. The first of them points at the code.
_TABLES = {
    "__jump_table": 3,
    "__bug_table": 2,
    "__ex_table": 2,
    ".altinstructions": 2,
    "__mcount_loc": 1,
    ".smp_locks": 1,
}
_IGNORED = (".discard.addressable", "__patchable_function_entries", ".note", ".comment")
DEBUG = ".debug_"
_REPLACEMENT_LENGTH = 13  # offset in struct alt_instr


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

    def callees(self) -> set[Key]:
        """What it calls or jumps to. Taking an address is absolute in the kernel's code model."""
        refs = (ref for part in self.parts() if part.is_code for ref in part.refs)
        return {r.target for r in refs if isinstance(r.target, Key) and elf.is_relative(r.type)}

    def jump_labels(self) -> list[tuple[int, int]]:
        """The offset and size of each jump label."""
        return [(at, x86.jump_label_size(self.data, at)) for at in self.noted("__jump_table")]

    def static_calls(self) -> list[int]:
        """The offset of each instruction that the kernel rewrites as a static call."""
        return [ref.offset - 1 for ref in self.refs if ref.target.name.startswith("__SCT__")]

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
    """All units of one build of kernel/sched."""

    facts: dict[str, Facts] = field(default_factory=dict)
    objects: list[Object] = field(default_factory=list)
    functions: dict[Key, Atom] = field(default_factory=dict)
    variables: dict[Key, Atom] = field(default_factory=dict)
    # What assembler sections such as .initcall7.init name, as (section, name).
    registrations: Counter[tuple[str, str]] = field(default_factory=Counter)

    def source(self, function: Atom) -> SourceFunction | None:
        return self.facts[function.unit].functions.get(source_name(function.name))

    def file(self, atom: Atom) -> str:
        unit = self.facts[atom.unit]
        origin = self.source(atom) if atom.is_code else unit.variables.get(atom.name)
        return origin.file if origin else f"kernel/sched/{atom.unit}.c"

    def made_from(self, function: Atom) -> list[str]:
        """The source functions whose code is in `function`, its own first."""
        inlined = self.facts[function.unit].inlined.get(function.name, [])
        return [source_name(function.name), *inlined]


def source_name(symbol: str) -> str:
    """foo, for foo.isra.0 or foo.cold."""
    return symbol.split(".")[0]


def is_clone(symbol: str) -> bool:
    return "." in symbol


def _home(section: elf.Section) -> str:
    name, own, _ = section.name.partition(".plugsched.")
    default = re.match(r"\.(text|data|bss|rodata)(\.[^.]|$)", name)
    return f".{default.group(1)}" if default and not own else name


def _local_names(unit: Facts) -> dict[str, str]:
    """Name local statics by their function and place in it, not by GCC's running number."""
    seen: Counter[str] = Counter()
    names = {}
    for symbol, variable in sorted(unit.variables.items(), key=lambda item: item[1].order):
        name = re.sub(r"(__UNIQUE_ID_\w*?)\d+$", r"\1", source_name(symbol))
        if variable.scope or name != symbol:
            name = f"{variable.scope}:{name}"
            seen[name] += 1
            names[symbol] = f"{name}:{seen[name]}"
    return names


class _Unit:
    def __init__(self, path: Path, program: Program) -> None:
        self.name, self.program = path.stem, program
        self.file, self.facts = elf.read(path), facts.load(path)
        self.relocations = self.file.relocations(lambda name: not name.startswith(DEBUG))
        self.local_names = _local_names(self.facts)
        self.pieces: dict[int, tuple[list[int], list[Atom]]] = {}  # by section: offsets, atoms
        self.keys: dict[Atom, Key] = {}
        self.by_section: dict[int, list[elf.Symbol]] = defaultdict(list)
        for symbol in self.file.symbols:
            if symbol.type in (elf.STT_FUNC, elf.STT_OBJECT):
                self.by_section[symbol.section].append(symbol)
        program.facts[self.name] = self.facts

    def load(self) -> None:
        others = []
        for index, section in enumerate(self.file.sections):
            # A variable may be empty, as struct lock_class_key is without lockdep.
            is_used = section.data or self.by_section[index]
            is_content = section.type in (elf.SHT_PROGBITS, elf.SHT_NOBITS) and is_used
            if is_content and not section.name.startswith((*_IGNORED, *kasan.SECTIONS, DEBUG)):
                if guarded := kasan.guarded_strings(self.file, self.relocations, index):
                    self._cut_guarded(index, section, guarded)
                elif cuts := self._cuts(index, section):
                    self._cut(index, section, *cuts)
                else:
                    others.append(index)
        for index, (offsets, atoms) in self.pieces.items():
            for relocation in self.relocations.get(index, []):
                at = bisect_right(offsets, relocation.offset) - 1
                atoms[at].refs.append(self._ref(atoms[at], relocation, offsets[at]))
        for index in others:
            self._read_table(index, self.file.sections[index])
        whole = {index: atoms[0] for index, (_, atoms) in self.pieces.items() if len(atoms) == 1}
        self.program.objects.append(Object(self.file, whole))

    def _cuts(self, index: int, section: elf.Section) -> tuple[Kind, list[int]] | None:
        """What kind of atoms a section holds and where they start, or None for a table."""
        if section.flags & elf.SHF_STRINGS:
            starts = re.finditer(rb"[^\0]*\0", section.data)
            return Kind.STRING, [match.start() for match in starts]
        if section.flags & elf.SHF_MERGE:
            return Kind.DATA, list(range(0, len(section.data), section.entry_size))
        if section.name.startswith(".altinstr_"):
            return Kind.CODE, sorted({0, *self._references_into(index)} - {len(section.data)})
        if ".plugsched." in section.name or _home(section) in (".text", ".data", ".bss", ".rodata"):
            return Kind.CODE if section.flags & elf.SHF_EXEC else Kind.DATA, [0]
        return None

    def _references_into(self, target: int) -> Iterator[int]:
        for index, relocations in self.relocations.items():
            section = self.file.sections[index]
            from_code = section.flags & elf.SHF_EXEC
            for relocation in (
                relocations if from_code or section.name == ".altinstructions" else ()
            ):
                symbol = self.file.symbols[relocation.symbol]
                # An alternative's first relocation is the original, and starts no piece.
                is_original = not from_code and relocation.offset % (_REPLACEMENT_LENGTH + 1) == 0
                if symbol.section == target and not is_original:
                    yield symbol.value + relocation.addend + (4 if from_code else 0)

    def _cut(self, index: int, section: elf.Section, kind: Kind, offsets: list[int]) -> None:
        ends = [*offsets[1:], len(section.data)]
        atoms = [
            Atom(kind, self.name, _home(section), bytes(section.data[start:end]), section.align)
            for start, end in zip(offsets, ends, strict=True)
        ]
        self.pieces[index] = offsets, atoms
        if symbols := self.by_section[index]:
            # Others at the same address are aliases.
            own = [symbol for symbol in symbols if section.name.endswith(f".{symbol.name}")]
            self._name(atoms[0], (own or symbols)[0])

    def _cut_guarded(self, index: int, section: elf.Section, strings: list[kasan.String]) -> None:
        ends = {string.zone_end for string in strings} - {len(section.data)}
        texts = {string.offset: string.text for string in strings}
        self._cut(index, section, Kind.DATA, sorted({0, *texts, *ends}))
        for offset, atom in zip(*self.pieces[index], strict=True):
            if offset in texts:
                atom.kind, atom.data = Kind.STRING, texts[offset]

    def _name(self, atom: Atom, symbol: elf.Symbol) -> None:
        atom.symbol = symbol
        variable = self.facts.variables.get(symbol.name)
        if symbol.name.endswith(".cold"):
            return
        if variable and variable.generated and atom.section == ".rodata":
            is_name = source_name(symbol.name) == "__func__"
            atom.kind, atom.symbol = Kind.STRING if is_name else Kind.DATA, None
            return
        atom.kind = Kind.FUNCTION if atom.is_code else Kind.VARIABLE
        unit = self.name if symbol.bind == elf.STB_LOCAL else ""
        self.keys[atom] = key = Key(unit, self.local_names.get(symbol.name, symbol.name))
        table = self.program.functions if atom.is_code else self.program.variables
        if key not in table or symbol.bind != elf.STB_WEAK:
            table[key] = atom

    def _ref(self, source: Atom, relocation: elf.Relocation, base: int) -> Ref:
        symbol = self.file.symbols[relocation.symbol]
        offset, addend = relocation.offset - base, relocation.addend
        if symbol.section not in self.pieces or symbol.bind == elf.STB_WEAK:
            return Ref(offset, relocation.type, Key("", symbol.name), addend)

        # A relative operand counts from the end of the instruction.
        bias = 4 if source.is_code and elf.is_relative(relocation.type) else 0
        place = symbol.value + (addend + bias if symbol.type == elf.STT_SECTION else 0)
        offsets, atoms = self.pieces[symbol.section]
        at = max(bisect_right(offsets, place) - 1, 0)
        target, addend = atoms[at], symbol.value + addend - offsets[at]

        is_inside = target.is_code and (source.kind is Kind.NOTE or addend + bias != target.start)
        if target in self.keys and not is_inside:
            return Ref(offset, relocation.type, self.keys[target], addend - target.start)
        return Ref(offset, relocation.type, target, addend)

    def _read_table(self, index: int, section: elf.Section) -> None:
        relocations = sorted(self.relocations.get(index, []))
        per_entry = _TABLES.get(section.name, 1)
        if section.name == "__bug_table" and len(section.data) != 6 * len(relocations):
            per_entry = 1  # without CONFIG_DEBUG_BUGVERBOSE
        if section.name not in _TABLES and not section.name.startswith((".discard.", "runtime_")):
            registrar = Atom(Kind.DATA, self.name, section.name, b"")
            for relocation in relocations:
                target = self._ref(registrar, relocation, 0).target
                self.program.registrations[section.name, target.name] += 1
            return

        size = len(section.data) * per_entry // max(len(relocations), 1)
        for number in range(len(relocations) // per_entry):
            start = number * size
            note = Atom(
                Kind.NOTE, self.name, section.name, bytes(section.data[start : start + size])
            )
            own = relocations[number * per_entry : (number + 1) * per_entry]
            note.refs = [self._ref(note, relocation, start) for relocation in own]
            if section.name == ".altinstructions" and not note.data[_REPLACEMENT_LENGTH]:
                nothing = Atom(Kind.CODE, self.name, ".altinstr_replacement", b"")
                note.refs[1] = note.refs[1]._replace(target=nothing, addend=0)
            if isinstance(code := note.refs[0].target, Atom):
                code.notes.append(note)


def load(objects: list[Path]) -> Program:
    program = Program()
    for path in objects:
        _Unit(path, program).load()
    return program
