# SPDX-License-Identifier: GPL-2.0
"""The shapes of __schedule() that can be split, and some that cannot."""

import pytest

from plugsched.analysis import schedule
from plugsched.base import elf, host
from plugsched.base.errors import Error
from plugsched.objects.atoms import Atom, Key, Kind, Ref

SWITCH = "call __switch_to_asm; mov %rax,%rdi; call finish_task_switch.isra.0"
CHECK = "mov -0x18(%rbp),%rax; sub %gs:0x28,%rax"
PROLOGUE = "push %rbp; mov %rsp,%rbp; push %r12; mov %edi,%r12d; push %rbx; sub $0x10,%rsp"
EPILOGUE = "add $0x10,%rsp; pop %rbx; pop %r12; pop %rbp"
FRAME = ("push %rbp", "mov %rsp,%rbp", "push %r12", "push %rbx", "sub $0x10,%rsp")
CANARY = ("mov %gs:0x28,%rax", "mov %rax,-0x18(%rbp)")


@pytest.fixture
def decode(tmp_path):
    def assemble(prologue, tail):
        source = f"{prologue}; call other; {SWITCH}; {tail}; 9: call __stack_chk_fail\n"
        host.run("as", "-o", tmp_path / "f.o", stdin=source)
        file = elf.read(tmp_path / "f.o")
        refs = [
            Ref(r.offset, r.type, Key("", file.symbols[r.symbol].name), r.addend)
            for r in file.relocations()[1]
        ]
        code = bytes(file.sections[1].data)
        frame = schedule.frame(Atom(Kind.FUNCTION, "core", ".text", code, refs=refs))
        assert frame.switch == refs[1].offset - 1
        return frame.prologue

    return assemble


@pytest.mark.parametrize(
    ("tail", "canary"),
    [
        (f"{EPILOGUE}; ret", ()),
        (f"{CHECK}; jne 9f; {EPILOGUE}; jmp __x86_return_thunk", CANARY),
        (f"jmp 1f; ud2; 1: {CHECK}; je 2f; jmp 9f; 2: {EPILOGUE}; ret", CANARY),
        ("lea -0x10(%rbp),%rsp; pop %rbx; pop %r12; pop %rbp; ret", ()),
    ],
)
def test_known_shapes(decode, tail, canary):
    assert decode(PROLOGUE, tail) == (*FRAME, *canary)


def test_a_frame_of_128_bytes(decode):
    prologue = decode("push %rbx; add $-128,%rsp", "sub $-128,%rsp; pop %rbx; ret")
    assert prologue == ("push %rbx", "sub $0x80,%rsp")


@pytest.mark.parametrize(
    ("prologue", "tail"),
    [
        (PROLOGUE, f"movq $0,(%rbx); {EPILOGUE}; ret"),
        (PROLOGUE, f"call more; {EPILOGUE}; ret"),
        (PROLOGUE, f"{EPILOGUE}; jmp more"),
        (PROLOGUE, f"{CHECK}; jne 1f; {EPILOGUE}; 1: ret"),
        (PROLOGUE, f"{EPILOGUE}; ret; {SWITCH}"),
        (PROLOGUE, "1: jmp 1b"),
        (f"{PROLOGUE}; and $-32,%rsp", f"{EPILOGUE}; ret"),
        (PROLOGUE.replace("0x10", "0x20"), f"{EPILOGUE}; ret"),
    ],
)
def test_other_shapes_are_refused(decode, prologue, tail):
    with pytest.raises(Error, match="cannot be split"):
        decode(prologue, tail)
