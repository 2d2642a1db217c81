# SPDX-License-Identifier: GPL-2.0
"""The target's vmlinux: its symbols, its bytes and its build ID."""

import re
import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from plugsched import arch
from plugsched.base import elf
from plugsched.base.errors import Error


def _places(wanted: bytes, data: bytes) -> Iterator[int]:
    """Also those that overlap."""
    at = -1
    while (at := data.find(wanted, at + 1)) >= 0:
        yield at


class Vmlinux:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = elf.read(path)
        self._symbols = self._file.symbols
        self.arch = arch.of(self._file, path)
        self._stored: dict[bytes, set[bytes]] = {}
        self.globals: dict[str, elf.Symbol] = {}
        self._addresses: dict[str, list[int]] = defaultdict(list)
        self._files: list[tuple[str, dict[str, elf.Symbol]]] = [("", {})]
        for symbol in self._symbols:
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

    def __getstate__(self) -> dict[str, Any]:
        """Without the file's own bytes, and the call graph, which only the boundary needs."""
        large = ("_file", "_text", "_rodata", "_data", "callers")
        return {name: value for name, value in vars(self).items() if name not in large}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._file = elf.read(self.path, with_symbols=False)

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

    def was_built_from(self, source: str) -> bool:
        """The symbols name a file without its directory. Debug information has the whole path."""
        if all(name != Path(source).name for name, _ in self._files):
            return False
        tables = [table for table in map(self.section, (".debug_line_str", ".debug_str")) if table]
        if not tables or any(table.flags & elf.SHF_COMPRESSED for table in tables):
            return True  # the verification will tell
        path = re.compile(rb"[/\0]" + re.escape(source.encode()) + rb"\0")
        return any(path.search(table.data) for table in tables)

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
        """Newer kernels have the model of their per-CPU variables there, but use only copies."""

        def is_between(begin: str, end: str) -> bool:
            return self.globals[begin].value <= symbol.value < self.globals[end].value

        has_percpu = "__per_cpu_start" in self.globals
        is_percpu = has_percpu and is_between("__per_cpu_start", "__per_cpu_end")
        return is_between("__init_begin", "__init_end") and not is_percpu

    @cached_property
    def _code(self) -> list[elf.Symbol]:
        is_code = [section.flags & elf.SHF_EXEC for section in self._file.sections]
        symbols = (s for s in self._symbols if s.name and s.section < len(is_code))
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
        """The offset of these bytes from __start_rodata in the file. Boot may change them."""
        offset = self._rodata.find(data)
        return offset if offset >= 0 else None

    def constant_at(self, address: int, size: int) -> bytes:
        """Empty unless `address` is in .rodata."""
        offset = address - self.globals["__start_rodata"].value
        return self._rodata[offset : offset + size] if offset >= 0 else b""

    @cached_property
    def sealed(self) -> set[int]:
        """The functions whose landing pad boot removes, since nothing takes their address."""
        table = self.section(self.arch.sealed)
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
        """The place and the target of each long call or jump. Maybe too many."""
        return self.arch.branches(bytes(self._text.data), self._text.address)

    @cached_property
    def boot_targets(self) -> set[int]:
        """The addresses that __init code may call or jump to."""
        boot = self.section(".init.text")
        return (
            {to for _, to in self.arch.branches(bytes(boot.data), boot.address)} if boot else set()
        )

    @cached_property
    def callers(self) -> dict[int, set[elf.Symbol]]:
        """By the address of a function, those that call it or jump to it."""
        starts = [symbol.value for symbol in self._code]
        known, found = set(starts), defaultdict(set)
        for site, target in self.branches:
            if target in known:
                found[target].add(self._code[bisect_right(starts, site) - 1])
        return dict(found)

    def sleep_path(self) -> list[elf.Symbol]:
        """The functions that are marked __sched."""
        start, end = (self.globals[f"__sched_text_{edge}"].value for edge in ("start", "end"))
        return [s for s in self._code if start <= s.value < end and s.type == elf.STT_FUNC]

    def referrers(self, addresses: Iterable[int]) -> dict[int, set[int]]:
        """Where code may call, jump to or load each address."""
        found: dict[int, set[int]] = {address: set() for address in addresses}
        for site, target in self.branches:
            if target in found:
                found[target].add(site)
        for offset, address in self.arch.loads(bytes(self._text.data), found):
            found[address].add(self._text.address + offset)
        return found

    def is_stored(self, address: int) -> bool:
        """Whether a variable holds this address from the start."""
        pointer = address.to_bytes(8, "little")
        # One search serves all addresses that differ only in their two lowest bytes.
        if (high := pointer[2:]) not in self._stored:
            self._stored[high] = {
                data[at - 2 : at]
                for data in (self._rodata, self._data)
                for at in _places(high, data)
            }
        return pointer[:2] in self._stored[high]

    @cached_property
    def _data(self) -> bytes:
        sections = map(self.section, (".data", ".data..percpu"))
        return b"".join(section.data for section in sections if section)

    def function_at(self, address: int) -> elf.Symbol:
        return self._code[self._code_index(address) - 1]
