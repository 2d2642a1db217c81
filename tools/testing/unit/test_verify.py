# SPDX-License-Identifier: GPL-2.0
"""Verification forgives padding and the length of jumps, and nothing else."""

from types import SimpleNamespace

import pytest

from plugsched import elf, verify
from plugsched.atoms import Atom, Kind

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
