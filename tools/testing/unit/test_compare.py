# SPDX-License-Identifier: GPL-2.0
from hypothesis import given
from hypothesis import strategies as st

from plugsched.arch.x86.code import same_code

MOV_TO_ESI, ADD_TO_EAX = b"\xbe", b"\x05"
lines = st.integers(1, 20000).map(lambda line: line.to_bytes(4, "little"))


@given(st.binary(), lines, lines, st.binary())
def test_only_a_known_line_in_a_mov_may_differ(before, old, new, after):
    def same(opcode, moved):
        return same_code(before + opcode + old + after, before + opcode + new + after, moved)

    assert same(MOV_TO_ESI, {(old, new)})
    assert same(MOV_TO_ESI, set()) == (old == new)
    assert same(ADD_TO_EAX, {(old, new)}) == (old == new)


@given(st.binary(), st.binary())
def test_without_moved_lines_any_difference_counts(old, new):
    assert same_code(old, new, set()) == (old == new)
