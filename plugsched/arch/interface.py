# SPDX-License-Identifier: GPL-2.0
"""What the stages ask of an architecture."""

from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

LinePairs = set[tuple[bytes, bytes]]  # a line number as an operand, before and after an edit


class Instruction(NamedTuple):
    offset: int
    size: int
    operation: int  # equal for two encodings of one instruction
    is_padding: bool
    is_jump: bool  # an unconditional one
    target: int | None  # of a direct call or jump

    @property
    def end(self) -> int:
        return self.offset + self.size


@dataclass(frozen=True)
class Code:
    """A compiled function, before it is linked."""

    data: bytes
    start: int
    symbols: Mapping[int, str]  # the source name that each relocation refers to, by offset
    labels: Set[int]  # the offsets of its jump labels
    # Of those that belong to a tracepoint: its name, and where the label leads.
    events: Mapping[int, tuple[str, int]] = field(default_factory=dict)


@dataclass(frozen=True)
class Frame:
    """The stack frame of __schedule(), and the place where it switches stacks."""

    prologue: tuple[str, ...]  # assembly that builds the frame and keeps the arguments
    switch: int  # offset of the call that switches stacks
    event: str = ""  # the tracepoint after the switch, with its constants


class Architecture(Protocol):
    machine: int  # in an ELF header

    # Relocations.
    pointer: int  # the type for a whole address
    word: int  # the type for its lower 32 bits
    operand_bias: int  # how far past its own place a relative operand counts from
    call_operand: int  # how far into a call or a jump its relocation lies

    # Instructions.
    jump_size: int  # of the jump that redirects a function, and of a call
    landing_pad: bytes  # where an indirect call has to land
    trap: bytes  # fills the gaps between functions
    no_call: bytes  # does nothing, in the place of a call

    # Names.
    stack_switch: str  # the function that __schedule() switches stacks with
    alternatives: str  # the table of instructions that boot replaces
    replacements: str  # the section of the instructions that it replaces them with
    fragments: str  # the prefix of the sections that hold such pieces of functions
    rewritten_prefixes: str  # the table of single bytes that the kernel rewrites as it runs
    sealed: str  # the table of the landing pads that boot removes

    def width(self, relocation_type: int) -> int: ...

    def is_relative(self, relocation_type: int) -> bool: ...

    def is_branch(self, code: bytes, offset: int, relocation_type: int) -> bool:
        """Whether a relocation at `offset` is the target of a call or a jump."""

    def jump_label_size(self, code: bytes, offset: int) -> int:
        """The size of a jump label as the compiler emits it."""

    def instructions(self, code: bytes, address: int = 0) -> Iterator[Instruction]: ...

    def same_code(self, old: bytes, new: bytes, lines: LinePairs) -> bool:
        """Equal, apart from the loading of a __LINE__ that has moved."""

    def branches(self, code: bytes, address: int) -> list[tuple[int, int]]:
        """The place and the target of each long call or jump. Maybe too many, never too few."""

    def loads(self, code: bytes, addresses: Iterable[int]) -> Iterator[tuple[int, int]]:
        """Each offset where `code` may have one of `addresses` as an operand, and which."""

    def lower_half_problem(self, schedule: Code, switch: int, event: str = "") -> str | None:
        """What __schedule() does after the call at `switch`, but to report `event` and return."""

    def frame(self, schedule: Code, switch: int) -> Frame | str:
        """The frame of __schedule(), or the reason why a module cannot build it."""
