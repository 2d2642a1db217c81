# SPDX-License-Identifier: GPL-2.0
"""The shapes of __schedule() that can be split, and some that cannot."""

import pytest

from plugsched.analysis import schedule
from plugsched.analysis.sleep import SCHEDULE
from plugsched.base import elf, host
from plugsched.base.errors import Error
from plugsched.objects.atoms import Atom, Key, Kind, Ref

SWITCH = "call __switch_to_asm; mov %rax,%rdi; call finish_task_switch.isra.0"
CHECK = "mov -0x18(%rbp),%rax; sub %gs:0x28,%rax"
GUARD = "__ref_stack_chk_guard(%rip)"
PROLOGUE = "push %rbp; mov %rsp,%rbp; push %r12; mov %edi,%r12d; push %rbx; sub $0x10,%rsp"
EPILOGUE = "add $0x10,%rsp; pop %rbx; pop %r12; pop %rbp"
FRAME = ("push %rbp", "mov %rsp,%rbp", "push %r12", "push %rbx", "sub $0x10,%rsp")
CANARY = ("mov %gs:0x28,%rax", "mov %rax,-0x18(%rbp)")


@pytest.fixture
def assemble(tmp_path):
    def function(prologue, tail, key=None):
        """With a `key`, the symbols `label` and `side` in the tail are a jump label of it."""
        source = f"{prologue}; call other; {SWITCH}; {tail}; 9: call __stack_chk_fail\n"
        host.run("as", "-o", tmp_path / "f.o", stdin=source)
        file = elf.read(tmp_path / "f.o")
        refs = [
            Ref(r.offset, r.type, Key("", file.symbols[r.symbol].name), r.addend)
            for r in file.relocations()[1]
        ]
        atom = Atom(Kind.FUNCTION, "core", ".text", bytes(file.sections[1].data), refs=refs)
        if key:
            at = {symbol.name: symbol.value for symbol in file.symbols}
            places = [(atom, at["label"]), (atom, at["side"]), (Key("", key), 0)]
            entry = [Ref(0, 0, *place) for place in places]
            atom.notes.append(Atom(Kind.NOTE, "core", "__jump_table", b"", refs=entry))
        return atom

    return function


@pytest.fixture
def decode(assemble):
    def prologue_of(prologue, tail):
        function = assemble(prologue, tail)
        frame = schedule.frame(function)
        assert frame.switch == function.refs[1].offset - 1
        return frame.prologue

    return prologue_of


@pytest.mark.parametrize(
    ("tail", "canary"),
    [
        (f"{EPILOGUE}; ret", ()),
        (f"{CHECK}; jne 9f; {EPILOGUE}; jmp __x86_return_thunk", CANARY),
        (f"jmp 1f; ud2; 1: {CHECK}; je 2f; jmp 9f; 2: {EPILOGUE}; ret", CANARY),
        ("lea -0x10(%rbp),%rsp; pop %rbx; pop %r12; pop %rbp; ret", ()),
        (f"{EPILOGUE}; xor %eax,%eax; xor %r10d,%r10d; ret", ()),
        (
            f"{CHECK.replace('0x28', GUARD)}; jne 9f; {EPILOGUE}; ret",
            (f"mov %gs:{GUARD},%rax", CANARY[1]),
        ),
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
        (PROLOGUE, f"{EPILOGUE}; xor %ebx,%ebx; ret"),
        (PROLOGUE, f"{CHECK.replace('0x28', 'other(%rip)')}; jne 9f; {EPILOGUE}; ret"),
        (f"{PROLOGUE}; and $-32,%rsp", f"{EPILOGUE}; ret"),
        (PROLOGUE.replace("0x10", "0x20"), f"{EPILOGUE}; ret"),
    ],
)
def test_other_shapes_are_refused(decode, prologue, tail):
    with pytest.raises(Error, match="cannot be split"):
        decode(prologue, tail)


EVENT = "__tracepoint_left"
REPORT = "mov probes(%rip),%rbx; test %rbx,%rbx; je 1b; mov 8(%rbx),%rdi; call probe; jmp 1b"


def traced(side=REPORT, argument=1):
    return f"mov ${argument},%edx; label: jmp side; 1: {EPILOGUE}; ret; side: {side}"


def test_a_tracepoint_after_the_switch_must_stay_as_it_is(assemble):
    event = schedule.frame(assemble(PROLOGUE, traced(), EVENT)).event

    def check(*edit):
        schedule.check_edit({SCHEDULE: assemble(PROLOGUE, *edit)}, SCHEDULE, event)

    check(traced(), EVENT)
    for edit in ((traced(argument=2), EVENT), (traced(), f"{EVENT}2"), (f"{EPILOGUE}; ret",)):
        with pytest.raises(Error, match="lower half"):
            check(*edit)


def test_the_stub_sets_a_register_that_holds_the_tracepoints_argument(assemble):
    kept = assemble(PROLOGUE, traced("mov %ebx,%esi; call probe; jmp 1b"), EVENT)
    frame = schedule.frame(kept)
    assert frame.prologue == (*FRAME, "mov $1,%rbx")
    schedule.check_edit({SCHEDULE: assemble(PROLOGUE, traced(), EVENT)}, SCHEDULE, frame.event)
    with pytest.raises(Error, match="cannot be split"):
        schedule.frame(assemble(PROLOGUE, traced("mov %r13d,%esi; call probe; jmp 1b"), EVENT))


def test_lockdeps_check_may_follow_the_tracepoint_but_nothing_like_it(assemble):
    def frame(mask="__cpu_online_mask", callee="rcu_is_watching"):
        check = f"1: mov %gs:cpu(%rip),%eax; bt %rax,{mask}(%rip); jb 3f; 2:"
        warning = f"3: call {callee}; test %al,%al; jne 2b; ud2; jmp 2b"
        tail = f"{traced().replace('1:', check)}; {warning}"
        return schedule.frame(assemble(PROLOGUE, tail, EVENT))

    assert frame().prologue == FRAME
    for other in ({"mask": "my_mask"}, {"callee": "my_function"}):
        with pytest.raises(Error, match="cannot be split"):
            frame(**other)


@pytest.mark.parametrize(
    ("side", "key"),
    [
        (REPORT, "a_static_key"),
        ("mov %r12,%rdi; call probe; jmp 1b", EVENT),
        ("mov -0x20(%rbp),%rdi; call probe; jmp 1b", EVENT),
        ("test %edx,%edx; je 2f; xor %ebx,%ebx; 2: mov %rbx,%rdi; call probe; jmp 1b", EVENT),
        ("mov 8(%rbx),%rbx; call probe; jmp 1b", EVENT),
        ("mov $1,%bl; mov %rbx,%rdi; call probe; jmp 1b", EVENT),
        ("call probe; ret", EVENT),
        ("2: jmp 2b", EVENT),
    ],
)
def test_a_side_path_that_needs_the_upper_half_is_refused(assemble, side, key):
    with pytest.raises(Error, match="cannot be split"):
        schedule.frame(assemble(PROLOGUE, traced(side), key))
