# SPDX-License-Identifier: GPL-2.0
"""Stage 2: find the unedited build in vmlinux, and prove that it is the same code."""

from collections import defaultdict
from dataclasses import dataclass

from . import elf, x86
from .atoms import Atom, Key, Program
from .errors import Error
from .vmlinux import Vmlinux

_SHOWN = 5


@dataclass(frozen=True)
class Kernel:
    """The unedited scheduler, and where each part of it lies in vmlinux."""

    vmlinux: Vmlinux
    program: Program
    places: dict[Atom, elf.Symbol]
    overridden: set[Key]  # weak defaults that vmlinux does not use

    def symbol(self, key: Key) -> elf.Symbol | None:
        """What `key` binds to in vmlinux."""
        if not key.unit:
            return self.vmlinux.globals.get(key.name)
        atom = self.program.functions.get(key) or self.program.variables.get(key)
        return self.places.get(atom) if atom else None


def locate(program: Program, vmlinux: Vmlinux) -> Kernel:
    entities = [*program.functions.values(), *program.variables.values()]
    named = {part: part.symbol for atom in entities for part in atom.parts() if part.symbol}
    places = {}
    for unit in program.facts:
        own = {atom: symbol for atom, symbol in named.items() if atom.unit == unit}
        statics = vmlinux.locals_of(f"{unit}.c", {symbol.name for symbol in own.values()})
        for atom, symbol in own.items():
            scope = statics if symbol.bind == elf.STB_LOCAL else vmlinux.globals
            if symbol.name in scope:
                places[atom] = scope[symbol.name]
    overridden = {
        key
        for key, atom in (program.functions | program.variables).items()
        if named[atom].bind == elf.STB_WEAK and atom in places and places[atom].bind != elf.STB_WEAK
    }
    return Kernel(vmlinux, program, places, overridden)


def pads(kernel: Kernel) -> dict[str, str]:
    """For each unit, assembly that starts its functions where they start in vmlinux's cache lines.

    GCC 14 aligns some loops to 32 or 64 bytes, so their function's bytes depend on its address.
    """
    assembly: dict[str, str] = defaultdict(str)
    for atom, place in kernel.places.items():
        pad = (place.value - atom.start) % max(atom.align, 1)
        if atom.is_code and pad and not _matches(kernel, atom):
            assembly[atom.unit] += (
                f'.pushsection {atom.origin},"ax",@progbits\n.skip {pad},0xcc\n.popsection\n'
            )
    return assembly


def _rewritten_by_objtool(atom: Atom) -> list[tuple[int, int]]:
    labels = [(at, x86.jump_label_size(atom.data, at)) for at in atom.noted("__jump_table")]
    # Calls to ftrace and to the sanitizers may have become NOPs.
    calls = [
        (ref.offset - 1, x86.JMP_SIZE)
        for ref in atom.refs
        if ref.target.name.startswith(("__fentry__", "__sanitizer_cov", "__tsan_"))
    ]
    return labels + calls


def _matches(kernel: Kernel, atom: Atom) -> bool:
    place = kernel.places.get(atom)
    if not place or not atom.symbol or place.size != atom.symbol.size:
        return False
    ours = bytearray(atom.data[: atom.start + place.size])
    theirs = bytes(ours[: atom.start]) + kernel.vmlinux.content(place)
    unknown = _rewritten_by_objtool(atom)
    for ref in atom.refs:
        size = elf.width(ref.type)
        target = kernel.symbol(ref.target) if isinstance(ref.target, Key) else None
        if not target:
            unknown.append((ref.offset, size))
            continue
        origin = place.value + ref.offset - atom.start if elf.is_relative(ref.type) else 0
        value = (target.value + ref.addend - origin) % (1 << 8 * size)
        ours[ref.offset : ref.offset + size] = value.to_bytes(size, "little")
    for offset, size in unknown:
        ours[offset : offset + size] = theirs[offset : offset + size]
    return ours == theirs


def verify(kernel: Kernel) -> int:
    """Returns the number of functions that were compared."""
    program = kernel.program
    entities = [
        atom
        for key, atom in (program.functions | program.variables).items()
        if key not in kernel.overridden and not atom.section.startswith((".discard", ".modinfo"))
    ]
    wrong = [
        atom
        for atom in entities
        if not all(_matches(kernel, part) for part in atom.parts() if part.symbol)
    ]
    if wrong:
        shown = "".join(f"\n  {program.file(atom)}: {atom.name}" for atom in wrong[:_SHOWN])
        raise Error(
            f"The source, the configuration or the compiler does not match {kernel.vmlinux.path}. "
            f"Of {len(entities)} functions and variables, {len(wrong)} differ, such as:{shown}\n"
            "Use the exact source, headers and GCC version that this kernel was built with."
        )
    return sum(atom.is_code for atom in entities)
