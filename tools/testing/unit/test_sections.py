# SPDX-License-Identifier: GPL-2.0
"""The profile says what becomes of every section that Linux's linker script or loader knows."""

import re

import pytest

from plugsched.kernel.profile import LINUX_6_12, Handling
from scripts.linux import locate

SCRIPTS = ("arch/x86/kernel/vmlinux.lds.S", "include/asm-generic/vmlinux.lds.h")
LOADER = ("kernel/module/main.c", "arch/x86/kernel/module.c")
# Other macros of the scripts, and the parameters of those that take a section.
NO_SECTIONS = re.compile(r"[A-Z]+_MAIN|_sec_?|name|#")


def read(files):
    text = "".join((locate().pristine / file).read_text() for file in files)
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


def of_the_linker():
    text = re.sub(r"##\w+##|(?<=\w)##\w+", "x", read(SCRIPTS))
    lists = re.findall(r"\*\(+(?:SORT\w*\()?([^()]*)\)|BOUNDED_SECTION\w*\(([^,)]*)", text)
    names = {name for found in lists for name in " ".join(found).replace("*", "x").split()}
    return {name for name in names - {"##", "\\"} if not NO_SECTIONS.fullmatch(name)}


def of_the_loader():
    return set(re.findall(r'"([._][A-Za-z_][\w.]+)"', read(LOADER)))


@pytest.mark.parametrize(
    ("sections", "samples"),
    [
        (of_the_linker, {".sched.text", "__jump_table", ".initcallx.init", ".printk_index"}),
        (of_the_loader, {".data..percpu", "__param", ".return_sites"}),
    ],
)
def test_each_section_is_handled_or_refused(sections, samples):
    assert samples <= sections()
    assert sorted(name for name in sections() if not LINUX_6_12.section(name)) == []


def test_a_section_that_nobody_knows_has_no_default():
    assert LINUX_6_12.section(".data..mine") is None


def test_each_refusal_has_a_cause_and_a_remedy():
    for group in LINUX_6_12.sections:
        assert bool(group.problem and group.remedy) == (group.handling is Handling.REFUSED), group
