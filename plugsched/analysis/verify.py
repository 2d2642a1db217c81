# SPDX-License-Identifier: GPL-2.0
"""Find the unedited build in vmlinux, and prove that it is the same code."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from plugsched.base import elf
from plugsched.base.errors import Error
from plugsched.kernel.vmlinux import Vmlinux
from plugsched.objects.atoms import Atom, Key, Kind, Program

_SHOWN = 5
_ADDRESSES = 1 << 64
_REMEDY = (
    "Use the exact source, headers and GCC version that this kernel was built with. If make was "
    "given more, such as KCFLAGS, give that to 'plugsched init' with --make-variable."
)
_LABEL_IS_NOP = 2  # a flag in a jump label's key, which tells objtool to make it one


@dataclass(frozen=True)
class _Findings:
    wrong: list[Atom]
    strings: dict[bytes, int]  # the address at which vmlinux's scheduler itself uses each


@dataclass(frozen=True)
class Kernel:
    """The unedited scheduler, and where each part of it lies in vmlinux."""

    vmlinux: Vmlinux
    program: Program
    places: dict[Atom, elf.Symbol]
    overridden: set[Key]  # weak defaults that vmlinux does not use

    @cached_property
    def findings(self) -> _Findings:
        return _examine(self)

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
        statics = vmlinux.locals_of(
            f"{Path(unit).name}.c", {symbol.name for symbol in own.values()}
        )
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


def _rewritten_by_objtool(atom: Atom) -> list[tuple[int, int]]:
    """The offset and size of each instruction that may be a NOP in vmlinux."""
    calls = [
        (ref.offset - atom.arch.call_operand, atom.arch.jump_size)
        for ref in atom.refs
        if ref.target.name.startswith(("__fentry__", "__sanitizer_cov", "__tsan_"))
    ]
    return atom.jump_labels() + calls


def _same_bytes(kernel: Kernel, atom: Atom, start: int, theirs: bytes, address: int) -> bool:
    """Whether the atom's bytes from `start` on, linked at `address`, would be `theirs`."""
    ours = bytearray(atom.data[start : start + len(theirs)])
    unknown = [(at - start, size) for at, size in _rewritten_by_objtool(atom)]
    for ref in atom.refs:
        at, size = ref.offset - start, atom.arch.width(ref.type)
        target = kernel.symbol(ref.target) if isinstance(ref.target, Key) else None
        if not target:
            unknown.append((at, size))
        elif 0 <= at < len(ours):
            origin = address + at if atom.arch.is_relative(ref.type) else 0
            value = (target.value + ref.addend - origin) % (1 << 8 * size)
            ours[at : at + size] = value.to_bytes(size, "little")
    for at, size in unknown:
        if at >= 0:
            ours[at : at + size] = theirs[at : at + size]
    return ours == theirs


def _same_instructions(kernel: Kernel, atom: Atom, code: bytes) -> dict[int, int] | None:
    """Compare code regardless of padding and of the length of jumps, and pair the offsets."""
    labels = (note.refs for note in atom.notes if note.section == "__jump_table")
    erased = {refs[0].addend - atom.start for refs in labels if refs[2].addend & _LABEL_IS_NOP}
    ours, theirs = (
        [i for i in atom.arch.instructions(data) if not i.is_padding and i.offset not in skipped]
        for data, skipped in ((atom.data[atom.start :], erased), (code, set[int]()))
    )
    if len(ours) != len(theirs):
        return None

    refs, bias = {ref.offset - atom.start: ref for ref in atom.refs}, atom.arch.operand_bias
    our_offsets, their_offsets = [i.offset for i in ours], [i.offset for i in theirs]
    for a, b in zip(ours, theirs, strict=True):
        ref, address = refs.get(a.end - bias), kernel.places[atom].value
        if a.operation != b.operation:
            return None
        if a.target is None or b.target is None or (ref and a.size == b.size):
            bytes_there = code[b.offset : b.end]
            is_same = _same_bytes(
                kernel, atom, atom.start + a.offset, bytes_there, address + b.offset
            )
        elif refs.keys().isdisjoint(range(a.offset, a.end)):
            is_same = bisect_left(our_offsets, a.target) == bisect_left(their_offsets, b.target)
        else:
            # A tail call to a neighbour, which is a short jump when both are in one section.
            target = kernel.symbol(ref.target) if ref and isinstance(ref.target, Key) else None
            landing = (address + b.target) % _ADDRESSES
            is_same = bool(ref and target and target.value + ref.addend + bias == landing)
        if not is_same:
            return None
    pairs = zip(ours, theirs, strict=True)
    return {a.offset: b.offset for a, b in pairs if (a.offset, a.size) != (b.offset, b.size)}


def shifts(kernel: Kernel, atom: Atom) -> dict[int, int] | None:
    """None unless vmlinux has this atom. Else the instructions that lie differently there.

    There are none as a rule. But GCC 14 aligns some loops to 32 or 64 bytes, so the padding in
    their function, and with it the length of its jumps, depends on where that function starts.
    """
    place = kernel.places.get(atom)
    if not place or not atom.symbol:
        return None
    content = kernel.vmlinux.content(place)
    is_same_size = place.size == atom.symbol.size
    if is_same_size and _same_bytes(kernel, atom, atom.start, content, place.value):
        return {}
    return _same_instructions(kernel, atom, content) if atom.is_code else None


def _verified_shifts(kernel: Kernel, atom: Atom) -> dict[int, int]:
    moved = shifts(kernel, atom)
    if moved is None:
        raise Error(f"{atom.name} does not match {kernel.vmlinux.path}. {_REMEDY}")
    return moved


def offset_in_vmlinux(kernel: Kernel, atom: Atom, offset: int) -> int:
    """Where vmlinux has the byte that is `offset` past the symbol of a verified atom."""
    return _shifted(atom, _verified_shifts(kernel, atom), offset)


def _shifted(atom: Atom, moved: dict[int, int], offset: int) -> int:
    if not moved:
        return offset
    start = next(
        i.offset for i in atom.arch.instructions(atom.data[atom.start :]) if offset < i.end
    )
    return offset + moved.get(start, start) - start


def unshifted(kernel: Kernel, atom: Atom) -> int:
    """How far into a verified function the offsets of `atom` hold for vmlinux too."""
    moved = _verified_shifts(kernel, atom)
    if not moved:
        return kernel.places[atom].size
    # What comes just before the first shift is a jump label or padding, and has its own size.
    code = atom.arch.instructions(atom.data[atom.start : atom.start + min(moved)])
    return max((i.end for i in code if not i.is_padding and not i.is_jump), default=0)


def _strings_of(kernel: Kernel, atom: Atom, moved: dict[int, int]) -> Iterator[tuple[bytes, int]]:
    """Each string that an atom refers to, and the address that vmlinux has in that place."""
    place = kernel.places[atom]
    content = kernel.vmlinux.content(place)
    for ref in atom.refs:
        if isinstance(ref.target, Atom) and ref.target.kind is Kind.STRING:
            at = _shifted(atom, moved, ref.offset - atom.start)
            value = int.from_bytes(
                content[at : at + atom.arch.width(ref.type)], "little", signed=True
            )
            origin = place.value + at if atom.arch.is_relative(ref.type) else 0
            yield ref.target.data, (value + origin - ref.addend) % _ADDRESSES


def _entities(kernel: Kernel) -> list[Atom]:
    return [
        atom
        for key, atom in (kernel.program.functions | kernel.program.variables).items()
        if key not in kernel.overridden and not atom.section.startswith((".discard", ".modinfo"))
    ]


def _examine(kernel: Kernel) -> _Findings:
    wrong: dict[Atom, None] = {}
    strings = {}
    for atom in _entities(kernel):
        for part in (part for part in atom.parts() if part.symbol):
            if (moved := shifts(kernel, part)) is None:
                wrong[atom] = None
                continue
            for text, address in _strings_of(kernel, part, moved):
                if kernel.vmlinux.constant_at(address, len(text)) == text:
                    strings[text] = address
                # A __FILE__ depends on where the kernel was built.
                elif not text.rstrip(b"\0").endswith((b".c", b".h")):
                    wrong[atom] = None
    return _Findings(list(wrong), strings)


def verify(kernel: Kernel) -> int:
    """Returns the number of functions that were compared."""
    program, entities, wrong = kernel.program, _entities(kernel), kernel.findings.wrong
    if wrong:
        shown = "".join(f"\n  {program.file(atom)}: {atom.name}" for atom in wrong[:_SHOWN])
        raise Error(
            f"The source, the configuration or the compiler does not match {kernel.vmlinux.path}. "
            f"Of {len(entities)} functions and variables, {len(wrong)} differ, such as:{shown}\n"
            f"{_REMEDY}"
        )
    if not (verified := sum(atom.is_code for atom in entities)):
        raise Error(
            f"No function was compiled from {program.profile.scope}, so nothing is proven. "
            "Give --source the kernel's whole source."
        )
    return verified
