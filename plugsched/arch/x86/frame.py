# SPDX-License-Identifier: GPL-2.0
"""Decode the frame of __schedule(), and what it does after the stack switch."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from iced_x86 import (
    Decoder,
    FlowControl,
    Formatter,
    FormatterSyntax,
    Instruction,
    InstructionInfoFactory,
    OpAccess,
    Register,
    RegisterExt,
)

from plugsched.arch.interface import Code, Frame

if TYPE_CHECKING:
    from iced_x86._iced_x86_py import Register as Register_

SWITCH, FINISH = "__switch_to_asm", "finish_task_switch"
_CANARIES = ("%gs:0x28", "%gs:__ref_stack_chk_guard(%rip)", "%gs:__stack_chk_guard(%rip)")
_CONSTANT = re.compile(r"mov \$(\w+),%\w+")
# CONFIG_ZERO_CALL_USED_REGS clears these before a return.
_CLEARING = re.compile(r"xor (%e[acd]x|%e[sd]i|%r(8|9|10|11)d),\1")
_KEPT = {Register.RBX, Register.RBP, Register.RSP, *range(Register.R12, Register.R15 + 1)}
# The tracepoint's argument says that there was a switch. GCC may have kept that in a register.
_FLAG = re.compile(r"(?:mov|movzbl) %\w+,%esi")
_SWITCHED = "true"
_SAVED = ("%rbx", "%rbp", "%r12", "%r13", "%r14", "%r15")
# GCC negates 128, because -128 fits in a byte.
_PLAINER = {
    "add $0xffffffffffffff80,%rsp": "sub $0x80,%rsp",
    "sub $0xffffffffffffff80,%rsp": "add $0x80,%rsp",
}


class _Code:
    """A cursor that follows jumps, and shows instructions as the GNU assembler takes them."""

    def __init__(self, function: Code, offset: int, flags: "set[Register_] | None" = None) -> None:
        self.function, self.offset = function, offset
        self.formatter = Formatter(FormatterSyntax.GAS)
        self.formatter.uppercase_hex = False
        self.flags = set() if flags is None else flags  # the registers that hold _FLAG's value

    def _decode(self) -> tuple[Instruction, str | None]:
        window = self.function.data[self.offset : self.offset + 15]
        instruction = Decoder(64, window, ip=self.offset).decode()
        inside = range(instruction.ip, instruction.next_ip)
        names = (self.function.symbols[at] for at in inside if at in self.function.symbols)
        return instruction, next(names, None)

    def peek(self) -> str:
        for _ in range(16):  # a bound, in case of a loop
            instruction, symbol = self._decode()
            is_label = self.offset in self.function.labels
            if instruction.flow_control != FlowControl.UNCONDITIONAL_BRANCH or is_label:
                break
            if symbol is not None:
                return "ret" if symbol == "__x86_return_thunk" else f"jmp {symbol}"
            self.offset = instruction.near_branch_target
        if symbol and instruction.flow_control == FlowControl.CALL:
            return f"call {symbol}"
        text = self.formatter.format(instruction)
        if symbol and instruction.is_ip_rel_memory_operand:
            return re.sub(r"\w+(\(%rip\))?(?=,)", f"{symbol}(%rip)", text, count=1)
        return _PLAINER.get(text, text)

    def take(self) -> str:
        text = self.peek()
        self.offset = self._decode()[0].next_ip
        return text

    def take_operand(self, before: str, after: str = "") -> str | None:
        """Pass over the next instruction if it has this form, and return what is between."""
        text = self.peek()
        if not text.startswith(before) or not text.endswith(after):
            return None
        return self.take().removeprefix(before).removesuffix(after)

    def take_check(self) -> bool:
        """Pass over a branch that leads to __stack_chk_fail() when the canary differs."""
        mnemonic = self.peek().split()[0]
        instruction, _ = self._decode()
        ways = [instruction.next_ip, instruction.near_branch_target]
        self.offset, failure = ways if mnemonic == "jne" else reversed(ways)
        is_branch = mnemonic in ("je", "jne")
        return is_branch and _Code(self.function, failure).peek() == "call __stack_chk_fail"

    def take_event(self) -> str:
        """Pass over a tracepoint whose arguments are constants. Returns "" if there is none."""
        start, constants, known = self.offset, [], set()
        while constant := _CONSTANT.fullmatch(self.peek()):
            constants.append(constant.group(1))
            known.add(RegisterExt.full_register(self._decode()[0].op0_register))
            self.take()
        if self.offset in self.function.events:
            name, side = self.function.events[self.offset]
            self.take()
            self.peek()
            if _Code(self.function, side, self.flags).rejoins(self.offset, frozenset(known)):
                self.take_rcu_check()
                return f"{name}({_SWITCHED if self.flags else ', '.join(constants)})"
        self.offset = start
        return ""

    def take_rcu_check(self) -> None:
        """With lockdep a tracepoint checks, on a CPU that is online, that RCU is watching."""
        start = self.offset
        if self.take().startswith("mov %gs:") and self.peek().startswith("bt "):
            is_online = self._decode()[1] == "__cpu_online_mask"
            self.take()
            is_branch = self.peek().startswith("jb ")
            side = _Code(self.function, self._decode()[0].near_branch_target)
            self.take()
            self.peek()
            is_check = is_online and is_branch and side.peek() == "call rcu_is_watching"
            if is_check and side.rejoins(self.offset, frozenset()):
                return
        self.offset = start

    def rejoins(self, end: int, known: frozenset[int], steps: int = 64) -> bool:
        """Whether every way leads to `end`, and uses nothing that the upper half has left behind.

        Of the registers that outlive the switch, only those in `known` have been set since.
        One more may be passed on as the tracepoint's argument, and is added to the flags.
        """
        for left in reversed(range(steps)):
            text = self.peek()
            if self.offset == end:
                return True
            instruction, symbol = self._decode()
            self.offset, flow = instruction.next_ip, instruction.flow_control
            if flow == FlowControl.CONDITIONAL_BRANCH and symbol is None:
                other = _Code(self.function, instruction.near_branch_target, self.flags)
                if not other.rejoins(end, known, left):
                    return False
            elif flow == FlowControl.NEXT:
                uses = InstructionInfoFactory().info(instruction).used_registers()
                written = {
                    RegisterExt.full_register(use.register)
                    for use in uses
                    if use.access == OpAccess.WRITE and RegisterExt.size(use.register) >= 4
                }
                read = {
                    RegisterExt.full_register(use.register)
                    for use in uses
                    if use.access != OpAccess.WRITE
                }
                inherited = {register for register in read & _KEPT if register not in known}
                if _FLAG.fullmatch(text) and inherited.isdisjoint((Register.RBP, Register.RSP)):
                    self.flags |= inherited
                elif inherited or Register.RSP in written:
                    return False
                known |= written
            elif flow != FlowControl.CALL and text != "ud2":  # a warning goes on
                return False
        return False


@dataclass(frozen=True)
class _LowerHalf:
    switch: int
    event: str
    guard: str  # where the canary's value comes from
    canary: str | None  # its slot in the frame
    release: str | None  # the instruction that frees the locals
    pops: tuple[str, ...]
    flags: tuple[str, ...]  # the registers that have to say that there was a switch


def _lower_half(function: Code, switch: int) -> _LowerHalf | str:
    """The lower half, or the first instruction that does not belong in one."""
    code = _Code(function, switch)
    for expected in (f"call {SWITCH}", "mov %rax,%rdi", f"call {FINISH}"):
        if (found := code.take()) != expected:
            return found

    event, guard = code.take_event(), ""
    canary = code.take_operand("mov ", "),%rax")
    if canary is not None:
        if not canary.endswith(("(%rbp", "(%rsp")):
            return f"mov {canary}),%rax"
        found = code.take()
        guard = found.removeprefix("sub ").removesuffix(",%rax")
        if guard not in _CANARIES or not code.take_check():
            return found
    is_release = code.peek().startswith(("add $", "lea ")) and code.peek().endswith(",%rsp")
    release = code.take() if is_release else None
    pops = []
    while register := code.take_operand("pop "):
        pops.append(register)
    while _CLEARING.fullmatch(code.peek()):
        code.take()
    if code.peek() != "ret":
        return code.peek()
    slot = canary and f"{canary})"
    flags = tuple(map(code.formatter.format_register, sorted(code.flags)))
    return _LowerHalf(switch - function.start, event, guard, slot, release, tuple(pops), flags)


def _prologue(function: Code) -> list[str]:
    """The instructions that build the frame, without those that GCC mixes in."""
    code, found = _Code(function, function.start), []
    while not (text := code.take()).startswith(("call", "j", "ret")):
        if text.startswith("push ") or text == "mov %rsp,%rbp" or text.endswith(",%rsp"):
            found.append(text)
    return found


def lower_half_problem(schedule: Code, switch: int, event: str = "") -> str | None:
    half = _lower_half(schedule, switch)
    if isinstance(half, str):
        return half
    # One build may have as a constant what the other has in a register.
    names, _, arguments = zip(*(text.partition("(") for text in (half.event, event)), strict=True)
    is_alike = names[0] == names[1] and f"{_SWITCHED})" in arguments
    return None if half.event == event or is_alike else half.event or f"no {event}"


def decode(schedule: Code, switch: int) -> Frame | str:
    half, prologue = _lower_half(schedule, switch), _prologue(schedule)
    if isinstance(half, str):
        return f"it has '{half}' after the stack switch"
    if not _builds(prologue, half):
        return f"it builds its frame with '{'; '.join(prologue)}'"
    canary = (f"mov {half.guard},%rax", f"mov %rax,{half.canary}") if half.canary else ()
    flags = (f"mov $1,{register}" for register in half.flags)
    return Frame((*prologue, *canary, *flags), half.switch, half.event)


def _builds(prologue: list[str], half: _LowerHalf) -> bool:
    """Whether the lower half takes down exactly what the prologue builds."""
    pushes = [f"push {register}" for register in reversed(half.pops)]
    has_pointer = prologue[:2] == ["push %rbp", "mov %rsp,%rbp"]
    rest = prologue[:1] + prologue[2:] if has_pointer else prologue
    if rest[: len(pushes)] != pushes or not set(half.pops) <= set(_SAVED):
        return False
    if not set(half.flags) <= set(half.pops):
        return False
    if not has_pointer and "%rbp" in f"{half.canary}{half.release}":
        return False
    reserve = rest[len(pushes) :]
    if half.release == f"lea -{8 * (len(pushes) - 1):#x}(%rbp),%rsp":
        return len(reserve) == 1 and reserve[0].startswith("sub $")
    return reserve == ([half.release.replace("add ", "sub ")] if half.release else [])
