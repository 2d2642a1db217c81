# SPDX-License-Identifier: GPL-2.0
"""Turn a module's references to unexported symbols into livepatch relocations.

The format is described in Linux's Documentation/livepatch/module-elf-format.rst. Other ELF
tools do not preserve it, so only signing may follow.
"""

from dataclasses import replace
from pathlib import Path

from plugsched.base import elf
from plugsched.base.errors import Error
from plugsched.kernel.vmlinux import Vmlinux

_SHN_LIVEPATCH = 0xFF20
_SHF_RELA_LIVEPATCH = 0x00100000
_LATE = elf.SHF_ALLOC | _SHF_RELA_LIVEPATCH
_LOOKUPS = ".plugsched.lookups"
# The loader follows no address in these, so a wrong one does no harm until the build ID is checked.
_PASSIVE = (".text", ".init.text", ".exit.text", ".altinstr_", ".data", ".rodata", ".plugsched.")
# That check itself uses these.
_CHECKERS = ("build_id_parse_buf", "__start_notes", "__stop_notes")
# Tables whose addresses the loader would follow, and the names by which runtime/late.c knows them.
_HIDDEN = {"__jump_table": "plugsched_late_labels", ".static_call_sites": "plugsched_late_calls"}


def _name(vmlinux: Vmlinux, target: elf.Symbol, is_scanned: bool) -> str:
    # Told which namesake to take, a scan stops there. Variables come last, so that would gain
    # nothing, and on another build of the kernel it would hide that the name is ambiguous.
    is_late = target.type == elf.STT_OBJECT and target.value >= vmlinux.globals["_text"].value
    position = vmlinux.position(target) or int(is_scanned and not is_late)
    return f".klp.sym.vmlinux.{target.name},{position}"


def _hide_tables(sections: list[elf.Section], symbols: list[elf.Symbol]) -> None:
    """Rename them, and define the symbols at their ends. One that is absent is empty."""
    numbers = {section.name: number for number, section in enumerate(sections)}
    for table, name in _HIDDEN.items():
        number, size = numbers[".text"], 0
        if table in numbers:
            number, own = numbers[table], sections[numbers[table]]
            sections[number] = replace(
                own, name=f".{name.replace('_', '.', 1)}", flags=own.flags | elf.SHF_WRITE
            )
            size = len(own.data)
        for place, symbol in enumerate(symbols):
            if symbol.name in (name, f"{name}_end"):
                symbols[place] = symbol._replace(section=number, value=size * (symbol.name != name))


def _split(sections: list[elf.Section], symbols: list[elf.Symbol], symtab: int) -> None:
    """Move the relocations against livepatch symbols to sections of their own."""
    for number, section in enumerate(list(sections)):
        if section.type != elf.SHT_RELA or not sections[section.info].flags & elf.SHF_ALLOC:
            continue
        relocations = elf.unpack_relocations(section)
        late = [r for r in relocations if symbols[r.symbol].section == _SHN_LIVEPATCH]
        usual = [r for r in relocations if symbols[r.symbol].section != _SHN_LIVEPATCH]
        if late:
            name = f".klp.rela.vmlinux.{sections[section.info].name}"
            sections[number] = elf.relocation_section(section.name, usual, section.info, symtab)
            sections.append(elf.relocation_section(name, late, section.info, symtab, _LATE))


def _look_up_once(
    sections: list[elf.Section],
    symbols: list[elf.Symbol],
    symtab: int,
    offsets: dict[int, int],
    pointer: int,
) -> None:
    """For a loader that scans all of kallsyms for each livepatch relocation.

    It stores what it finds in the symbol, and takes the sections in their order. So the first
    section looks each symbol up, and the others are ordinary ones. The symbols in `offsets` need
    no scan at all, since they are that far from the last symbol.
    """
    tables = [n for n, section in enumerate(sections) if section.type == elf.SHT_RELA]
    used = set()
    for number in tables:
        section = sections[number]
        known = offsets if sections[section.info].name.startswith(_PASSIVE) else {}
        relocations = [
            r._replace(symbol=len(symbols) - 1, addend=r.addend + known[r.symbol])
            if r.symbol in known
            else r
            for r in elf.unpack_relocations(section)
        ]
        used |= {r.symbol for r in relocations if symbols[r.symbol].section == _SHN_LIVEPATCH}
        sections[number] = elf.relocation_section(section.name, relocations, section.info, symtab)

    lookups = [elf.Relocation(8 * n, pointer, symbol, 0) for n, symbol in enumerate(sorted(used))]
    results = elf.Section(_LOOKUPS, elf.SHT_PROGBITS, elf.SHF_ALLOC, bytes(8 * len(lookups)), 8)
    sections += results, sections[tables[0]]
    name = f".klp.rela.vmlinux.{_LOOKUPS}"
    sections[tables[0]] = elf.relocation_section(name, lookups, len(sections) - 2, symtab, _LATE)


def convert(
    module: Path,
    vmlinux: Vmlinux,
    exported: set[str],
    imports: dict[str, elf.Symbol],
    is_scanned: bool = False,
) -> bytes:
    """`imports` gives the vmlinux symbol for names that are not enough by themselves."""
    file, text = elf.read(module), vmlinux.globals["_text"]
    symbols, sections, offsets = list(file.symbols), list(file.sections), {}
    if is_scanned:
        _hide_tables(sections, symbols)
    for number, symbol in enumerate(symbols):
        if symbol.section != elf.SHN_UNDEF or not symbol.name or symbol.name in exported:
            continue
        target = imports.get(symbol.name) or vmlinux.only(symbol.name)
        if not target:
            raise Error(
                f"The runtime needs {symbol.name}, which {vmlinux.path} lacks or has twice. "
                "This kernel is not supported."
            )
        name = _name(vmlinux, target, is_scanned)
        symbols[number] = symbol._replace(name=name, section=_SHN_LIVEPATCH)
        # Per-CPU variables lie below _text, and do not move with it.
        if symbol.name not in _CHECKERS and target.value >= text.value:
            offsets[number] = target.value - text.value
    if is_scanned:
        symbols.append(elf.Symbol(_name(vmlinux, text, True), _SHN_LIVEPATCH, bind=elf.STB_GLOBAL))

    symtab = next(n for n, section in enumerate(sections) if section.type == elf.SHT_SYMTAB)
    strtab = sections[symtab].link
    sections[symtab], sections[strtab] = elf.symbol_sections(symbols, strtab)
    if is_scanned:
        _look_up_once(sections, symbols, symtab, offsets, vmlinux.arch.pointer)
    else:
        _split(sections, symbols, symtab)
    return elf.write(sections, file.machine)
