# SPDX-License-Identifier: GPL-2.0
"""Stage 4: lay out the module's atoms as one object, and point all else at vmlinux."""

from collections import defaultdict
from dataclasses import dataclass, field

from plugsched.analysis import entries
from plugsched.analysis.boundary import SCHEDULE
from plugsched.analysis.plan import HOOKS, SERVICES, Plan
from plugsched.analysis.sections import VARIABLE_SECTIONS
from plugsched.arch.x86 import code as x86
from plugsched.base import elf
from plugsched.emit import dwarf, schedule
from plugsched.objects.atoms import DEBUG, Atom, Key, Kind, Ref, source_name

PREFIX = "plug."  # kprobes refuse a name that both vmlinux and a module have
TEXT = "plugsched_text"

_READ_ONLY = (".rodata", ".altinstructions", ".smp_locks", "__ex_table", "__mcount_loc")
_TABLE_ALIGNMENT = 8

# In the module, __schedule() only records the switch. See runtime/schedule.S.
_DIVERTED = {schedule.SWITCH: "plugsched_record_switch", schedule.FINISH: "plugsched_skip_finish"}


@dataclass(frozen=True)
class Extracted:
    content: bytes
    text_size: int
    targets: dict[Key, int]  # where each JMP lands, from TEXT
    imports: dict[str, elf.Symbol]  # what each undefined symbol stands for in vmlinux


@dataclass
class _Layout:
    data: dict[str, bytearray] = field(default_factory=lambda: defaultdict(bytearray))
    align: dict[str, int] = field(default_factory=lambda: defaultdict(lambda: _TABLE_ALIGNMENT))
    places: dict[Atom, tuple[str, int]] = field(default_factory=dict)

    def add(self, atom: Atom, section: str) -> None:
        data = self.data[section]
        data += (x86.INT3 if atom.is_code else b"\0") * (-len(data) % max(atom.align, 1))
        self.align[section] = max(self.align[section], atom.align)
        self.places[atom] = section, len(data)
        data += atom.data


def _section_for(atom: Atom) -> str:
    if atom.kind is Kind.NOTE or atom.section.startswith(".altinstr_"):
        return atom.section
    return ".text" if atom.is_code else VARIABLE_SECTIONS.get(atom.section, ".rodata")


def _flags(section: str) -> int:
    if section == ".text" or section.startswith(".altinstr_"):
        return elf.SHF_ALLOC | elf.SHF_EXEC
    if section.startswith((".discard.", DEBUG)):
        return 0
    return elf.SHF_ALLOC | (0 if section in _READ_ONLY else elf.SHF_WRITE)


def _text_marker() -> Atom:
    """The byte at TEXT. The runtime takes its address, but never jumps there."""
    marker = Atom(Kind.CODE, "", ".text", x86.INT3, 16, elf.Symbol(TEXT, bind=elf.STB_GLOBAL))
    marker.notes.append(Atom(Kind.NOTE, "", ".discard.noendbr", bytes(4)))
    marker.notes[0].refs.append(Ref(0, elf.R_32, marker, 0))
    return marker


class _Object:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.kernel = plan, plan.boundary.kernel
        self.atoms = plan.program.functions | plan.program.variables
        self.layout = _Layout()
        self.symbols: dict[str, tuple[Atom, int]] = {}  # with the binding
        self.imports: dict[str, elf.Symbol] = {}
        self.strings: dict[Atom, int | None] = {}  # where vmlinux has each
        self.untraced: set[tuple[Atom, int]] = set()

    def place(self, key: Key) -> None:
        atom = self.atoms[key]
        # A redirected function is traced in vmlinux, and entered past its own ftrace site.
        site = atom.start + entries.preamble(atom) - x86.JMP_SIZE
        has_site = key in self.plan.redirected and site >= atom.start
        skipped = [n for n in atom.notes if has_site and n.section == "__mcount_loc"]
        for part in atom.parts():
            if part not in self.layout.places and part not in skipped and not self._is_shared(part):
                self.layout.add(part, _section_for(part))
        if has_site:
            start = self.layout.places[atom][1] + site
            self.layout.data[".text"][start : start + x86.JMP_SIZE] = x86.NOP5
            self.untraced.add((atom, site + 1))

        prefix = "" if key in HOOKS else PREFIX
        if prefix + atom.name in self.symbols:
            prefix += f"{atom.unit}."
        is_public = key in HOOKS or key == SCHEDULE
        for part in atom.parts():
            if part.symbol:
                bind = elf.STB_GLOBAL if is_public and part is atom else elf.STB_LOCAL
                self.symbols[prefix + part.name] = part, bind

    def _is_shared(self, atom: Atom) -> bool:
        """Use vmlinux's copy of a string, since a pointer to it may outlive the module."""
        if atom.kind is Kind.STRING and atom not in self.strings:
            self.strings[atom] = self.kernel.vmlinux.find_constant(atom.data)
        return self.strings.get(atom) is not None

    def _import(self, key: Key) -> str:
        symbol = self.kernel.symbol(key)
        assert symbol, "refusals.check() has found every symbol"
        # objtool knows some functions by name, so only local symbols get another.
        position = self.kernel.vmlinux.position(symbol)
        name = f"vmlinux.{symbol.name}.{position}" if key.unit else symbol.name
        self.imports[name] = symbol
        return name

    def resolve(self, source: Atom, ref: Ref) -> tuple[str, int]:
        """The name of the symbol or section that `ref` is to point at, and the addend."""
        target, addend = ref.target, ref.addend
        if isinstance(target, Key):
            if source is self.atoms[SCHEDULE] and source_name(target.name) in _DIVERTED:
                return _DIVERTED[source_name(target.name)], addend
            if target in SERVICES:
                return target.name, addend
            if target not in self.plan.private:
                if target.name.startswith("__SCT__"):  # objtool looks for the static call's key
                    self._import(Key("", target.name.replace("__SCT__", "__SCK__")))
                return self._import(target), addend
            target = self.atoms[target]
            addend += target.start
        if (shared := self.strings.get(target)) is not None:
            return self._import(Key("", "__start_rodata")), shared + addend
        section, offset = self.layout.places[target]
        return section, offset + addend

    def write(self) -> bytes:
        resolved = defaultdict(list)
        for atom, (section, base) in self.layout.places.items():
            for ref in atom.refs:
                if (atom, ref.offset) not in self.untraced:
                    resolved[section].append(
                        (base + ref.offset, ref.type, *self.resolve(atom, ref))
                    )

        debug = dwarf.merge(self.plan.program.objects, self.layout.places)
        resolved.update(debug.refs)
        contents = self.layout.data | debug.data

        index = {name: number for number, name in enumerate(contents, start=1)}
        symbols = [
            elf.Symbol(""),
            *(elf.Symbol("", n, type=elf.STT_SECTION) for n in index.values()),
        ]
        for name, (atom, bind) in sorted(self.symbols.items(), key=lambda item: item[1][1]):
            assert atom.symbol
            section, base = self.layout.places[atom]
            own = atom.symbol._replace(name=name, section=index[section], bind=bind)
            symbols.append(own._replace(value=base + atom.start))
        runtime = (*_DIVERTED.values(), *sorted(key.name for key in SERVICES))
        symbols += [elf.Symbol(name, bind=elf.STB_GLOBAL) for name in (*self.imports, *runtime)]
        numbers = {symbol.name: number for number, symbol in enumerate(symbols)} | index

        sections = [elf.Section("")]
        for name, data in contents.items():
            kind = elf.SHT_NOBITS if name == ".bss" else elf.SHT_PROGBITS
            is_packed = name.startswith((".discard.", ".altinstr", DEBUG))
            align = 1 if is_packed else self.layout.align[name]
            sections.append(elf.Section(name, kind, _flags(name), bytes(data), align))
        symtab = len(sections)
        sections += elf.symbol_sections(symbols, symtab + 1)
        for name, found in resolved.items():
            relocations = (elf.Relocation(at, kind, numbers[to], n) for at, kind, to, n in found)
            sections.append(
                elf.relocation_section(f".rela{name}", relocations, index[name], symtab)
            )
        return elf.write([*sections, elf.Section(".note.GNU-stack", elf.SHT_PROGBITS, align=1)])


def extract(plan: Plan) -> Extracted:
    built = _Object(plan)
    marker = _text_marker()
    for part in marker.parts():
        built.layout.add(part, part.section)
    built.symbols[TEXT] = marker, elf.STB_GLOBAL

    for key in sorted(plan.redirected | plan.private):
        built.place(key)
    content = built.write()
    functions = {key: plan.program.functions[key] for key in plan.redirected}
    targets = {
        key: built.layout.places[atom][1] + atom.start + entries.preamble(atom)
        for key, atom in functions.items()
    }
    return Extracted(content, len(built.layout.data[".text"]), targets, built.imports)
