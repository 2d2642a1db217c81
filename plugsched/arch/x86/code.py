# SPDX-License-Identifier: GPL-2.0
"""The x86-64 encodings and relocation types that the stages look for."""

import re
from collections.abc import Iterable, Iterator

from iced_x86 import Decoder, Mnemonic, OpKind

from plugsched.arch.interface import Instruction, LinePairs
from plugsched.base.errors import Error

R_64, R_PC32, R_PLT32, R_32, R_32S, R_PC64 = 1, 2, 4, 10, 11, 24
ENDBR = b"\xf3\x0f\x1e\xfa"
NOP5 = b"\x0f\x1f\x44\x00\x00"
INT3 = b"\xcc"
JMP_SIZE = 5  # also that of a CALL
SHORT_JMP = 0xEB

_WIDTHS = {R_64: 8, R_PC64: 8, R_PC32: 4, R_PLT32: 4, R_32: 4, R_32S: 4}
_BRANCH = re.compile(rb"[\xe8\xe9]|\x0f(?=[\x80-\x8f])")


def width(relocation_type: int) -> int:
    if relocation_type not in _WIDTHS:
        raise Error(
            f"The code has a relocation of type {relocation_type}, which no module can have. "
            "Rework the assembly that makes it."
        )
    return _WIDTHS[relocation_type]


def is_relative(relocation_type: int) -> bool:
    return relocation_type in (R_PC32, R_PLT32, R_PC64)


def is_branch(code: bytes, offset: int, relocation_type: int) -> bool:
    """An operand that is relative to %rip follows a ModRM byte, which is never such an opcode."""
    return is_relative(relocation_type) and (
        code[offset - 1] in b"\xe8\xe9" or code[offset - 1] & 0xF0 == 0x80
    )


def jump_label_size(code: bytes, offset: int) -> int:
    """The size of a jump label as the compiler emits it: as a jump, or as a long NOP."""
    return 2 if code[offset] == SHORT_JMP else JMP_SIZE


def instructions(code: bytes, address: int = 0) -> Iterator[Instruction]:
    for i in Decoder(64, code, ip=address):
        target = i.near_branch_target if i.op0_kind == OpKind.NEAR_BRANCH64 else None
        kinds = i.mnemonic == Mnemonic.NOP, i.mnemonic == Mnemonic.JMP
        yield Instruction(i.ip, i.len, i.mnemonic, *kinds, target)


def same_code(old: bytes, new: bytes, lines: LinePairs) -> bool:
    """Equal, apart from a moved __LINE__ that a `mov $imm32, %reg` loads."""
    if old == new or len(old) != len(new):
        return old == new
    at = 0
    while at < len(old):
        is_mov = old[at] == new[at] and old[at] & 0xF8 == 0xB8
        if is_mov and (old[at + 1 : at + 5], new[at + 1 : at + 5]) in lines:
            at += 5
        elif old[at] == new[at]:
            at += 1
        else:
            return False
    return True


def branches(code: bytes, address: int) -> list[tuple[int, int]]:
    """The search is for bytes, not instructions, so it may find too much but never too little."""
    ends = (match.end() for match in _BRANCH.finditer(code))
    return [
        (
            address + at - 1,
            address + at + 4 + int.from_bytes(code[at : at + 4], "little", signed=True),
        )
        for at in (end + (code[end - 1] == 0x0F) for end in ends)
    ]


def loads(code: bytes, addresses: Iterable[int]) -> Iterator[tuple[int, int]]:
    """In the kernel's code model, an address is a 32-bit operand that extends its sign."""
    wanted = set(addresses)
    for high in {(address >> 16) & 0xFFFF for address in wanted}:
        for match in re.finditer(re.escape(high.to_bytes(2, "little")), code):
            operand = code[match.start() - 2 : match.end()]
            if (found := int.from_bytes(operand, "little", signed=True) % (1 << 64)) in wanted:
                yield match.start(), found
