# SPDX-License-Identifier: GPL-2.0
"""Old fields keep their places, and new ones are reached through side storage."""

import pytest

from plugsched.analysis import sides

TOY = "include/toy.h"
ENQUEUE = "rq->nr_running++;"
IN_RQ = ("sched.h", "struct rq {", "struct rq {\nlong extra;")
IN_ENTITY = (TOY, "struct entity {", "struct entity {\nchar extra; struct list_head node;")


def enqueue(code):
    return "fair.c", ENQUEUE, ENQUEUE + code


def lookups(module):
    found = [name for name, _ in module.targets(".text")]
    return {name.removeprefix("plugsched_") for name in found if name.startswith("plugsched_")}


def test_a_field_in_front_changes_only_its_users(build):
    module = build(*IN_RQ, *enqueue("rq->extra += p->prio;"))
    assert module.changed == {"enqueue_task_fair"}
    found = sides.find(module.plan.program)
    assert (found.fields, found.owners) == (["rq.extra"], {"task": [], "rq": [(0, 2)]})
    assert "side" in lookups(module)


def test_a_field_of_a_member_belongs_to_its_owner_and_can_fail_a_fork(build):
    module = build(*IN_ENTITY, *enqueue("p->se.extra = 1;"))
    assert module.changed == {"enqueue_task_fair", "sched_fork"}
    found = sides.find(module.plan.program)
    assert found.owners["task"] == [(16, 1)]
    assert found.records["entity"].members == {"list_head": [8]}
    assert {"side", "admit_task"} <= lookups(module)


def test_a_new_bit_leaves_its_neighbours_alone(build):
    bit = (TOY, "unsigned int\tdelayed", "unsigned int fresh : 1;\nunsigned int delayed")
    module = build(*bit, *enqueue("if (p->se.fresh && p->se.delayed) jiffies++;"))
    assert module.changed == {"enqueue_task_fair", "sched_fork"}
    assert sides.find(module.plan.program).fields == ["entity.fresh"]


REARRANGED = {
    "reordered": ("sched.h", "*curr;\n\tstruct task\t\t*next;", "*next;\n\tstruct task *curr;"),
    "aliased": ("sched.h", "struct task\t\t*curr;", "union { struct task *donor, *curr; };"),
    "reordered bits": (TOY, "queued : 1;\n\tunsigned int\tdelayed", "delayed : 1, queued"),
    "unused": IN_RQ,
}


@pytest.mark.parametrize("edit", REARRANGED)
def test_other_changes_of_layout_change_no_code(build, edit):
    module = build(*REARRANGED[edit], *enqueue("jiffies++;"))
    assert module.changed == {"enqueue_task_fair"}
    assert "side" not in lookups(module)


def test_a_removed_field_keeps_its_place(build):
    module = build(
        *("sched.h", "\tint\t\t\tnr_running;\n", ""),
        "fair.c",
        ENQUEUE,
        "",
        *("core.c", "runqueue.nr_running", "1"),
    )
    assert "task_tick_fair" not in module.changed


@pytest.mark.parametrize(
    ("code", "needed"),
    [
        ("p = container_of(p->se.node.next, struct task, se.node); p->prio++;", "instance"),
        ("__builtin_memset(&p->se, 0, sizeof(p->se));", "side"),
        ("__builtin_memcpy(p, rq->curr, sizeof(*p));", "side"),
        ("p->se = rq->curr->se;", "side"),
        ("p->se = (struct entity){ .runtime = 1, .extra = p->prio };", "side"),
    ],
)
def test_whole_structs_and_the_way_back(build, code, needed):
    assert needed in lookups(build(*IN_ENTITY, *enqueue(code)))


def test_boot_code_may_clear_a_new_field_but_not_set_it(build, refused):
    edit = (*IN_RQ, *enqueue("rq->extra++;"), "fair.c", "first = 5;")
    assert build(*edit, "first = 5;\nrq->extra = 0;").changed == {"enqueue_task_fair"}
    refused(r"init_rt_rq\(\) changed", *edit, "first = 5;\nrq->extra = 1;")
    refused(r"init_rt_rq\(\) changed", *edit, "first = 6;\nrq->extra = 0;")


def test_the_first_task_may_start_a_new_field_only_as_zero(build, refused):
    edit = (*IN_ENTITY, *enqueue("p->se.extra++;"), "kernel/fork.c", ".prio = 1")
    assert "kernel_clone" in build(*edit, ".prio = 1, .se.extra = 0").changed
    refused("init_task gives the new field extra a value", *edit, ".prio = 1, .se.extra = 2")


REFUSALS = {
    "enqueue_task_fair uses the offset of a new field of struct rq": (
        *IN_RQ,
        *enqueue("jiffies = offsetof(struct rq, extra);"),
    ),
    "enqueue_task_fair has a variable that is or holds a struct entity": (
        *IN_ENTITY,
        *enqueue("{ struct entity mine; mine.extra = 1; printk(&mine.extra); }"),
    ),
    "spare is or holds a struct entity": (
        *IN_ENTITY,
        "fair.c",
        "",
        "struct task spare;",
    ),
    "copies bytes of another type into struct entity": (
        *IN_ENTITY,
        *enqueue("__builtin_memcpy(&p->se, boot_command_line, 16);"),
    ),
    "struct rq has lost the field nr_running, which may be nr_queued under another name": (
        *("sched.h", "nr_running", "nr_queued", "fair.c", "nr_running", "nr_queued"),
        *("core.c", "nr_running", "nr_queued"),
    ),
    "struct rq has the field nr_running at another offset or size": (
        "sched.h",
        "int\t\t\tnr_running",
        "long nr_running",
    ),
    "struct rq has a new hrtimer.*plugsched_teardown": (
        "sched.h",
        "struct rq {",
        "struct rq {\nstruct hrtimer timer;",
        *enqueue("rq->timer.function = NULL;"),
    ),
    "struct rq has 100000 bytes of new fields": (
        "sched.h",
        "struct rq {",
        "struct rq {\nchar big[100000];",
        *enqueue("rq->big[5]++;"),
    ),
    "extra is a new field, and so has no offset": (
        *IN_RQ,
        *enqueue("jiffies = (short)offsetof(struct rq, extra);"),
    ),
    "enqueue_task_fair fills or copies a run of fields": (
        *IN_RQ,
        *enqueue("__builtin_memset(&rq->curr, 0, 16);"),
    ),
    "task_tick_fair fills or copies a run": (
        *IN_RQ,
        "fair.c",
        'printk_limited("tick", 10)',
        "__builtin_memset(rq, 0, 16)",
    ),
    "enqueue_task_fair has a literal struct entity": (
        *IN_ENTITY,
        *enqueue("printk((void *)&(struct entity){ .runtime = 1 });"),
    ),
    "struct pair is a new way to allocate objects of the kernel": (
        *(
            "core.c",
            "struct rq runq",
            "struct pair { long first; struct task task; };\nstruct rq runq",
        ),
        *("core.c", "p->se.queued = 0;", "container_of(p, struct pair, task)->first = 0;"),
    ),
    "struct box gains a member that has new fields": (
        *IN_RQ,
        "fair.c",
        "",
        "struct box { struct rq inside; };",
    ),
    "struct rq gains a member that has new fields": (
        *IN_ENTITY,
        "sched.h",
        "struct rq {",
        "struct rq {\nstruct entity server;",
    ),
    "struct file has the new field mine": (TOY, "int\tflags;", "int flags, mine;"),
    "struct file has the field position at another": (TOY, "int\tflags;", "int flags, a, b;"),
}


@pytest.mark.parametrize("complaint", REFUSALS)
def test_refusals(refused, complaint):
    refused(complaint, *REFUSALS[complaint])
