# SPDX-License-Identifier: GPL-2.0
"""New code and data get all that boot and the loader would give them."""

from dataclasses import replace

import pytest

from plugsched.analysis import reach
from plugsched.arch.x86.code import ENDBR, NOP5
from plugsched.base.errors import Error
from plugsched.emit import tables
from plugsched.objects.atoms import Key


def hooked(code, above=""):
    return "fair.c", "", f"{above}\nvoid plugsched_started(void)\n{{\n\t{code}\n}}"


def test_a_string_of_the_scheduler_stays_in_vmlinux(build):
    module = build(*hooked('printk("unbalanced");'))
    vmlinux = module.plan.boundary.kernel.vmlinux
    assert b"unbalanced" not in module.section(".rodata")
    assert ("__start_rodata", vmlinux.find_constant(b"unbalanced\0")) in module.targets(".text")


def test_a_new_string_is_not_bound_to_bytes_that_look_like_it(build):
    module = build(*hooked('printk("-");'))
    lookalike = module.plan.boundary.kernel.vmlinux.find_constant(b"-\0")
    assert lookalike is not None
    assert ("__start_rodata", lookalike) not in module.targets(".text")
    assert b"-\0" in module.section(".rodata")


def test_pointers_in_a_percpu_variable_go_to_the_runtime(build):
    above = "struct work { long n; void *fn, *data; };\n"
    above += "DEFINE_PER_CPU(struct work, work) = { 1, printk, &jiffies };"
    module = build(*hooked("printk((char *)&work);", above))
    assert module.extracted.percpu_pointers == 2
    assert module.targets(".data..percpu") == []
    assert module.targets(".rodata") == [
        (".data..percpu", 8),
        ("printk", 0),
        (".data..percpu", 16),
        ("jiffies", 0),
    ]


def test_a_runtime_constant_goes_to_the_runtime(build):
    module = build(*hooked("jiffies = runtime_const(user_limit);"))
    ((operand, variable, size),) = module.extracted.constants
    assert (variable.name, size) == ("user_limit", 8)
    assert module.section(".text")[operand : operand + 8] == bytes.fromhex("1122334455667788")[::-1]
    assert not [section for section in module.file.sections if "runtime" in section.name]


def test_a_runtime_constant_that_cannot_be_set_is_refused(refused):
    refused("has no_such as a run-time constant", *hooked("jiffies = runtime_const(no_such);"))


@pytest.mark.parametrize(
    ("declaration", "section"),
    [
        ("int mine;", ".bss"),
        ("int mine = 7;", ".data"),
        ("const int mine = 7;", ".rodata"),
        ('int mine __section(".data..read_mostly");', ".data"),
        ('int mine __section(".data..ro_after_init");', ".data"),
        ('int mine __section(".data..percpu..read_mostly");', ".data..percpu"),
    ],
)
def test_where_a_new_variable_goes(build, declaration, section):
    file = build(*hooked("printk((char *)&mine);", declaration)).file
    (symbol,) = (symbol for symbol in file.symbols if symbol.name == "plug.mine")
    assert file.sections[symbol.section].name == section


def test_a_jump_lands_past_an_ftrace_site_that_is_gone(build):
    module = build()
    target = module.extracted.targets[Key("", "set_quota")]
    assert module.section(".text")[target - 9 : target] == ENDBR + NOP5


def test_calls_go_through_vmlinux_and_the_stack_switch_does_not(build):
    called = {name for name, _ in build().targets(".text")}
    assert {"vmlinux.build_domains.0", "plugsched_record_switch", "plugsched_skip_finish"} <= called
    assert "__switch_to_asm" not in called


def test_an_enumerator_that_the_runtime_needs_has_no_default(build):
    module = build()
    arguments = module.plan, module.extracted, reach.retired_bodies(module.plan), []
    assert "scx" not in tables.target_source(*arguments, options=set())
    with pytest.raises(Error, match="has CONFIG_SCHED_CLASS_EXT but no SCX_OPS_DISABLING"):
        tables.target_source(*arguments, options={"SCHED_CLASS_EXT"})

    program = module.plan.boundary.kernel.program
    program.profile = replace(program.profile, enumerators={"busy": ["TOY", "QUEUE_BUSY"]})
    assert "plugsched_busy = 1;" in tables.target_source(*arguments, options={"TOY"})
