# SPDX-License-Identifier: GPL-2.0
"""Verification forgives padding and the length of jumps, and nothing else."""

from types import SimpleNamespace

import pytest

from plugsched.analysis import verify
from plugsched.base import elf
from plugsched.objects.atoms import Atom, Key, Kind, Ref

R_X86_64_PLT32 = 4

# xor %eax,%eax; 1: inc %eax; cmp %edi,%eax; jne 1b; ret
OURS = "31c0 ffc0 39f8 75fa c3"


def compare(theirs):
    code, content = bytes.fromhex(OURS), bytes.fromhex(theirs)
    atom = Atom(Kind.FUNCTION, "core", ".text", code, symbol=elf.Symbol("f", size=len(code)))
    vmlinux = SimpleNamespace(content=lambda place: content)
    kernel = verify.Kernel(vmlinux, None, {atom: elf.Symbol("f", size=len(content))}, set())
    shifts = verify.shifts(kernel, atom)
    return shifts if shifts is None else (shifts, verify.unshifted(kernel, atom))


@pytest.mark.parametrize(
    ("theirs", "expected"),
    [
        (OURS, ({}, 9)),
        ("31c0 0f1f00 ffc0 39f8 75fa c3", ({2: 5, 4: 7, 6: 9, 8: 11}, 2)),
        ("31c0 ffc0 39f8 0f85f6ffffff c3", ({6: 6, 8: 12}, 6)),
        ("31c0 90 ffc8 39f8 75fa c3", None),  # dec for inc
        ("31c0 90 ffc0 39f8 74fa c3", None),  # je for jne
        ("31c0 90 ffc0 39f8 75fc c3", None),  # another target
        ("31c0 ffc0 39f8 75fa ffc0 c3", None),  # one instruction more
    ],
)
def test_code_against_vmlinux(theirs, expected):
    assert compare(theirs) == expected


@pytest.mark.parametrize(
    ("theirs", "is_same"), [("31c0 ebec", True), ("31c0 ebed", False), ("31c0 74ec", False)]
)
def test_a_tail_call_to_a_neighbour_may_be_short(theirs, is_same):
    code, content, start = bytes.fromhex("31c0 e900000000"), bytes.fromhex(theirs), 2**64 - 4096
    atom = Atom(Kind.FUNCTION, "core", ".text", code, symbol=elf.Symbol("f", size=len(code)))
    atom.refs.append(Ref(3, R_X86_64_PLT32, Key("core", "neighbour"), -4))
    kernel = SimpleNamespace(
        vmlinux=SimpleNamespace(content=lambda place: content),
        places={atom: elf.Symbol("f", value=start, size=len(content))},
        symbol=lambda key: elf.Symbol(key.name, value=start - 16),
    )
    assert (verify.shifts(kernel, atom) is not None) == is_same
