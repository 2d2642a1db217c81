# SPDX-License-Identifier: GPL-2.0
"""Decide where, if anywhere, a function of vmlinux can take a jump."""

from dataclasses import dataclass

from plugsched.analysis.verify import Kernel, unshifted
from plugsched.objects.atoms import Atom, is_clone


@dataclass(frozen=True)
class Entry:
    offset: int  # of the JMP, from the function's address
    labels: tuple[tuple[int, int], ...]  # offset and size of each jump label beneath it


def preamble(function: Atom) -> int:
    """The size of the landing pad and the ftrace site. Both stay in use, so the jump follows."""
    arch = function.arch
    size = (
        len(arch.landing_pad) if function.data.startswith(arch.landing_pad, function.start) else 0
    )
    at = function.start + size
    traced = at in function.noted("__mcount_loc") or any(
        ref.offset == at + arch.call_operand and ref.target.name == "__fentry__"
        for ref in function.refs
    )
    return size + (arch.jump_size if traced else 0)


def find(kernel: Kernel, function: Atom) -> Entry | str:
    """The entry, or the reason why there is none."""
    if is_clone(function.name):
        return "it is a compiler clone, with a calling convention of its own"

    arch, offset = function.arch, preamble(function)
    if offset + arch.jump_size > kernel.vmlinux.room(kernel.places[function]):
        return "it is too short for a JMP"

    if unshifted(kernel, function) < min(offset + arch.jump_size, kernel.places[function].size):
        return "it begins with a loop that vmlinux pads differently"

    def is_beneath(at: int, size: int) -> bool:
        return -size < at - function.start - offset < arch.jump_size

    # The kernel rewrites these at run time. The runtime can suspend a jump label, but no other.
    if any(is_beneath(at, arch.jump_size) for at in function.static_calls()):
        return "it begins with a static call, which the kernel rewrites"
    if any(is_beneath(at, 1) for at in function.noted(arch.rewritten_prefixes)):
        return "it begins with a LOCK prefix, which the kernel rewrites"

    labels = function.jump_labels()
    return Entry(offset, tuple((at - function.start, n) for at, n in labels if is_beneath(at, n)))
