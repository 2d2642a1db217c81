# SPDX-License-Identifier: GPL-2.0
"""Cut compiled units into atoms."""

import re
from bisect import bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from plugsched import arch
from plugsched.base import elf, host, memo
from plugsched.base.errors import Error
from plugsched.kernel.profile import LINUX_6_12, Handling, Profile, matches
from plugsched.objects import facts, kasan
from plugsched.objects.atoms import DEBUG, Atom, Key, Kind, Object, Program, Ref, source_name
from plugsched.objects.facts import Facts

_UBSAN = ".data..Lubsan"  # each check has a numbered section, with no symbol
_STRUCTURE = (elf.SHT_NULL, elf.SHT_SYMTAB, elf.SHT_STRTAB, elf.SHT_RELA)


def _home(section: elf.Section) -> str:
    name, own, _ = section.name.partition(".plugsched.")
    name = name.rstrip("0123456789") if name.startswith(_UBSAN) else name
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


def _without_directory(ref: Ref) -> Ref:
    """GCC maps no prefix in the file names for UBSAN, so they would differ from stage to stage."""
    if isinstance(ref.target, Key) or ref.target.kind is not Kind.STRING:
        return ref
    return ref._replace(target=replace(ref.target, data=ref.target.data.rpartition(b"/")[2]))


class _Unit:
    def __init__(self, path: Path, program: Program) -> None:
        self.file, self.facts = elf.read(path), facts.load(path, program.profile.scope)
        self.name, self.program = program.profile.scope.unit_of(self.facts.main), program
        self.arch, self.profile = arch.of(self.file, path), program.profile
        self.relocations = self.file.relocations(lambda name: not name.startswith(DEBUG))
        self.local_names = _local_names(self.facts)
        self.pieces: dict[int, tuple[list[int], list[Atom]]] = {}  # by section: offsets, atoms
        self.keys: dict[Atom, Key] = {}
        self.by_section: dict[int, list[elf.Symbol]] = defaultdict(list)
        for symbol in self.file.symbols:
            if symbol.type in (elf.STT_FUNC, elf.STT_OBJECT):
                self.by_section[symbol.section].append(symbol)
        program.facts[self.name] = self.facts

    def _atom(self, kind: Kind, section: str, data: bytes, align: int = 1) -> Atom:
        return Atom(kind, self.name, section, data, align, arch=self.arch)

    def load(self) -> None:
        others = []
        for index, section in enumerate(self.file.sections):
            # A variable may be empty, as struct lock_class_key is without lockdep.
            is_used = section.data or self.by_section[index]
            is_content = is_used and section.type not in _STRUCTURE
            is_unread = section.name.startswith((*kasan.SECTIONS, DEBUG)) or matches(
                section.name, self.profile.unread
            )
            if is_content and not is_unread:
                group = self.profile.section(section.name)
                is_table = group and group.handling in (Handling.TABLE, Handling.PATCHED)
                if is_table and not section.flags & elf.SHF_EXEC and not self.by_section[index]:
                    self._cut_table(index, section)
                elif guarded := kasan.guarded_strings(self.file, self.relocations, index):
                    self._cut_guarded(index, section, guarded)
                elif cuts := self._cuts(index, section):
                    self._cut(index, section, *cuts)
                else:
                    others.append(index)
        for index, (offsets, atoms) in self.pieces.items():
            for relocation in sorted(self.relocations.get(index, [])):
                at = bisect_right(offsets, relocation.offset) - 1
                atoms[at].refs.append(self._ref(atoms[at], relocation, offsets[at]))
        for atom in (atom for _, atoms in self.pieces.values() for atom in atoms):
            if atom.kind is Kind.NOTE:
                self._attach(atom)
            elif atom.section.startswith(_UBSAN):
                atom.refs = list(map(_without_directory, atom.refs))
        for index in others:
            self._register(index, self.file.sections[index])
        single = {index: atoms[0] for index, (_, atoms) in self.pieces.items() if len(atoms) == 1}
        whole = {index: atom for index, atom in single.items() if atom.kind is not Kind.NOTE}
        self.program.objects.append(Object(self.file, whole))

    def _cuts(self, index: int, section: elf.Section) -> tuple[Kind, list[int]] | None:
        """What kind of atoms a section holds and where they start, if it holds any."""
        if section.flags & elf.SHF_STRINGS:
            starts = re.finditer(rb"[^\0]*\0", section.data)
            return Kind.STRING, [match.start() for match in starts]
        if section.flags & elf.SHF_MERGE:
            return Kind.DATA, list(range(0, len(section.data), section.entry_size))
        if section.name.startswith(self.arch.fragments):
            return Kind.CODE, sorted({0, *self._references_into(index)} - {len(section.data)})
        is_own = ".plugsched." in section.name or section.name.startswith(_UBSAN)
        if is_own or _home(section) in (".text", ".data", ".bss", ".rodata"):
            return Kind.CODE if section.flags & elf.SHF_EXEC else Kind.DATA, [0]
        return None

    def _references_into(self, target: int) -> Iterator[int]:
        ((entry_size, _),) = self.profile.tables[self.arch.alternatives]
        for index, relocations in self.relocations.items():
            section = self.file.sections[index]
            from_code = section.flags & elf.SHF_EXEC
            for relocation in (
                relocations if from_code or section.name == self.arch.alternatives else ()
            ):
                symbol = self.file.symbols[relocation.symbol]
                # An alternative's first relocation is the original, and starts no piece.
                is_original = not from_code and relocation.offset % entry_size == 0
                bias = self.arch.operand_bias if from_code else 0
                if symbol.section == target and not is_original:
                    yield symbol.value + relocation.addend + bias

    def _cut(self, index: int, section: elf.Section, kind: Kind, offsets: list[int]) -> None:
        ends = [*offsets[1:], len(section.data)]
        atoms = [
            self._atom(kind, _home(section), bytes(section.data[start:end]), section.align)
            for start, end in zip(offsets, ends, strict=True)
        ]
        self.pieces[index] = offsets, atoms
        if symbols := self.by_section[index]:
            # Others at the same address are aliases.
            if len({symbol.value for symbol in symbols}) > 1:
                names = ", ".join(sorted(symbol.name for symbol in symbols))
                raise Error(
                    f"{self.name}.o has {names} in one section, {section.name}, so they cannot be "
                    "told apart. Define them in C, or give each a section of its own."
                )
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
        table[key] = atom

    def _ref(self, source: Atom, relocation: elf.Relocation, base: int) -> Ref:
        symbol = self.file.symbols[relocation.symbol]
        offset, addend = relocation.offset - base, relocation.addend
        if symbol.section not in self.pieces or symbol.bind == elf.STB_WEAK:
            is_section = symbol.type == elf.STT_SECTION
            name = self.file.sections[symbol.section].name if is_section else symbol.name
            return Ref(offset, relocation.type, Key("", name), addend)

        # A relative operand counts from the end of the instruction.
        is_operand = source.is_code and self.arch.is_relative(relocation.type)
        bias = self.arch.operand_bias if is_operand else 0
        place = symbol.value + (addend + bias if symbol.type == elf.STT_SECTION else 0)
        offsets, atoms = self.pieces[symbol.section]
        at = max(bisect_right(offsets, place) - 1, 0)
        target, addend = atoms[at], symbol.value + addend - offsets[at]

        is_inside = target.is_code and (source.kind is Kind.NOTE or addend + bias != target.start)
        if target in self.keys and not is_inside:
            return Ref(offset, relocation.type, self.keys[target], addend - target.start)
        return Ref(offset, relocation.type, target, addend)

    def _register(self, index: int, section: elf.Section) -> None:
        """A section that holds no atoms can only be compared: by what it names, and its bytes."""
        registrar = self._atom(Kind.DATA, section.name, b"")
        for relocation in self.relocations.get(index, []):
            target = self._ref(registrar, relocation, 0).target
            if not target.name.startswith(kasan.SECTIONS):
                self.program.registrations[section.name, target.name] += 1
        if not self.relocations.get(index) or section.flags & elf.SHF_EXEC:
            self.program.registrations[section.name, f"#{host.digest(bytes(section.data))}"] += 1

    def _entry_size(self, section: elf.Section, relocations: int) -> int:
        size = len(section.data)
        # Each of objtool's notes and of the run-time constants points at one place.
        forms = self.profile.tables.get(section.name, [[size // max(relocations, 1), 1]])
        for entry_size, per_entry in forms:
            if size * per_entry == relocations * entry_size:
                return entry_size
        raise Error(
            f"{self.name}.o has {section.name} in a form that Linux {self.profile.series} does "
            "not: its entries cannot be told apart. Make them with the kernel's own macros."
        )

    def _cut_table(self, index: int, section: elf.Section) -> None:
        size = self._entry_size(section, len(self.relocations.get(index, [])))
        offsets = list(range(0, len(section.data), size))
        entries = (bytes(section.data[at : at + size]) for at in offsets)
        self.pieces[index] = offsets, [self._atom(Kind.NOTE, section.name, e) for e in entries]

    def _attach(self, note: Atom) -> None:
        """Give an entry of a table to the code that it describes."""
        is_alternative = note.section == self.arch.alternatives
        if is_alternative and not note.data[self.profile.replacement_length]:
            nothing = self._atom(Kind.CODE, self.arch.replacements, b"")
            note.refs[1] = note.refs[1]._replace(target=nothing, addend=0)
        if isinstance(code := note.refs[0].target, Atom):
            # The order of the tables in a file depends on which function uses each first.
            insort(code.notes, note, key=lambda entry: entry.section)
        else:
            self.program.registrations[note.section, code.name] += 1


def _cut_unit(path: Path, profile: Profile) -> Program:
    program = Program(profile=profile)
    _Unit(path, program).load()
    return program


def _join(program: Program, unit: Program) -> None:
    program.facts |= unit.facts
    program.objects += unit.objects
    program.registrations += unit.registrations
    for table, own in ((program.functions, unit.functions), (program.variables, unit.variables)):
        for key, atom in own.items():
            if key not in table or (atom.symbol and atom.symbol.bind != elf.STB_WEAK):
                table[key] = atom


def load(
    objects: list[Path], profile: Profile = LINUX_6_12, lasting: Container[Path] = ()
) -> Program:
    """Those among `lasting` are in the cache, and each of them is cut only once."""
    program = Program(profile=profile)
    for path in objects:
        cut = partial(_cut_unit, path, profile)
        unit = memo.kept(cut, "unit", memo.stamp(path), profile) if path in lasting else cut()
        _join(program, unit)
    return program
