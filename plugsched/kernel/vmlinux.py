# SPDX-License-Identifier: GPL-2.0
"""The target's vmlinux: its symbols, its bytes and its build ID."""

import re
import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from plugsched.base import elf
from plugsched.base.errors import Error

_ADDRESS_MASK = (1 << 64) - 1


class Vmlinux:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = elf.read(path)
        self.globals: dict[str, elf.Symbol] = {}
        self._addresses: dict[str, list[int]] = defaultdict(list)
        self._files: list[tuple[str, dict[str, elf.Symbol]]] = [("", {})]
        for symbol in self._file.symbols:
            if symbol.type == elf.STT_FILE:
                self._files.append((symbol.name, {}))
            elif symbol.name and symbol.section != elf.SHN_UNDEF:
                scope = self._files[-1][1] if symbol.bind == elf.STB_LOCAL else self.globals
                scope[symbol.name] = symbol
                self._addresses[symbol.name].append(symbol.value)
        if "_text" not in self.globals:
            raise Error(
                f"{path} has no kernel symbols. Give --vmlinux the unstripped vmlinux, which "
                "distributions ship in the kernel's debug package."
            )

    def section(self, name: str) -> elf.Section | None:
        return next((section for section in self._file.sections if section.name == name), None)

    @cached_property
    def build_id(self) -> str:
        if found := self._file.build_id():
            return found
        raise Error(f"{self.path} has no build ID. Use the vmlinux as the kernel build left it.")

    def locals_of(self, file: str, expected: set[str]) -> dict[str, elf.Symbol]:
        """The local symbols of a source file. Linux has many a core.c: take the best match."""
        candidates = (symbols for name, symbols in self._files if name == file)
        return max(candidates, key=lambda symbols: len(expected & symbols.keys()), default={})

    def only(self, name: str) -> elf.Symbol | None:
        """The global symbol of this name, or else the only local one."""
        if name in self.globals or len(self._addresses.get(name, ())) != 1:
            return self.globals.get(name)
        return next(symbols[name] for _, symbols in self._files if name in symbols)

    def position(self, symbol: elf.Symbol) -> int:
        """How livepatch tells namesakes apart: 0 if unique, else the rank by address."""
        namesakes = sorted(self._addresses[symbol.name])
        return 0 if len(namesakes) == 1 else namesakes.index(symbol.value) + 1

    def content(self, symbol: elf.Symbol) -> bytes:
        section = self._file.sections[symbol.section]
        start = symbol.value - section.address
        return bytes(section.data[start : start + symbol.size])

    def is_freed_after_boot(self, symbol: elf.Symbol) -> bool:
        begin, end = (self.globals[name].value for name in ("__init_begin", "__init_end"))
        return begin <= symbol.value < end

    @cached_property
    def _code(self) -> list[elf.Symbol]:
        is_code = [section.flags & elf.SHF_EXEC for section in self._file.sections]
        symbols = (s for s in self._file.symbols if s.name and s.section < len(is_code))
        return sorted((s for s in symbols if is_code[s.section]), key=lambda s: (s.value, s.size))

    def _code_index(self, address: int) -> int:
        return bisect_right(self._code, address, key=lambda symbol: symbol.value)

    def room(self, function: elf.Symbol) -> int:
        """The bytes up to the next symbol, which include alignment."""
        return max(
            self._code[self._code_index(function.value)].value - function.value, function.size
        )

    @cached_property
    def _rodata(self) -> bytes:
        section = self.section(".rodata")
        assert section and section.address == self.globals["__start_rodata"].value
        return bytes(section.data)

    def find_constant(self, data: bytes) -> int | None:
        """The offset of these bytes from __start_rodata."""
        offset = self._rodata.find(data)
        return offset if offset >= 0 else None

    @cached_property
    def sealed(self) -> set[int]:
        """The functions whose ENDBR is removed at boot, because nothing takes their address."""
        table = self.section(".ibt_endbr_seal")
        offsets = enumerate(struct.iter_unpack("<i", table.data)) if table else ()
        base = table.address if table else 0
        return {base + 4 * index + offset for index, (offset,) in offsets}

    @cached_property
    def _text(self) -> elf.Section:
        """The code that outlives boot."""
        text = self.section(".text")
        assert text
        return text

    @cached_property
    def branches(self) -> list[tuple[int, int]]:
        """The place and the target of each long call or jump.

        The search is for bytes, not instructions, so it may find too much but never too little.
        """
        code, base = bytes(self._text.data), self._text.address
        operands = (match.end() for match in re.finditer(rb"[\xe8\xe9]|\x0f(?=[\x80-\x8f])", code))
        return [
            (
                base + at - 1,
                base + at + 4 + int.from_bytes(code[at : at + 4], "little", signed=True),
            )
            for at in (end + (code[end - 1] == 0x0F) for end in operands)
        ]

    def referrers(self, addresses: Iterable[int]) -> dict[int, set[int]]:
        """Where code may call, jump to or load each address."""
        found: dict[int, set[int]] = {address: set() for address in addresses}
        for site, target in self.branches:
            if target in found:
                found[target].add(site)
        text, code = self._text, bytes(self._text.data)
        for high in {(address >> 16) & 0xFFFF for address in found}:
            for match in re.finditer(re.escape(high.to_bytes(2, "little")), code):
                operand = code[match.start() - 2 : match.end()]
                target = int.from_bytes(operand, "little", signed=True) & _ADDRESS_MASK
                if target in found:
                    found[target].add(text.address + match.start())
        return found

    def is_stored(self, address: int) -> bool:
        """Whether a variable holds this address from the start."""
        pointer = address.to_bytes(8, "little")
        return pointer in self._rodata or pointer in self._data

    @cached_property
    def _data(self) -> bytes:
        sections = map(self.section, (".data", ".data..percpu"))
        return b"".join(section.data for section in sections if section)

    def function_at(self, address: int) -> elf.Symbol:
        return self._code[self._code_index(address) - 1]
