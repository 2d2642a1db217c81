# SPDX-License-Identifier: GPL-2.0
"""Turn a module's references to unexported symbols into livepatch relocations.

The format is described in Linux's Documentation/livepatch/module-elf-format.rst. Other ELF
tools do not preserve it, so only signing may follow.
"""

from pathlib import Path

from plugsched.base import elf
from plugsched.base.errors import Error
from plugsched.kernel.vmlinux import Vmlinux

_SHN_LIVEPATCH = 0xFF20
_SHF_RELA_LIVEPATCH = 0x00100000


def convert(
    module: Path, vmlinux: Vmlinux, exported: set[str], imports: dict[str, elf.Symbol]
) -> bytes:
    """`imports` gives the vmlinux symbol for names that are not enough by themselves."""
    file = elf.read(module)
    symbols, sections = list(file.symbols), list(file.sections)
    for number, symbol in enumerate(symbols):
        if symbol.section != elf.SHN_UNDEF or not symbol.name or symbol.name in exported:
            continue
        target = imports.get(symbol.name) or vmlinux.only(symbol.name)
        if not target:
            raise Error(
                f"The runtime needs {symbol.name}, which {vmlinux.path} lacks or has twice. "
                "This kernel is not supported."
            )
        name = f".klp.sym.vmlinux.{target.name},{vmlinux.position(target)}"
        symbols[number] = symbol._replace(name=name, section=_SHN_LIVEPATCH)

    symtab = next(n for n, section in enumerate(sections) if section.type == elf.SHT_SYMTAB)
    strtab = sections[symtab].link
    sections[symtab], sections[strtab] = elf.symbol_sections(symbols, strtab)

    for number, section in enumerate(file.sections):
        if section.type != elf.SHT_RELA or not sections[section.info].flags & elf.SHF_ALLOC:
            continue
        relocations = elf.unpack_relocations(section)
        late = [r for r in relocations if symbols[r.symbol].section == _SHN_LIVEPATCH]
        usual = [r for r in relocations if symbols[r.symbol].section != _SHN_LIVEPATCH]
        if late:
            name = f".klp.rela.vmlinux.{sections[section.info].name}"
            flags = elf.SHF_ALLOC | _SHF_RELA_LIVEPATCH
            sections[number] = elf.relocation_section(section.name, usual, section.info, symtab)
            sections.append(elf.relocation_section(name, late, section.info, symtab, flags))
    return elf.write(sections, file.machine)
