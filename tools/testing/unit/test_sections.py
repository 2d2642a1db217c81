# SPDX-License-Identifier: GPL-2.0
"""The profile says what becomes of every section that Linux's linker script or loader knows."""

import pytest

from plugsched.kernel.profile import KNOWN, LINUX_6_12, Handling
from scripts.linux import locate
from tools.testing.sections import of_the_linker, of_the_loader


@pytest.mark.parametrize(
    ("sections", "samples"),
    [
        (of_the_linker, {".sched.text", "__jump_table", ".initcallx.init", ".printk_index"}),
        (of_the_loader, {".data..percpu", "__param", ".return_sites"}),
    ],
)
def test_each_section_is_handled_or_refused(sections, samples):
    found = sections(lambda file: (locate().pristine / file).read_text())
    assert samples <= found
    assert sorted(name for name in found if not LINUX_6_12.section(name)) == []


def test_a_section_that_nobody_knows_has_no_default():
    assert LINUX_6_12.section(".data..mine") is None


def test_each_refusal_has_a_cause_and_a_remedy():
    for group in (group for profile in KNOWN.values() for group in profile.sections):
        assert bool(group.problem and group.remedy) == (group.handling is Handling.REFUSED), group
