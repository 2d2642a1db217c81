# SPDX-License-Identifier: GPL-2.0
"""Lay out the module's atoms as one object, and point all else at vmlinux."""

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from plugsched.analysis import entries, schedule, values
from plugsched.analysis.boundary import SCHEDULE
from plugsched.analysis.plan import HOLES, HOOKS, SERVICES, Plan
from plugsched.base import elf
from plugsched.base.errors import Error
from plugsched.emit import dwarf
from plugsched.kernel.profile import LINUX_6_12, Handling, Profile
from plugsched.objects.atoms import DEBUG, Atom, Key, Kind, Ref, source_name

PREFIX = "plug."  # kprobes refuse a name that both vmlinux and a module have
TEXT = "plugsched_text"

PERCPU = ".data..percpu"
_POINTERS = "plugsched_pointers"  # see runtime/target.h

# Where a new variable may be declared on Linux 6.12, and where that puts it in a module.
VARIABLE_SECTIONS = {
    name: group.to or name
    for group in LINUX_6_12.sections
    if group.handling is Handling.COPIED and group.to != ".text"
    for name in group.names
}
_READ_ONLY = (".rodata", "__ex_table", "__mcount_loc")
_TABLE_ALIGNMENT = 8


class Constant(NamedTuple):
    """An operand that boot would have set to the value of a variable."""

    operand: int  # from TEXT
    variable: elf.Symbol
    size: int


class HoleUse(NamedTuple):
    """An operand that is to be the offset of a struct's new fields, plus the addend."""

    operand: int  # from TEXT
    size: int
    side: int  # its id
    addend: int


@dataclass(frozen=True)
class Extracted:
    content: bytes
    text_size: int
    targets: dict[Key, int]  # where each JMP lands, from TEXT
    imports: dict[str, elf.Symbol]  # what each undefined symbol stands for in vmlinux
    constants: list[Constant] = field(default_factory=list)
    percpu_pointers: int = 0
    published: dict[Key, str] = field(default_factory=dict)  # the symbols that tables.py may name
    waits: list[tuple[int, int]] = field(default_factory=list)  # offset from TEXT, and size
    hole_uses: list[HoleUse] = field(default_factory=list)


@dataclass
class _Layout:
    data: dict[str, bytearray] = field(default_factory=lambda: defaultdict(bytearray))
    align: dict[str, int] = field(default_factory=lambda: defaultdict(lambda: _TABLE_ALIGNMENT))
    places: dict[Atom, tuple[str, int]] = field(default_factory=dict)

    def add(self, atom: Atom, section: str) -> None:
        data = self.data[section]
        data += (atom.arch.trap if atom.is_code else b"\0") * (-len(data) % max(atom.align, 1))
        self.align[section] = max(self.align[section], atom.align)
        self.places[atom] = section, len(data)
        data += atom.data


def _section_for(atom: Atom, profile: Profile) -> str:
    if atom.kind is Kind.STRING:
        return ".rodata"
    group = profile.section(atom.section)
    if not group or group.handling not in (Handling.COPIED, Handling.TABLE):
        raise Error(
            f"{atom.name or atom.unit} is in {atom.section}, which a module cannot hold. "
            "Write it as an ordinary C function or variable."
        )
    return group.to or atom.section


class _Object:
    def __init__(self, plan: Plan, reserved: Set[str]) -> None:
        self.plan, self.kernel, self.reserved = plan, plan.boundary.kernel, reserved
        self.arch, self.profile = self.kernel.vmlinux.arch, plan.program.profile
        self.atoms = plan.program.functions | plan.program.variables
        self.layout = _Layout()
        self.symbols: dict[str, tuple[Atom, int]] = {}  # with the binding
        self.imports: dict[str, elf.Symbol] = {}
        self.untraced: set[tuple[Atom, int]] = set()
        self.placeholders: list[Atom] = []  # the notes on run-time constants
        # In the module, __schedule() only records the switch. See runtime/schedule.S.
        self.diverted = {
            self.arch.stack_switch: "plugsched_record_switch",
            schedule.FINISH: "plugsched_skip_finish",
            **self.profile.reported_twice,
        }
        self.stand_ins = plan.stand_ins
        self.booting = {part for key in plan.undone for part in self.atoms[key].parts()}

    def _flags(self, section: str) -> int:
        if section == ".text" or section.startswith(self.arch.fragments):
            return elf.SHF_ALLOC | elf.SHF_EXEC
        if section.startswith((".discard.", DEBUG)):
            return 0
        is_read_only = section in (
            *_READ_ONLY,
            self.arch.alternatives,
            self.arch.rewritten_prefixes,
        )
        return elf.SHF_ALLOC | (0 if is_read_only else elf.SHF_WRITE)

    def _publish(self, name: str, kind: Kind, section: str, data: bytes, align: int) -> Atom:
        """Add an atom that the runtime knows by name."""
        symbol = elf.Symbol(name, bind=elf.STB_GLOBAL)
        atom = Atom(kind, "", section, data, align, symbol, arch=self.arch)
        self.layout.add(atom, section)
        self.symbols[name] = atom, elf.STB_GLOBAL
        return atom

    def publish_starters(self) -> dict[Key, str]:
        """Give a second, global name to what the runtime calls or changes."""
        features = (values.feature_key(self.plan.program, role) for role in ("bits", "keys"))
        keys = ((self.plan.starters - HOOKS) | set(filter(None, features))) & self.plan.private
        keys |= {table.key for table in self.plan.tables}
        names = {key: f"plugsched_own_{number}" for number, key in enumerate(sorted(keys))}
        self.symbols |= {name: (self.atoms[key], elf.STB_GLOBAL) for key, name in names.items()}
        return names

    def mark_text(self) -> None:
        """Add the byte at TEXT. The runtime takes its address, but never jumps there."""
        marker = self._publish(TEXT, Kind.CODE, ".text", self.arch.trap, 16)
        form = self.profile.no_landing_pad
        entry = b"".join(word.to_bytes(4, "little") for word in form["entry"])
        refs = [Ref(0, self.arch.word, marker, 0)]
        note = Atom(Kind.NOTE, "", form["section"], entry, refs=refs, arch=self.arch)
        self.layout.add(note, note.section)

    def list_percpu_pointers(self) -> int:
        """Add the table from which the runtime relocates per-CPU variables. Returns its length."""
        pointer = self.arch.pointer
        refs: list[Ref] = []
        size = self.arch.width(pointer)
        for atom in (a for a, (section, _) in self.layout.places.items() if section == PERCPU):
            for ref in atom.refs:
                if ref.type != pointer:
                    raise Error(
                        f"The initial value of {atom.name} has a part of an address. "
                        "Set it in plugsched_setup()."
                    )
                refs.append(Ref(len(refs) * size, pointer, atom, ref.offset))
                refs.append(ref._replace(offset=len(refs) * size))
        self._publish(_POINTERS, Kind.DATA, ".rodata", bytes(len(refs) * size), size).refs = refs
        return len(refs) // 2

    def constant(self, note: Atom) -> Constant:
        _, kind, name = note.section.split("_", 2)
        variable, code = self.kernel.vmlinux.only(name), note.refs[0].target
        assert isinstance(code, Atom), "a note belongs to the code that it points at"
        section, start = self.layout.places[code]
        if not variable or section != ".text" or self.kernel.vmlinux.is_freed_after_boot(variable):
            raise Error(
                f"{code.name or code.unit} has {name} as a run-time constant, which the module "
                "cannot be given there. Read the variable instead."
            )
        size = self.arch.width(self.arch.pointer) if kind == "ptr" else 1
        return Constant(start + note.refs[0].addend, variable, size)

    def hole_uses(self) -> Iterator[HoleUse]:
        for atom, (section, base) in self.layout.places.items():
            for offset, kind, target, addend in atom.refs:
                if not isinstance(target, Key) or target not in HOLES:
                    continue
                if section != ".text" or self.arch.is_relative(kind):
                    raise Error(
                        f"{atom.name or atom.unit} hands a new field to assembly that the kernel "
                        "rewrites. Copy the field to a local variable first."
                    )
                yield HoleUse(base + offset, self.arch.width(kind), HOLES[target], addend)

    def place(self, key: Key) -> None:
        atom = self.atoms[key]
        # A redirected function is traced in vmlinux, and entered past its own ftrace site.
        site = atom.start + entries.preamble(atom) - self.arch.jump_size
        has_site = key in self.plan.redirected and site >= atom.start
        skipped = [n for n in atom.notes if has_site and n.section == "__mcount_loc"]
        for part in atom.parts():
            if part in self.layout.places or part in skipped or self._shared(part) is not None:
                continue
            group = self.profile.section(part.section)
            if group and group.handling is Handling.PATCHED:
                self.placeholders.append(part)
            else:
                self.layout.add(part, _section_for(part, self.profile))
        if has_site:
            start = self.layout.places[atom][1] + site
            self.layout.data[".text"][start : start + self.arch.jump_size] = self.arch.no_call
            self.untraced.add((atom, site + self.arch.call_operand))

        prefix = "" if key in HOOKS else PREFIX
        while prefix + atom.name in self.symbols:
            prefix += f"{atom.unit.replace('/', '.')}."
        is_public = key in HOOKS or key == SCHEDULE
        for part in atom.parts():
            if part.symbol:
                bind = elf.STB_GLOBAL if is_public and part is atom else elf.STB_LOCAL
                self.symbols[prefix + part.name] = part, bind

    def _shared(self, atom: Atom) -> int | None:
        """The offset from __start_rodata of a string that vmlinux's scheduler has too.

        The module uses that copy, since a pointer to it may outlive the module. Equal bytes
        elsewhere in vmlinux will not do: they may be part of an address that boot relocates.
        """
        address = self.kernel.findings.strings.get(atom.data) if atom.kind is Kind.STRING else None
        return address and address - self.kernel.vmlinux.globals["__start_rodata"].value

    def _import(self, key: Key) -> str:
        symbol = self.kernel.symbol(key)
        assert symbol, "refusals.check() has found every symbol"
        # objtool knows some functions by name, so a symbol gets another only if it has to.
        position = self.kernel.vmlinux.position(symbol)
        is_renamed = key.unit or symbol.name in self.reserved
        name = f"vmlinux.{symbol.name}.{position}" if is_renamed else symbol.name
        self.imports[name] = symbol
        return name

    def resolve(self, source: Atom, ref: Ref) -> tuple[str, int]:
        """The name of the symbol or section that `ref` is to point at, and the addend."""
        target, addend = ref.target, ref.addend
        if isinstance(target, Key):
            if source is self.atoms[SCHEDULE] and source_name(target.name) in self.diverted:
                return self.diverted[source_name(target.name)], addend
            if target in SERVICES:
                return target.name, addend
            if source in self.booting and target.name in self.profile.undone:
                return self.profile.undone[target.name], addend
            if target.name in self.stand_ins:
                return self.stand_ins[target.name], addend
            if target not in self.plan.private:
                if target.name.startswith("__SCT__"):  # objtool looks for the static call's key
                    self._import(Key("", target.name.replace("__SCT__", "__SCK__")))
                return self._import(target), addend
            target = self.atoms[target]
            addend += target.start
        if (shared := self._shared(target)) is not None:
            return self._import(Key("", "__start_rodata")), shared + addend
        section, offset = self.layout.places[target]
        return section, offset + addend

    def write(self) -> bytes:
        resolved = defaultdict(list)
        for atom, (section, base) in self.layout.places.items():
            for ref in atom.refs if section != PERCPU else ():
                if (atom, ref.offset) not in self.untraced and ref.target not in HOLES:
                    resolved[section].append(
                        (base + ref.offset, ref.type, *self.resolve(atom, ref))
                    )

        debug = dwarf.merge(self.plan.program.objects, self.layout.places, self.arch)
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
        services = sorted(key.name for key in SERVICES - HOLES.keys())
        stand_ins = self.diverted | self.profile.undone | self.stand_ins
        runtime = (*stand_ins.values(), *services)
        symbols += [elf.Symbol(name, bind=elf.STB_GLOBAL) for name in (*self.imports, *runtime)]
        numbers = {symbol.name: number for number, symbol in enumerate(symbols)} | index

        sections = [elf.Section("")]
        for name, data in contents.items():
            kind = elf.SHT_NOBITS if name == ".bss" else elf.SHT_PROGBITS
            is_packed = name.startswith(
                (".discard.", self.arch.alternatives, self.arch.fragments, DEBUG)
            )
            align = 1 if is_packed else self.layout.align[name]
            sections.append(elf.Section(name, kind, self._flags(name), bytes(data), align))
        symtab = len(sections)
        sections += elf.symbol_sections(symbols, symtab + 1)
        for name, found in resolved.items():
            relocations = (elf.Relocation(at, kind, numbers[to], n) for at, kind, to, n in found)
            sections.append(
                elf.relocation_section(f".rela{name}", relocations, index[name], symtab)
            )
        stack = elf.Section(".note.GNU-stack", elf.SHT_PROGBITS, align=1)
        return elf.write([*sections, stack], self.arch.machine)


def extract(plan: Plan, reserved: Set[str] = frozenset()) -> Extracted:
    """modpost would not let the module use the symbols in `reserved` under their own names."""
    built = _Object(plan, reserved)
    built.mark_text()
    for key in sorted(plan.redirected | plan.private):
        built.place(key)
    pointers, published = built.list_percpu_pointers(), built.publish_starters()
    content = built.write()
    functions = {key: plan.program.functions[key] for key in plan.redirected}
    targets = {
        key: built.layout.places[atom][1] + atom.start + entries.preamble(atom)
        for key, atom in functions.items()
    }
    constants = [built.constant(note) for note in built.placeholders]
    text_size = len(built.layout.data[".text"])
    waiting = (part for key in sorted(plan.waited_in[1]) for part in built.atoms[key].parts())
    waits = [(built.layout.places[p][1], len(p.data)) for p in waiting if p.section == ".text"]
    tables = constants, pointers, published, waits, list(built.hole_uses())
    return Extracted(content, text_size, targets, built.imports, *tables)
