# SPDX-License-Identifier: GPL-2.0
"""A module redirects only what differs, and rebuilds the queues only if the edit reaches them."""

import shutil

import pytest

from tools.testing import toy as toys

NICE = ("core.c", "weights[nice]", "weights[nice] + 1")
BUILD, PRIO = ("core.c", "+= 117", "+= 118"), ("core.c", "p->prio = 1", "p->prio = 2")


def redirected(module):
    return {key.name for key in module.plan.redirected}


def test_one_changed_function_is_one_redirect(build):
    assert redirected(build(*NICE)) == {"set_user_nice"}
    assert redirected(build(*NICE, whole=True)) == redirected(build()) > {"__schedule"}


def test_the_callers_of_a_changed_clone_come_along(build):
    module = build("fair.c", "value * sysctl_slice", "2 * value * sysctl_slice")
    assert redirected(module) == {"enqueue_task_fair"}


def test_a_caller_of_two_changed_functions_is_waited_for(tmp_path):
    """A task in it may have called the old first one, and would call the new second one."""
    tree = shutil.copytree(toys.LINUX, tmp_path / "linux")
    with (tree / "kernel/sched/core.c").open("a") as source:
        source.write("void both(void) { build_domains(); set_quota(1); jiffies++; }\n")
        source.write("void twice(void) { set_quota(1); set_quota(2); jiffies++; }\n")
    toy = toys.Toy.create(tmp_path / "work", toys.link(tree))

    def edit(source, *edits):
        for file, old, new in edits:
            source.replace(file, old, new)

    quota = ("fair.c", "quota = percent", "quota = percent + 1")
    assert redirected(toy.build(lambda source: edit(source, BUILD))) == {"build_domains"}
    assert redirected(toy.build(lambda source: edit(source, quota))) == {"set_quota", "twice"}
    two = toy.build(lambda source: edit(source, BUILD, quota))
    assert redirected(two) == {"build_domains", "set_quota", "both", "twice"}


def test_a_new_value_alone_redirects_nothing(build):
    module = build("core.c", "88, 71", "89, 71")
    assert (redirected(module), len(module.plan.cells)) == (set(), 1)


@pytest.mark.parametrize(
    ("edit", "rebuilds"),
    [
        (NICE, False),
        (BUILD + PRIO, False),
        (("fair.c", "rq->nr_running++", "rq->nr_running += 2"), True),
        (("fair.c", "value * sysctl_slice", "2 * value * sysctl_slice"), True),
        (("core.c", "p->se.queued = 0", "p->se.queued = 1"), True),
        (("core.c", "88, 71", "89, 71"), True),
        (("core.c", "", "void plugsched_started(void) { sysctl_slice = 1; }"), True),
    ],
)
def test_whether_the_queues_are_rebuilt(build, edit, rebuilds):
    assert build(*edit).plan.rebuilds_queues == rebuilds
    assert build(*edit, whole=True).plan.rebuilds_queues
