# SPDX-License-Identifier: GPL-2.0
"""All that the builder knows about an instruction set. The stages use only `interface`."""

from pathlib import Path

from plugsched.arch.interface import Architecture
from plugsched.arch.x86 import X86
from plugsched.base import elf
from plugsched.base.errors import Error

X86_64 = X86()
_BY_MACHINE = {X86_64.machine: X86_64}


def of(file: elf.File, path: Path) -> Architecture:
    """The architecture that an object or a vmlinux is for. `path` is for the message."""
    if file.machine not in _BY_MACHINE:
        raise Error(f"{path} is not for x86-64, the only architecture supported.")
    return _BY_MACHINE[file.machine]
