# SPDX-License-Identifier: GPL-2.0
"""Stage 2: find the unedited build in vmlinux, and prove that it is the same code."""

from bisect import bisect_left
from dataclasses import dataclass

from iced_x86 import Decoder, Mnemonic, OpKind

from plugsched.arch.x86 import code as x86
from plugsched.base import elf
from plugsched.base.errors import Error
from plugsched.kernel.vmlinux import Vmlinux
from plugsched.objects.atoms import Atom, Key, Program

_SHOWN = 5
_LABEL_IS_NOP = 2  # a flag in a jump label's key, which tells objtool to make it one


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


def _rewritten_by_objtool(atom: Atom) -> list[tuple[int, int]]:
    """The offset and size of each instruction that may be a NOP in vmlinux."""
    calls = [
        (ref.offset - 1, x86.JMP_SIZE)
        for ref in atom.refs
        if ref.target.name.startswith(("__fentry__", "__sanitizer_cov", "__tsan_"))
    ]
    return atom.jump_labels() + calls


def _same_bytes(kernel: Kernel, atom: Atom, start: int, theirs: bytes, address: int) -> bool:
    """Whether the atom's bytes from `start` on, linked at `address`, would be `theirs`."""
    ours = bytearray(atom.data[start : start + len(theirs)])
    unknown = [(at - start, size) for at, size in _rewritten_by_objtool(atom)]
    for ref in atom.refs:
        at, size = ref.offset - start, elf.width(ref.type)
        target = kernel.symbol(ref.target) if isinstance(ref.target, Key) else None
        if not target:
            unknown.append((at, size))
        elif 0 <= at < len(ours):
            origin = address + at if elf.is_relative(ref.type) else 0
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
        [i for i in Decoder(64, data) if i.mnemonic != Mnemonic.NOP and i.ip not in skipped]
        for data, skipped in ((atom.data[atom.start :], erased), (code, set[int]()))
    )
    if len(ours) != len(theirs):
        return None

    refs = {ref.offset - atom.start: ref for ref in atom.refs}
    our_offsets, their_offsets = [i.ip for i in ours], [i.ip for i in theirs]
    for a, b in zip(ours, theirs, strict=True):
        is_branch, ref = a.op0_kind == OpKind.NEAR_BRANCH64, refs.get(a.next_ip - 4)
        if is_branch and refs.keys().isdisjoint(range(a.ip, a.next_ip)):
            landing = bisect_left(our_offsets, a.near_branch_target)
            is_same = landing == bisect_left(their_offsets, b.near_branch_target)
            is_same &= a.mnemonic == b.mnemonic
        elif is_branch and ref and a.len != b.len:
            # A tail call to a neighbour, which is a short jump when both are in one section.
            target = kernel.symbol(ref.target) if isinstance(ref.target, Key) else None
            landing = (kernel.places[atom].value + b.near_branch_target) % (1 << 64)
            is_same = target is not None and target.value + ref.addend + 4 == landing
            is_same &= a.mnemonic == b.mnemonic
        else:
            address = kernel.places[atom].value + b.ip
            is_same = _same_bytes(kernel, atom, atom.start + a.ip, code[b.ip : b.next_ip], address)
        if not is_same:
            return None
    return {a.ip: b.ip for a, b in zip(ours, theirs, strict=True) if a.ip != b.ip or a.len != b.len}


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


def unshifted(kernel: Kernel, atom: Atom) -> int:
    """How far into a verified function the offsets of `atom` hold for vmlinux too."""
    size = kernel.places[atom].size
    moved = shifts(kernel, atom)
    if not moved:
        return size
    # What comes just before the first shift is a jump label or padding, and has its own size.
    code = Decoder(64, atom.data[atom.start : atom.start + min(moved)])
    kept = (i for i in code if i.mnemonic not in (Mnemonic.NOP, Mnemonic.JMP))
    return max((i.next_ip for i in kept), default=0)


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
        if any(shifts(kernel, part) is None for part in atom.parts() if part.symbol)
    ]
    if wrong:
        shown = "".join(f"\n  {program.file(atom)}: {atom.name}" for atom in wrong[:_SHOWN])
        raise Error(
            f"The source, the configuration or the compiler does not match {kernel.vmlinux.path}. "
            f"Of {len(entities)} functions and variables, {len(wrong)} differ, such as:{shown}\n"
            "Use the exact source, headers and GCC version that this kernel was built with."
        )
    return sum(atom.is_code for atom in entities)
