# SPDX-License-Identifier: GPL-2.0
"""Old fields keep their places, and new ones are reached through side storage."""

import pytest

from plugsched.analysis import sides
from plugsched.objects import holes
from plugsched.objects.facts import Record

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


def test_a_variable_that_is_declared_before_its_struct_keeps_its_size(build):
    early = ("sched.h", "struct rq {", "extern struct rq runqueue;\nstruct rq {\nlong extra;")
    assert build(*early, *enqueue("rq->extra++;")).changed == {"enqueue_task_fair"}


def test_a_new_bit_leaves_its_neighbours_alone(build):
    bit = (TOY, "unsigned int\tdelayed", "unsigned int fresh : 1;\nunsigned int delayed")
    module = build(*bit, *enqueue("if (p->se.fresh && p->se.delayed) jiffies++;"))
    assert module.changed == {"enqueue_task_fair", "sched_fork"}
    assert sides.find(module.plan.program).fields == ["entity.fresh"]


def test_a_field_that_fits_a_hole_takes_as_few_instructions_as_an_old_one(build):
    def instructions(module):
        (function,) = (module.plan.program.functions[key] for key in module.plan.changed)
        return sum(not i.is_padding for i in function.arch.instructions(function.data))

    module = build("sched.h", "struct rq {", "struct rq {\nint extra;", *enqueue("rq->extra++;"))
    assert (lookups(module), sides.find(module.plan.program).looked_up) == (set(), [])
    assert [(use.size, use.side, use.addend) for use in module.extracted.hole_uses] == [(4, 2, 0)]
    assert instructions(module) <= instructions(build(*enqueue("rq->removed.first++;")))


@pytest.mark.parametrize(
    ("size", "fields", "expected"),
    [
        (32, {"a": [0, 32], "b": [64, 64], "c": [128, 32], "d": [192, 64]}, (4, 4, (4, 20))),
        (64, {"a": [0, 64]}, (24, 8, (8, 32))),
        (16, {"bit": [3, 1], "b": [64, 48]}, (1, 1, (14, 15))),
        (16, {"bit": [3, 1], "b": [64, 56]}, None),
    ],
)
def test_the_banks_are_fixed_for_good(size, fields, expected):
    assert holes.banks(Record("", size, fields, align=8)) == expected


TIMER = ("sched.h", "struct rq {", "struct rq {\nstruct hrtimer beat;")
CALLBACK = (
    *("fair.c", "static int quota;", "static int quota;\nstatic void on_beat(struct hrtimer *t);"),
    *("fair.c", "", "static void on_beat(struct hrtimer *t) { jiffies++; }"),
    *enqueue("printk((void *)&rq->beat);"),
)
SETUP = "hrtimer_init(&rq->beat, CLOCK_MONOTONIC, HRTIMER_MODE_REL); rq->beat.function = on_beat;"
BY_POINTER = "struct hrtimer *timer = &rq->beat; " + SETUP.replace("&rq->beat", "timer").replace(
    "rq->beat.", "timer->"
)


def at_boot(code, helper=""):
    start = "void init_rt_rq(struct rq *rq)\n{\n"
    return "fair.c", start, f"{helper}\n{start}{code}\n"


@pytest.mark.parametrize(
    "setup",
    [at_boot(SETUP), at_boot("init(rq);", f"static void init(struct rq *rq) {{ {BY_POINTER} }}")],
)
def test_the_runtime_sets_a_timer_up_as_boot_would(build, setup):
    plan = build(*TIMER, *CALLBACK, *setup).plan
    (timer,) = plan.timers
    assert (timer.clock, timer.mode) == ("CLOCK_MONOTONIC", "HRTIMER_MODE_REL")
    assert timer.callback.name == "on_beat" and timer.callback in plan.private


@pytest.mark.parametrize(
    "setup",
    [
        SETUP + SETUP.replace("MONOTONIC", "REALTIME"),
        SETUP.replace("CLOCK_MONOTONIC", "quota"),
        SETUP.replace("on_beat", "NULL"),
    ],
)
def test_unless_that_is_in_doubt(refused, setup):
    refused("struct rq has a new hrtimer.*plugsched_setup", *TIMER, *CALLBACK, *at_boot(setup))


def test_or_a_task_would_wait_for_its_callback(refused):
    waking = ("fair.c", "*t) { jiffies++; }", "*t) { wake_up_process(runqueue.next); }")
    refused("has a new hrtimer.*plugsched_teardown", *TIMER, *CALLBACK, *waking, *at_boot(SETUP))


def test_boot_may_do_no_more_than_that(refused):
    helper = f"static void init(struct rq *rq) {{ {SETUP} quota++; }}"
    refused(r"init_rt_rq\(\) changed", *TIMER, *CALLBACK, *at_boot("init(rq);", helper))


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
