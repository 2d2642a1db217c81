# SPDX-License-Identifier: GPL-2.0
"""What stays in vmlinux, what an edit changes, and what the module then holds."""

import shutil
from dataclasses import replace

import pytest

from plugsched.analysis import differences as d
from plugsched.analysis import explain, reach
from plugsched.base.errors import Error
from plugsched.kernel.profile import Rule
from plugsched.objects.atoms import Key
from tools.testing import edits
from tools.testing import toy as toys
from tools.testing.edits import Source


def names(keys):
    return {key.name for key in keys}


@pytest.fixture(scope="module")
def boundary(toy):
    return toy.workspace.boundary()


@pytest.mark.parametrize(
    ("name", "kind", "editable", "why"),
    [
        ("sched_init", "external", False, "it runs only at boot"),
        ("init_rt_rq", "external", False, "only boot calls it"),
        ("schedule", "external", False, "sleeping tasks have it on their stacks"),
        ("rt_mutex_schedule", "external", False, "stacks (rt_mutex_schedule -> __schedule)"),
        ("read_counter", "external", False, "it may run in an NMI"),
        ("arch_idle", "external", False, "overrides this weak default"),
        ("boot_slice", "external", False, "inlined into sched_init"),
        (
            "sched_setaffinity",
            "external",
            True,
            "it can sleep (sched_setaffinity -> wait_for_disk)",
        ),
        ("scale", "external", True, "compiler clone"),
        ("__schedule", "interface", True, "upper half"),
        (
            "set_quota",
            "interface",
            True,
            "called from outside kernel/sched (system_call -> set_quota)",
        ),
        ("task_tick_fair", "interface", True, "fair_sched_class holds its address"),
        # printk() leads to schedule(), but atomic code calls it.
        ("partition_domains", "interface", True, "called from outside"),
        ("build_domains", "internal", True, "only replaced code calls it"),
        ("nobody_calls_this", "internal", True, "nothing calls it"),
    ],
)
def test_the_class_of_a_function(boundary, name, kind, editable, why):
    function, _ = explain.lookup(boundary, name)
    assert (function.kind, function.editable) == (kind, editable)
    assert why in str(function.why)


@pytest.mark.parametrize(
    ("rule", "missing"),
    [
        (Rule(functions=("renamed_since",)), r"renamed_since\(\)"),
        (Rule(files=("gone.c",)), "gone.c"),
        (Rule(sections=(".idle.text",)), ".idle.text"),
    ],
)
def test_a_rule_that_matches_nothing_is_an_error(tmp_path, rule, missing):
    profile = replace(toys.PROFILE, pinned=(*toys.PROFILE.pinned, rule))
    with pytest.raises(Error, match=f"kernel/sched has no {missing}, which plugsched relies on"):
        toys.Toy.create(tmp_path / "work", toys.built(), profile=profile)


def test_what_builds_the_domains_must_not_be_inlined_away(tmp_path):
    profile = replace(toys.PROFILE, domains=Rule(functions=("boot_slice",), callees=True))
    with pytest.raises(Error, match=r"has no boot_slice\(\) of its own"):
        toys.Toy.create(tmp_path / "work", toys.built(), profile=profile)


def test_a_rule_may_name_what_the_configuration_leaves_out(tmp_path):
    rule = Rule("it is special", functions=("sched_core_share",))
    profile = replace(toys.PROFILE, pinned=(*toys.PROFILE.pinned, rule))
    toy = toys.Toy.create(tmp_path / "work", toys.built(), profile=profile)
    assert "it is special" not in {why.reason for why in toy.workspace.boundary().pinned.values()}


def test_an_unedited_module_redirects_all_that_does_not_stay(build):
    plan = build().plan
    assert names(plan.redirected) == {
        *("__schedule", "wake_up_process", "sched_tick", "set_user_nice", "set_quota"),
        *("partition_domains", "build_domains", "enqueue_task_fair", "task_tick_fair"),
        *("nobody_calls_this", "sched_fork"),
    }
    assert (plan.differences, plan.private) == ([], set())


def test_moved_lines_are_no_change(toy):
    """might_sleep() passes __LINE__ on."""
    assert toy.build(edits.comments).plan.differences == []


def test_a_sleeper_is_redirected_once_it_is_edited(build):
    plan = build("core.c", "p->prio = 1", "p->prio = 2").plan
    assert plan.differences == [d.CodeChanged(Key("", "sched_setaffinity"))]
    assert "sched_setaffinity" in names(plan.redirected)
    assert plan.effect.sleepers == ["sched_setaffinity"]


def test_a_changed_clone_changes_its_callers(build):
    plan = build("fair.c", "value * sysctl_slice", "2 * value * sysctl_slice").plan
    (clone,) = plan.private
    assert clone.name.startswith("scale.") and clone not in plan.redirected
    assert plan.changed[Key("fair", "enqueue_task_fair")] == ("enqueue_task_fair", clone.name)


def test_an_internal_function_may_get_a_new_signature(build):
    plan = build(
        *(
            "core.c",
            "noinline void build_domains(void)",
            "__attribute__((noipa)) void build_domains(int n)",
        ),
        *("core.c", "+= 117", "+= n", "core.c", "build_domains();", "build_domains(jiffies);"),
    ).plan
    assert d.SignatureChanged(Key("core", "build_domains")) in plan.differences
    assert names(plan.private) == {"build_domains"} and "build_domains" not in names(
        plan.redirected
    )


def test_a_new_unit_and_its_hook_are_in_the_module(build):
    hook = "#include <toy.h>\nint count;\nint plugsched_setup(void) { return count++; }"
    plan = build("Makefile", "", "obj-y += mine.o", "mine.c", "", hook).plan
    assert names(plan.private) == {"plugsched_setup", "count"}
    assert plan.effect.new_variables == ["count"]


def test_a_branch_into_retired_code_is_found(boundary):
    kernel = boundary.kernel
    function = kernel.program.functions[Key("", "wake_up_process")]

    def check(jump):
        body = reach.Body(function, kernel.places[function], jump, True, split=False, known=0)
        reach.check(kernel.vmlinux, [body])

    check(jump=9)
    with pytest.raises(Error, match=r"system_call\(\) branches into wake_up_process"):
        check(jump=None)


def test_the_order_of_the_tables_in_an_object_changes_no_function(tmp_path):
    def noted(table):
        return f'asm volatile("1: nop; .pushsection {table},\\"a\\"; .long 1b - .; .popsection");'

    tree = shutil.copytree(toys.LINUX, tmp_path / "linux")
    both = noted(".discard.first") + noted(".smp_locks")
    Source(tree / "kernel/sched").start_with("fair.c", "nobody_calls_this", both)
    other = toys.Toy.create(tmp_path / "work", toys.link(tree))
    module = other.build(lambda s: s.start_with("fair.c", "set_quota", noted(".smp_locks")))
    assert module.changed == {"set_quota"}
