# SPDX-License-Identifier: GPL-2.0
"""No part of an edit is a silent no-op."""

import pytest

from tools.testing.toy import REAL

IDLE = {
    "core_sched.c: this kernel's configuration does not compile it": ("core_sched.c", "-19", "-95"),
    "fair.c:31: this kernel's configuration does not compile it": (
        "fair.c",
        "enqueued++",
        "enqueued--",
    ),
    "fair.c:30: it changes no compiled code": ("fair.c", "CONFIG_SCHEDSTATS", "CONFIG_SCHED_INFO"),
    "extra.c: nothing includes it, and the Makefile does not build it": (
        "extra.c",
        "",
        "int extra;",
    ),
    "Kconfig: nothing reads it": ("Kconfig", "", "config NEW"),
    "fair.c:59: nothing calls nobody_calls_this() in": ("fair.c", "n * 3", "n * 4"),
    "sched.h:37: nothing calls unused_helper() in": ("sched.h", "n + 1", "n + 2"),
    "sched.h:8: nothing uses UNUSED_LIMIT": ("sched.h", "LIMIT\t\t7", "LIMIT\t\t8"),
    "fair.c:11,13: set_quota() compiles to the same code": ("fair.c", "percent", "share"),
    "core.c:98: nothing calls plugsched_setpu() in": (
        "core.c",
        "",
        "int plugsched_setpu(void) { return 1; }",
    ),
}


@pytest.mark.parametrize("why", IDLE)
def test_alone_it_is_refused(refused, why):
    assert f"\n  kernel/sched/{why}" in refused("No part of the edit would take effect", *IDLE[why])


@pytest.mark.parametrize("why", IDLE)
def test_beside_a_real_change_it_is_named(build, why):
    (part,) = build(*IDLE[why], *REAL).plan.effect.unapplied
    assert part.startswith(f"kernel/sched/{why}")


def test_a_declaration_alone_is_refused(refused):
    refused(r"sched.h:\d+: it changes no compiled code", "sched.h", "", "struct unused { int x; };")


@pytest.mark.parametrize(
    "edit",
    [
        ("fair.c", "static int quota;", "/* A comment. */\nstatic int\n\tquota; // And one more."),
        ("core_sched.c", "return", "/* Here too. */ return"),
        ("Makefile", "", "# And here."),
        ("notes.txt", "", "No source at all."),
    ],
)
def test_comments_alone_build(build, edit):
    plan = build(*edit).plan
    assert (plan.changed, plan.effect.unapplied) == ({}, [])


@pytest.mark.parametrize(
    "edit",
    [
        REAL,
        ("sched.h", "100", "200"),
        ("fair.c", "\trq->nr_running++;\n", ""),
        ("fair.c", "\trq->nr_running++;\n", "#if 0\n\trq->nr_running++;\n#endif\n"),
        ("fair.c", "#endif", "#else\n\trq->state = 0;\n#endif"),
        (
            "sched.h",
            "n + 1",
            "2",
            "fair.c",
            "rq->nr_running++",
            "rq->nr_running += unused_helper(0)",
        ),
    ],
)
def test_what_takes_effect_is_not_named(build, edit):
    module = build(*edit)
    assert module.changed and module.plan.effect.unapplied == []


@pytest.mark.parametrize(
    ("edit", "rebuilds_domains", "not_derived"),
    [
        (("core.c", "117", "133"), True, []),
        (("core.c", "weights[nice]", "weights[nice] * 2"), False, []),
        (("fair.c", "= percent", "= 2 * percent"), False, ["set_quota"]),
        (REAL, False, []),
    ],
)
def test_stored_results_are_derived_again_or_named(build, edit, rebuilds_domains, not_derived):
    effect = build(*edit).plan.effect
    assert (effect.rebuilds_domains, effect.not_derived) == (rebuilds_domains, not_derived)
    assert effect.reweighs_tasks == ("weights[nice]" in edit)


def test_a_function_that_begins_to_sleep_is_named(build):
    assert build(*REAL).plan.effect.sleepers == []
    edit = ("fair.c", "quota = percent;", "wait_for_disk();\nquota = percent;")
    assert build(*edit).plan.effect.sleepers == ["set_quota"]


def test_a_new_function_that_only_code_left_out_would_call_is_no_effect(refused):
    first = "static noinline void finish_task_switch"
    edit = ("core.c", first, f"noinline void count(void) {{ jiffies++; }}\n{first}")
    edit += ("core.c", 'printk("switched");', 'printk("switched"); count();')
    refused("No part of the edit would take effect", *edit, without=["finish_task_switch"])
