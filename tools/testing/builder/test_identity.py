# SPDX-License-Identifier: GPL-2.0
"""However its declaration is rewritten, a variable keeps its live state or the build refuses."""

import pytest

from plugsched.analysis import identity

# Makes each edit one that takes effect.
from tools.testing.toy import REAL

QUOTA, TICKS = "static int quota;", "\tstatic int ticks;\n"
FIRST = '\tif (p->prio)\n\t\tprintk_once("first with a priority");\n'
SECOND = '\tif (!p->weight)\n\t\tprintk_once("first without weight");\n'

SAME_VARIABLE = {
    "static dropped": ("quota", "fair.c", QUOTA, "int quota;"),
    "moved to another unit": (
        "quota",
        "fair.c",
        QUOTA,
        "extern int quota;",
        "core.c",
        "",
        "int quota;",
    ),
    "made unsigned": ("quota", "fair.c", QUOTA, "static unsigned int quota;"),
    "renamed": ("quota", "fair.c", " quota", " share", "fair.c", "\tquota", "\tshare"),
    "made global": (*("imbalance", "core.c", "static long imbalance;", "long imbalance;"),),
    "moved out of its function": ("ticks", "fair.c", TICKS, "", "fair.c", QUOTA, QUOTA + TICKS),
    "moved into its function": (
        *(
            "nohz",
            "fair.c",
            "static struct {\n\tint\tidle_cpus;\n\tint\tnext_balance;\n} nohz;",
            "",
        ),
        *("fair.c", TICKS, TICKS + "static struct { int idle_cpus, next_balance; } nohz;"),
    ),
    "local and renamed": ("ticks", "fair.c", "ticks", "count"),
}


@pytest.mark.parametrize("how", SAME_VARIABLE)
def test_it_is_still_the_variable_of_vmlinux(build, how):
    name, *edit = SAME_VARIABLE[how]
    module = build(*edit, *REAL, whole=True)
    assert name in {symbol.split(".")[0] for symbol in module.imports}
    assert (module.plan.effect.new_variables, module.plan.effect.gone_variables) == ([], [])
    assert module.section(".bss") == b""


def test_without_the_matching_it_would_be_a_new_one(build, monkeypatch):
    monkeypatch.setattr(identity, "align", lambda old, new: set())
    assert "quota" not in build("fair.c", QUOTA, "int quota;").imports


@pytest.mark.parametrize(
    ("complaint", "edit"),
    [
        (
            "whether share is quota",
            ("fair.c", " quota", " share", "fair.c", "\tquota = percent", "\tshare = percent + 1"),
        ),
        (
            "whether limits is quota",
            (
                *("fair.c", QUOTA, "static struct { long quota; } limits;"),
                *("fair.c", "> quota", "> limits.quota", "fair.c", "\tquota", "\tlimits.quota"),
            ),
        ),
        (
            "whether quota is the variable of that name",
            ("fair.c", TICKS, TICKS + QUOTA + "quota++;"),
        ),
        (
            "whether jiffies is the variable of that name",
            (
                "fair.c",
                "\treturn value *",
                "\tstatic unsigned long jiffies;\n\tjiffies++;\n\treturn value *",
            ),
        ),
        (
            "whether ticks is the variable of that name",
            (
                "fair.c",
                TICKS,
                "\t{ static int ticks; rq->nr_running = ticks++; }\n" + TICKS + "rq->state = 0;",
            ),
        ),
        ("quota has a new size", ("fair.c", QUOTA, "static long quota;")),
        (
            "quota moved from .bss to .data..percpu",
            ("fair.c", QUOTA, "static DEFINE_PER_CPU(int, quota);"),
        ),
        (
            "imbalance has a new type",
            ("core.c", "static long imbalance;", "static char *imbalance;"),
        ),
        (
            "nohz has a new type",
            ("fair.c", "idle_cpus;\n\tint\tnext_balance;", "next_balance;\n\tint\tidle_cpus;"),
        ),
        ("quota has a new alignment", ("fair.c", QUOTA, "static int quota __aligned(8192);")),
        ("never_read was never read", ("core.c", "weights[nice]", "weights[nice] + never_read")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_doubt_is_a_refusal(refused, complaint, edit):
    refused(complaint, *edit)


def test_names_that_change_places_are_refused(refused):
    refused(
        "whether quota is ticks",
        *("fair.c", "ticks", "SWAP", "fair.c", " quota", " ticks", "fair.c", "\tquota", "\tticks"),
        *("fair.c", "SWAP", "quota"),
    )


def test_a_variable_that_is_left_declared_is_not_its_successor(build):
    """This follows the remedy for an unclear variable."""
    module = build(
        *("fair.c", QUOTA, "static int quota __maybe_unused;\nstatic int share;"),
        *("fair.c", "> quota", "> share", "fair.c", "\tquota", "\tshare"),
    )
    assert (module.plan.effect.new_variables, module.plan.effect.gone_variables) == (
        ["share"],
        [],
    )
    assert "quota" not in module.imports and module.section(".bss") == bytes(4)


def uses(module, function):
    (atom,) = (a for key, a in module.plan.program.functions.items() if key.name == function)
    return {key.name for key in atom.uses()}


@pytest.mark.parametrize("back", ["", "void plugsched_teardown(void) { quota = wider; }"])
def test_a_hook_reads_the_live_value_of_a_variable_that_nothing_writes(build, back):
    module = build(
        *("fair.c", QUOTA, "static int quota __maybe_unused;\nstatic long wider;"),
        *("fair.c", "> quota", "> wider", "fair.c", "\tquota", "\twider"),
        *("fair.c", "", "int plugsched_setup(void) { wider = quota; return 0; }\n" + back),
    )
    assert uses(module, "plugsched_setup") >= {"quota", "wider"} and "quota" in module.imports


def test_a_variable_that_nothing_reads_is_still_written_for_the_rollback(build):
    module = build("fair.c", "++ticks > quota", "++ticks > 5")
    assert module.changed == {"task_tick_fair"} and "quota" in uses(module, "set_quota")


def test_a_variable_that_is_removed_is_listed(build):
    module = build(
        "fair.c",
        "++ticks > quota",
        "++ticks > 5",
        "fair.c",
        QUOTA,
        "",
        "fair.c",
        "quota = percent",
        "jiffies = percent",
    )
    assert module.plan.effect.gone_variables == ["quota"]


def once_flags(module):
    old, new = module.plan.boundary.kernel.program, module.plan.program
    lines = sorted(
        old.declaration(a).line for a in old.variables.values() if a.section == ".data..once"
    )
    flags = [key for key, atom in new.variables.items() if atom.section == ".data..once"]
    flags.sort(key=lambda key: new.declaration(new.variables[key]).line)
    return [
        lines.index(old.declaration(old.variables[key]).line) if key in old.variables else None
        for key in flags
    ]


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ('\tif (!rq)\n\t\tprintk_once("new");\n' + FIRST + SECOND, [None, 0, 1]),
        (SECOND + FIRST, [1, 0]),
        (SECOND, [1]),
        (FIRST.replace("with a", "with some") + SECOND, [None, 1]),
        (FIRST.replace("\n\t\t", " { /* Reworded. */ ").replace(";", "; }") + SECOND, [0, 1]),
        (FIRST + SECOND + FIRST.replace("p->prio", "flags"), [0, 1, None]),
    ],
)
def test_a_once_flag_belongs_to_its_message(build, text, flags):
    """`flags` has the position in vmlinux of each message's flag, or None for a new flag."""
    module = build("fair.c", FIRST + SECOND, text, *REAL)
    assert once_flags(module) == flags
    assert len(module.section(".data..once")) == flags.count(None)


def test_a_once_flag_follows_its_message_into_another_function(build):
    helper = "static noinline void check(struct task *p)\n{\n" + FIRST + "}\n"
    module = build("fair.c", FIRST, "\tcheck(p);\n", "fair.c", QUOTA, f"{QUOTA}\n{helper}")
    assert once_flags(module) == [0, 1]


def test_a_new_initial_value_of_a_hidden_variable_takes_effect(build):
    module = build("fair.c", '"tick", 10', '"tick", 99')
    assert (module.changed, module.section(".data")) == ({"task_tick_fair"}, b"c\0\0\0")


def test_a_function_keeps_its_entry_when_it_loses_static(build):
    module = build("fair.c", "static void task_tick_fair", "void task_tick_fair", *REAL, whole=True)
    assert "task_tick_fair" in {key.name for key in module.plan.redirected}
    assert (module.plan.added, module.plan.removed) == (set(), set())
