# SPDX-License-Identifier: GPL-2.0
"""Read and write the 64-bit ELF files that the stages exchange.

pyelftools reads the headers. Symbols and relocations are unpacked here, because vmlinux
has some 100,000 symbols and pyelftools takes ten seconds over them. It cannot write.
"""

import io
import mmap
import re
import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from plugsched.base.errors import Error, printable

SHT_NULL, SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_RELA, SHT_NOTE, SHT_NOBITS = 0, 1, 2, 3, 4, 7, 8
SHF_WRITE, SHF_ALLOC, SHF_EXEC, SHF_MERGE, SHF_STRINGS, SHF_INFO_LINK = 1, 2, 4, 0x10, 0x20, 0x40
SHF_COMPRESSED = 0x800
STB_LOCAL, STB_GLOBAL, STB_WEAK = 0, 1, 2
STT_NOTYPE, STT_OBJECT, STT_FUNC, STT_SECTION, STT_FILE = 0, 1, 2, 3, 4
SHN_UNDEF, SHN_LORESERVE = 0, 0xFF00
EM_X86_64 = 62

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATION = struct.Struct("<QIIq")
_BUILD_ID_NOTE = re.compile(rb"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0(.{20})", re.DOTALL)
# Bounds on what a few bytes of a hostile file can make us allocate.
_MAX_NAME, _MAX_SYMBOLS, _MAX_ZEROES = 512, 1 << 20, 1 << 30


class Symbol(NamedTuple):
    name: str
    section: int = SHN_UNDEF
    value: int = 0
    size: int = 0
    bind: int = STB_LOCAL
    type: int = STT_NOTYPE


class Relocation(NamedTuple):
    offset: int
    type: int
    symbol: int
    addend: int


@dataclass(frozen=True)
class Section:
    name: str
    type: int = SHT_NULL
    flags: int = 0
    data: bytes | memoryview = b""  # zeroes for SHT_NOBITS
    align: int = 0
    entry_size: int = 0
    link: int = 0
    info: int = 0
    address: int = 0


@dataclass(frozen=True)
class File:
    sections: list[Section]
    symbols: list[Symbol]
    size: int  # what follows is not part of it
    machine: int = EM_X86_64

    def build_id(self) -> str:
        ids = (find_build_id(bytes(s.data[:4096])) for s in self.sections if s.type == SHT_NOTE)
        return next(filter(None, ids), "")

    def relocations(self, wanted: Callable[[str], bool] = bool) -> dict[int, list[Relocation]]:
        """The relocations of each section that has some and a `wanted` name, by its index."""
        tables = (s for s in self.sections if s.type == SHT_RELA)
        return {s.info: unpack_relocations(s) for s in tables if wanted(self.sections[s.info].name)}


def unpack_relocations(section: Section) -> list[Relocation]:
    return [Relocation._make(fields) for fields in _RELOCATION.iter_unpack(section.data)]


def _unpack_symbols(sections: Sequence[Section]) -> list[Symbol]:
    table = next((section for section in sections if section.type == SHT_SYMTAB), None)
    if not table:
        return []
    if sections[table.link].type != SHT_STRTAB or len(table.data) > _MAX_SYMBOLS * _SYMBOL.size:
        raise ValueError("its symbol table is damaged")
    names = bytes(sections[table.link].data).decode("latin-1")

    def name(at: int) -> str:
        return names[at : names.index("\0", at, at + _MAX_NAME)]

    return [
        Symbol(name(at), index, value, size, info >> 4, info & 15)
        for at, info, _, index, value, size in _SYMBOL.iter_unpack(table.data)
    ]


def parse(
    path: Path,
    content: bytes | mmap.mmap,
    max_sections: int = SHN_LORESERVE,
    with_symbols: bool = True,
) -> File:
    """`path` is for messages."""
    # Importing it takes longer than all else that 'plugsched status' does.
    from elftools.elf.elffile import ELFFile
    from elftools.elf.enums import ENUM_SH_TYPE_AMD64

    try:
        parsed = ELFFile(io.BytesIO(content) if isinstance(content, bytes) else content)
        if parsed["e_machine"] != "EM_X86_64" or parsed.elfclass != 64:
            raise Error(f"{path} is not for x86-64, the only architecture supported.")
        if parsed.num_sections() > max_sections:
            raise ValueError(f"it has more than {max_sections} sections")
        found = list(parsed.iter_sections())
        sections = [_section(s, ENUM_SH_TYPE_AMD64, memoryview(content)) for s in found]
        ends = (s["sh_offset"] + s["sh_size"] for s in found if s["sh_type"] != "SHT_NOBITS")
        size = max(parsed["e_shoff"] + len(found) * _SECTION.size, *ends, 0)
        symbols = _unpack_symbols(sections) if with_symbols else []
        return File(sections, symbols, size, _HEADER.unpack_from(content)[2])
    except Error:
        raise
    except Exception as error:  # pyelftools raises nearly any kind on a damaged file
        cause = printable(str(error))[:80] or type(error).__name__
        raise Error(f"{path} is not a whole ELF file ({cause}). Fetch it again.") from None


def read(path: Path, with_symbols: bool = True) -> File:
    with path.open("rb") as stream:
        is_empty = not path.stat().st_size
        content = b"" if is_empty else mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        return parse(path, content, with_symbols=with_symbols)


def find_build_id(notes: bytes) -> str:
    """In hexadecimal, or empty."""
    match = _BUILD_ID_NOTE.search(notes)
    return match.group(1).hex() if match else ""


def _section(parsed: Any, types: dict[str, int], content: memoryview) -> Section:
    kind = types.get(parsed["sh_type"], parsed["sh_type"])
    start, size = parsed["sh_offset"], parsed["sh_size"]
    data = bytes(min(size, _MAX_ZEROES)) if kind == SHT_NOBITS else content[start : start + size]
    if len(data) != size:
        raise ValueError(f"section {parsed.name} is cut short")
    names = ("sh_addralign", "sh_entsize", "sh_link", "sh_info", "sh_addr")
    return Section(parsed.name, kind, parsed["sh_flags"], data, *(parsed[name] for name in names))


def _string_table(names: Iterable[str]) -> tuple[bytes, dict[str, int]]:
    table, offsets = bytearray(1), {"": 0}
    for name in names:
        if name not in offsets:
            offsets[name] = len(table)
            table += name.encode("latin-1") + b"\0"
    return bytes(table), offsets


def relocation_section(
    name: str, relocations: Iterable[Relocation], target: int, symtab: int, flags: int = 0
) -> Section:
    data = b"".join(_RELOCATION.pack(*relocation) for relocation in relocations)
    return Section(name, SHT_RELA, SHF_INFO_LINK | flags, data, 8, _RELOCATION.size, symtab, target)


def symbol_sections(symbols: Sequence[Symbol], strtab: int) -> tuple[Section, Section]:
    """.symtab, and the .strtab to put at index `strtab`. Local symbols must come first."""
    names, offsets = _string_table(symbol.name for symbol in symbols)
    data = b"".join(
        _SYMBOL.pack(offsets[s.name], s.bind << 4 | s.type, 0, s.section, s.value, s.size)
        for s in symbols
    )
    local = sum(symbol.bind == STB_LOCAL for symbol in symbols)
    return (
        Section(".symtab", SHT_SYMTAB, 0, data, 8, _SYMBOL.size, strtab, local),
        Section(".strtab", SHT_STRTAB, 0, names, 1),
    )


def write(sections: Sequence[Section], machine: int = EM_X86_64) -> bytes:
    """A relocatable file of these sections, in this order. The first is the null section."""
    sections = list(sections)
    if all(section.name != ".shstrtab" for section in sections):
        sections.append(Section(".shstrtab", SHT_STRTAB, align=1))
    names, offsets = _string_table(section.name for section in sections)
    names_index = [section.name for section in sections].index(".shstrtab")
    sections[names_index] = replace(sections[names_index], data=names)

    body, headers = bytearray(_HEADER.size), bytearray(_SECTION.size)
    for s in sections[1:]:
        body += bytes(-len(body) % max(s.align, 1))
        headers += _SECTION.pack(
            offsets[s.name],
            s.type,
            s.flags,
            s.address,
            len(body),
            len(s.data),
            s.link,
            s.info,
            s.align,
            s.entry_size,
        )
        if s.type != SHT_NOBITS:
            body += s.data
    body += bytes(-len(body) % 8)
    relocatable = 1
    _HEADER.pack_into(
        body,
        0,
        b"\x7fELF\2\1\1",
        relocatable,
        machine,
        1,
        0,
        0,
        len(body),
        0,
        _HEADER.size,
        0,
        0,
        _SECTION.size,
        len(sections),
        names_index,
    )
    return bytes(body + headers)
