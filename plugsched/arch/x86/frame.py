# SPDX-License-Identifier: GPL-2.0
"""Decode the frame of __schedule(), and what it does after the stack switch."""

from dataclasses import dataclass

from iced_x86 import Decoder, FlowControl, Formatter, FormatterSyntax, Instruction

from plugsched.arch.interface import Code, Frame

SWITCH, FINISH = "__switch_to_asm", "finish_task_switch"
_CANARY = "%gs:0x28"
_SAVED = ("%rbx", "%rbp", "%r12", "%r13", "%r14", "%r15")
# GCC negates 128, because -128 fits in a byte.
_PLAINER = {
    "add $0xffffffffffffff80,%rsp": "sub $0x80,%rsp",
    "sub $0xffffffffffffff80,%rsp": "add $0x80,%rsp",
}


class _Code:
    """A cursor that follows jumps, and shows instructions as the GNU assembler takes them."""

    def __init__(self, function: Code, offset: int) -> None:
        self.function, self.offset = function, offset
        self.formatter = Formatter(FormatterSyntax.GAS)
        self.formatter.uppercase_hex = False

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


@dataclass(frozen=True)
class _LowerHalf:
    switch: int
    canary: str | None  # its slot in the frame
    release: str | None  # the instruction that frees the locals
    pops: tuple[str, ...]


def _lower_half(function: Code, switch: int) -> _LowerHalf | str:
    """The lower half, or the first instruction that does not belong in one."""
    code = _Code(function, switch)
    for expected in (f"call {SWITCH}", "mov %rax,%rdi", f"call {FINISH}"):
        if (found := code.take()) != expected:
            return found

    canary = code.take_operand("mov ", "),%rax")
    if canary is not None:
        if not canary.endswith(("(%rbp", "(%rsp")):
            return f"mov {canary}),%rax"
        if (found := code.take()) != f"sub {_CANARY},%rax" or not code.take_check():
            return found
    is_release = code.peek().startswith(("add $", "lea ")) and code.peek().endswith(",%rsp")
    release = code.take() if is_release else None
    pops = []
    while register := code.take_operand("pop "):
        pops.append(register)
    if code.peek() != "ret":
        return code.peek()
    return _LowerHalf(switch - function.start, canary and f"{canary})", release, tuple(pops))


def _prologue(function: Code) -> list[str]:
    """The instructions that build the frame, without those that GCC mixes in."""
    code, found = _Code(function, function.start), []
    while not (text := code.take()).startswith(("call", "j", "ret")):
        if text.startswith("push ") or text == "mov %rsp,%rbp" or text.endswith(",%rsp"):
            found.append(text)
    return found


def lower_half_problem(schedule: Code, switch: int) -> str | None:
    half = _lower_half(schedule, switch)
    return half if isinstance(half, str) else None


def decode(schedule: Code, switch: int) -> Frame | str:
    half, prologue = _lower_half(schedule, switch), _prologue(schedule)
    if isinstance(half, str):
        return f"it has '{half}' after the stack switch"
    if not _builds(prologue, half):
        return f"it builds its frame with '{'; '.join(prologue)}'"
    canary = (f"mov {_CANARY},%rax", f"mov %rax,{half.canary}") if half.canary else ()
    return Frame((*prologue, *canary), half.switch)


def _builds(prologue: list[str], half: _LowerHalf) -> bool:
    """Whether the lower half takes down exactly what the prologue builds."""
    pushes = [f"push {register}" for register in reversed(half.pops)]
    has_pointer = prologue[:2] == ["push %rbp", "mov %rsp,%rbp"]
    rest = prologue[:1] + prologue[2:] if has_pointer else prologue
    if rest[: len(pushes)] != pushes or not set(half.pops) <= set(_SAVED):
        return False
    if not has_pointer and "%rbp" in f"{half.canary}{half.release}":
        return False
    reserve = rest[len(pushes) :]
    if half.release == f"lea -{8 * (len(pushes) - 1):#x}(%rbp),%rsp":
        return len(reserve) == 1 and reserve[0].startswith("sub $")
    return reserve == ([half.release.replace("add ", "sub ")] if half.release else [])
