# SPDX-License-Identifier: GPL-2.0
"""Split __schedule() at the stack switch.

The module replaces the upper half. The lower half stays, so that a sleeping task holds only
addresses in vmlinux. runtime/schedule.S joins the two, and needs to know vmlinux's frame.
That is sound only if nothing after the switch depends on more than the frame, so both the
old and the new lower half must have exactly the shape that _lower_half() accepts.
"""

from dataclasses import dataclass

from iced_x86 import Decoder, FlowControl, Formatter, FormatterSyntax, Instruction

from plugsched.base.errors import Error
from plugsched.objects.atoms import Atom, Key, source_name

SWITCH, FINISH = "__switch_to_asm", "finish_task_switch"
_CANARY = "%gs:0x28"
_SAVED = ("%rbx", "%rbp", "%r12", "%r13", "%r14", "%r15")
# GCC negates 128, because -128 fits in a byte.
_PLAINER = {
    "add $0xffffffffffffff80,%rsp": "sub $0x80,%rsp",
    "sub $0xffffffffffffff80,%rsp": "add $0x80,%rsp",
}


@dataclass(frozen=True)
class Frame:
    prologue: tuple[str, ...]  # assembly that builds the frame from %rax alone
    switch: int  # offset of the call to __switch_to_asm


class _Code:
    """A cursor that follows jumps, and shows instructions as the GNU assembler takes them."""

    def __init__(self, function: Atom, offset: int) -> None:
        self.function, self.offset = function, offset
        self.formatter = Formatter(FormatterSyntax.GAS)
        self.formatter.uppercase_hex = False

    def _decode(self) -> tuple[Instruction, str | None]:
        window = self.function.data[self.offset : self.offset + 15]
        instruction = Decoder(64, window, ip=self.offset).decode()
        inside = range(instruction.ip, instruction.next_ip)
        names = (ref.target.name for ref in self.function.refs if ref.offset in inside)
        return instruction, next(names, None)

    def peek(self) -> str:
        for _ in range(16):  # a bound, in case of a loop
            instruction, symbol = self._decode()
            is_label = self.offset in self.function.noted("__jump_table")
            if instruction.flow_control != FlowControl.UNCONDITIONAL_BRANCH or is_label:
                break
            if symbol is not None:
                return "ret" if symbol == "__x86_return_thunk" else f"jmp {symbol}"
            self.offset = instruction.near_branch_target
        if symbol and instruction.flow_control == FlowControl.CALL:
            return f"call {source_name(symbol)}"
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


def _lower_half(function: Atom) -> _LowerHalf | str:
    """The lower half, or the first instruction that does not belong in one."""
    refs = [ref for part in function.parts() for ref in part.refs]
    calls = [[ref for ref in refs if source_name(ref.target.name) == n] for n in (SWITCH, FINISH)]
    if [len(found) for found in calls] != [1, 1] or calls[0][0] not in function.refs:
        return f"not exactly one call each to {SWITCH} and {FINISH}"
    switch = calls[0][0].offset - 1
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


def _prologue(function: Atom) -> list[str]:
    """The instructions that build the frame, without those that GCC mixes in."""
    code, found = _Code(function, function.start), []
    while not (text := code.take()).startswith(("call", "j", "ret")):
        if text.startswith("push ") or text == "mov %rsp,%rbp" or text.endswith(",%rsp"):
            found.append(text)
    return found


def frame(function: Atom) -> Frame:
    """Decode the unedited __schedule()."""
    half, prologue = _lower_half(function), _prologue(function)
    if isinstance(half, str):
        problem = f"it has '{half}' after the stack switch"
    elif not _builds(prologue, half):
        problem = f"it builds its frame with '{'; '.join(prologue)}'"
    else:
        canary = (f"mov {_CANARY},%rax", f"mov %rax,{half.canary}") if half.canary else ()
        return Frame((*prologue, *canary), half.switch)
    raise Error(
        f"This kernel's __schedule() cannot be split: {problem}. "
        "Use a kernel without stack instrumentation or register zeroing."
    )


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


def check_edit(functions: dict[Key, Atom], schedule: Key) -> None:
    """`functions` are those that go into the module."""
    half = _lower_half(functions[schedule]) if schedule in functions else "no such function"
    others = [
        key for key, f in functions.items() if key != schedule and Key("", SWITCH) in f.uses()
    ]
    if isinstance(half, str) or others:
        found = f"a stack switch in {others[0].name}()" if others else f"'{half}'"
        raise Error(
            "kernel/sched/core.c: the lower half of __schedule(), from switch_to() on, stays in "
            f"vmlinux and cannot be edited (found {found}). Put the change before switch_to()."
        )
