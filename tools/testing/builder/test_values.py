# SPDX-License-Identifier: GPL-2.0
"""New initial values are written at the switch, and new initcalls run after it."""

import shutil
from dataclasses import replace

import pytest

from plugsched.base.errors import Error
from tools.testing import toy as toys
from tools.testing.edits import Source

INITCALL = "static int __init __used early(void) { %s return 0; }\nlate_initcall(early);"
REGISTER = 'void __register_sysctl_init(const char *); __register_sysctl_init("kernel");'


def cells(module):
    return [(c.variable.name, c.offset, c.size, c.old, c.new) for c in module.plan.cells]


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (("fair.c", "int quota;", "int quota = -1;"), [("quota", 0, 4, 0, 0xFFFFFFFF)]),
        (
            ("core.c", "88, 71, 56", "89, 71, 50"),
            [("weights", 0, 4, 88, 89), ("weights", 8, 4, 56, 50)],
        ),
    ],
)
def test_each_number_that_differs_is_written(build, edit, expected):
    module = build(*edit)
    assert cells(module) == expected
    assert (module.changed, module.plan.effect.unapplied) == (set(), [])
    assert module.plan.effect.reweighs_tasks == (expected[0][0] == "weights")


def test_a_table_that_grows_is_the_modules_own(build):
    module = build("core.c", "46, 36", "46, 36, 29")
    assert (module.changed, cells(module)) == ({"set_user_nice"}, [])
    assert "weights" not in module.imports
    assert (29).to_bytes(4, "little") in module.section(".rodata")


def test_data_that_only_moves_between_sections_stays(build):
    moved = ("fair.c", "int quota;", 'int quota __section(".data..read_mostly");')
    module = build(*moved, "fair.c", "quota = percent", "quota = 2 * percent")
    assert cells(module) == [] and "quota" in module.imports


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (
            ("int quota;", 'int quota __section(".data..cacheline_aligned") __aligned(4096);'),
            "quota stays in its place, and its cache line",
        ),
        (("", "void mine(void) { }\nEXPORT_SYMBOL(mine);"), "mine() is not exported to modules"),
    ],
)
def test_what_cannot_change_behaviour_is_only_named(build, edit, said):
    module = build("fair.c", *edit, "fair.c", "quota = percent", "quota = 2 * percent")
    assert f"kernel/sched/fair.c: {said}" in module.plan.effect.unapplied


def test_a_value_that_boot_has_used_needs_the_authors_word(build, refused):
    edit = ("core.c", "slice = 3", "slice = 4")
    refused(r"sysctl_slice has a new initial value, but boot has used .* in sched_init\(\)", *edit)
    assert cells(build(*edit, without=["sched_init"])) == [("sysctl_slice", 0, 4, 3, 4)]


def test_so_does_one_that_boot_has_used_through_a_function_that_still_runs(tmp_path):
    tree = shutil.copytree(toys.LINUX, tmp_path / "linux")
    source = Source(tree / "kernel/sched")
    source.replace("core.c", "	init_rt_rq(&", "	set_quota(1);\n	init_rt_rq(&")
    source.replace("fair.c", "quota = percent", "quota += percent")
    other = toys.Toy.create(tmp_path / "work", toys.link(tree))
    with pytest.raises(Error, match=r"boot has used the old one in set_quota\(\)"):
        other.build(lambda source: source.replace("fair.c", "int quota;", "int quota = 1;"))


def test_a_value_that_the_domains_are_built_from_has_them_built_again(build):
    assert build("core.c", "long imbalance;", "long imbalance = 1;").plan.effect.rebuilds_domains
    assert not build("fair.c", "int quota;", "int quota = 1;").plan.effect.rebuilds_domains


def test_a_struct_is_not_written(refused):
    refused("nohz moved from .bss to .data", "fair.c", "} nohz;", "} nohz = { 1 };")


def test_what_an_initcall_registers_goes_through_the_runtime(build):
    module = build("fair.c", "", INITCALL % REGISTER)
    assert [key.name for key in module.plan.initcalls] == ["early"]
    assert "plugsched_register_sysctl_init" in dict(module.targets(".text"))
    assert module.extracted.published.keys() == set(module.plan.initcalls)


def test_initcalls_run_in_the_order_of_boot(build):
    first = 'static int __used sooner(void) { return 1; }\nLISTED(".initcall4.init", sooner);'
    module = build("fair.c", "", INITCALL % "" + first)
    assert [key.name for key in module.plan.initcalls] == ["sooner", "early"]


def test_an_initcall_needs_a_teardown_for_what_the_runtime_cannot_undo(build, refused):
    edit = ("fair.c", "", INITCALL % "wait_for_disk();")
    refused(r"early\(\) runs as a new initcall and calls wait_for_disk\(\)", *edit)
    refused("runs as a new initcall and sets quota", "fair.c", "", INITCALL % "quota = 1;")
    assert build(*edit, "fair.c", "", "void plugsched_teardown(void) { }").plan.initcalls
    other = ("fair.c", "quota = percent", "quota = 1")
    assert not build(*edit, *other, without=["early"]).plan.initcalls


def test_boot_code_may_change_where_the_runtime_repeats_its_work(tmp_path):
    tree = shutil.copytree(toys.LINUX, tmp_path / "linux")
    source = Source(tree / "kernel/sched")
    source.append("core.c", "void __init init_slice(void) { boot_slice(); }")
    source.append("core.c", "void rq_online(void) { boot_slice(); }")
    source.replace("core.c", "return jiffies + 4;", "return imbalance = jiffies + 4;")
    source.replace("core.c", "= boot_slice();", "= 1;")
    source.replace("core.c", "\tbuild_domains();", "\tbuild_domains(); rq_online();")
    source.replace("core.c", "struct rq runqueue;", "struct rq runqueue; void rq_online(void);")
    toys.link(tree)

    def build(name, redone, *more):
        def edit(source):
            for old, new in (("jiffies + 4", "jiffies + 5"), *more):
                source.replace("core.c", old, new)

        profile = replace(toys.PROFILE, redone=redone)
        return toys.Toy.create(tmp_path / name, tree, profile=profile).build(edit)

    redone = {"init_slice": "rq_online"}
    assert "rq_online" in build("redone", redone).changed
    for name, *case in (
        ("control", {}),
        (
            "not-repeated",
            redone,
            ("rq_online(void) { boot_slice();", "rq_online(void) { jiffies++;"),
        ),
        ("own-text", redone, ("init_slice(void) {", "init_slice(void) { jiffies++;")),
    ):
        with pytest.raises(Error, match=r"init_slice\(\) changed"):
            build(name, *case)
