# SPDX-License-Identifier: GPL-2.0
"""The few x86-64 encodings that the stages look for."""

ENDBR = b"\xf3\x0f\x1e\xfa"
NOP5 = b"\x0f\x1f\x44\x00\x00"
INT3 = b"\xcc"
JMP_SIZE = 5  # also that of a CALL
SHORT_JMP = 0xEB


def jump_label_size(code: bytes, offset: int) -> int:
    """The size of a jump label as the compiler emits it: as a jump, or as a long NOP."""
    return 2 if code[offset] == SHORT_JMP else JMP_SIZE
