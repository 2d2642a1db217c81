# SPDX-License-Identifier: GPL-2.0
"""Each edit that cannot be applied is refused by name. Its remedy leads to a module."""

import pytest

HOOK = "\nint plugsched_setup(void)\n{\n\t%s\n\treturn 0;\n}"
ENQUEUE = "rq->nr_running++;"


def hooked(code, above=""):
    return "fair.c", "", above + HOOK % code


REFUSALS = {
    "struct sched_class has the field enqueue_task at another": (
        *("sched.h", "struct sched_class {", "struct sched_class {\nlong x;"),
    ),
    "struct sched_class went from 16 to 24 bytes, through last": (
        *("sched.h", "(struct rq *rq);\n};", "(struct rq *rq);\nlong last;\n};"),
    ),
    "struct rq has the field removed.first at another": (
        *("sched.h", "first;\n\t\tint\t\tsecond;", "second;\n\t\tint\t\tfirst;"),
    ),
    "QUEUE_BUSY went from 1 to 2": ("sched.h", "QUEUE_IDLE,", "QUEUE_IDLE, QUEUE_NEW,"),
    "flag ENQUEUE_RESTORE went from 0x2 to 0x4": ("sched.h", "0x02", "BIT(2)"),
    "flag ENQUEUE_RESTORE went from 0x2 to 0x8": (
        *("sched.h", "#define ENQUEUE_RESTORE\t\t0x02", "enum { ENQUEUE_RESTORE = 8 };"),
    ),
    "flag ENQUEUE_RESTORE is gone": (
        *("sched.h", "ENQUEUE_RESTORE\t\t0x02", "ENQUEUE_KEEP 4\n#define ENQUEUE_BOOST 2"),
        *("fair.c", "ENQUEUE_RESTORE", "ENQUEUE_KEEP"),
    ),
    "flag ENQUEUE_WAKEUP went from 0x1 to 0x4": (
        "core.c",
        "struct rq runq",
        "#undef ENQUEUE_WAKEUP\n#define ENQUEUE_WAKEUP 4\nstruct rq runq",
    ),
    "flag QUEUE_BUSY went from 0x1 to 0x2": (
        "sched.h",
        ", QUEUE_BUSY };",
        " };\n#define QUEUE_BUSY 2",
    ),
    r"plugsched_setup\(\) has the wrong signature": (
        "fair.c",
        "",
        "void plugsched_setup(void) { jiffies++; }",
    ),
    r"sched_init\(\) changed, though its source has not.*a copy of another name": (
        "core.c",
        "void __init",
        "#define init_rt_rq(rq) init_rt_rq(0)\nvoid __init",
    ),
    r"read_counter\(\) changed, but must stay in vmlinux: it may run in an NMI": (
        "clock.c",
        "1000",
        "999",
    ),
    r"rt_mutex_schedule\(\) changed.*sleeping tasks": ("core.c", "= QUEUE_IDLE", "= QUEUE_BUSY"),
    r"arch_idle\(\) changed.*overrides": ("core.c", "jiffies--", "jiffies -= 2"),
    r"sched_init\(\) changed by inlining boot_slice\(\).*only at boot": ("core.c", "+ 4", "+ 5"),
    r"init_rt_rq\(\) changed.*only boot calls it.*plugsched_setup": (
        "fair.c",
        "first = 5",
        "first = 6",
    ),
    r"task_tick_fair\(\) has a new signature, but fair_sched_class": (
        *("fair.c", "task_tick_fair(struct rq *rq)", "task_tick_fair(struct rq *rq, int n)"),
        *("fair.c", "= task_tick_fair", "= (void *)task_tick_fair"),
    ),
    r"task_tick_fair\(\) has moved to .init.text": (
        "fair.c",
        "void task_tick",
        "void __init task_tick",
    ),
    r"report\(\) is also defined outside": ("fair.c", "", "void report(const char *f, int n) { }"),
    "user_limit is also defined outside": ("fair.c", "", "unsigned long user_limit = 1;"),
    r"fast\(\) is new in .noinstr.text, which marks": ("fair.c", "", "noinstr void fast(void) { }"),
    r"odd\(\) is new in .odd, which plugsched does not know": (
        *("fair.c", "", '__section(".odd") void odd(void) { }'),
    ),
    "odd is new in .odd, which plugsched does not know": (
        "fair.c",
        "",
        '__section(".odd") int odd;',
    ),
    "code is new in .sched.text, which plugsched does not": ("fair.c", "", "__sched int code;"),
    "something in .odd, which plugsched does not know": (
        *("fair.c", "", 'asm(".pushsection .odd,\\"a\\"; .long 1; .popsection");'),
    ),
    "knob is new in __param.*Remove module_param": ("fair.c", "", '__section("__param") int knob;'),
    "the entry for set_quota in .initcall7.init": ("fair.c", "", "late_initcall(set_quota);"),
    "the entry for wake_up_process in .export_symbol": (
        "core.c",
        "EXPORT_SYMBOL(wake_up_process);",
        "",
    ),
    "fair_sched_class has a new size.*Edit the functions": (
        "fair.c",
        "= task_tick_fair",
        "= init_rt_rq",
    ),
    "uses nowhere, which vmlinux does not have": hooked("nowhere();", "void nowhere(void);"),
    "uses boot_command_line, which is freed after boot": hooked("printk(boot_command_line);"),
    r"plugsched_setup takes the address of sealed_helper\(\)": hooked(
        "fn = sealed_helper;", "void *fn;"
    ),
    r"table takes the address of sealed_helper\(\)": hooked(
        "printk(table);", "void *table[] = { sealed_helper };"
    ),
    r"keep\.constprop\S* takes the address of sealed_helper\(\)": hooked(
        "keep(sealed_helper, jiffies); keep(sealed_helper, 1);",
        "void *fn;\nstatic noinline void keep(void *f, int n) { fn = f; report(0, n); }",
    ),
    r"lower half of __schedule\(\)": ("core.c", "(prev, next));", "(prev, next));\njiffies++;"),
    r"a stack switch in set_quota\(\)": (
        "fair.c",
        "quota = percent;",
        "quota = !__switch_to_asm(0, 0);",
    ),
    "has one, two in one section": (
        *(
            "fair.c",
            "",
            'asm(".data; .type one, @object; .type two, @object; one: .long 1; two: .long 2");',
        ),
    ),
    "__jump_table in a form that Linux 0.1 does not": (
        *("fair.c", "", 'asm(".pushsection __jump_table,\\"a\\"; .quad jiffies; .popsection");'),
    ),
}


@pytest.mark.parametrize("complaint", REFUSALS)
def test_refusals(refused, complaint):
    refused(complaint, *REFUSALS[complaint])


ACCEPTED = {
    "a field in a hole": (
        *("sched.h", "nr_running;", "nr_running;\nint extra;", "fair.c", ENQUEUE, "rq->extra++;"),
    ),
    "a last enumerator": (
        *(
            "sched.h",
            "QUEUE_BUSY }",
            "QUEUE_BUSY, QUEUE_NEW }",
            "fair.c",
            "= QUEUE_BUSY",
            "= QUEUE_NEW",
        ),
    ),
    "a new flag, in a mask too": (
        *("sched.h", "(ENQUEUE_WAKEUP |", "(ENQUEUE_NEW | ENQUEUE_WAKEUP |"),
        *("sched.h", "#define MAX", "#define ENQUEUE_NEW 4\n#define MAX"),
        *("fair.c", "& ENQUEUE_RESTORE", "& ENQUEUE_ANY"),
    ),
    "a flag spelt differently": ("sched.h", "0x02", "((int)1U << 1)", "fair.c", ENQUEUE, ""),
    "another amount": ("sched.h", "100", "200"),
    "a table of another name": (
        *("core.c", "static int never", "static const int mine[] = { 89, 71 };\nstatic int never"),
        *(
            "core.c",
            "weights[nice]",
            "mine[nice]",
            "core.c",
            "weights[]",
            "weights[] __maybe_unused",
        ),
    ),
    "a value set by a hook": hooked("sysctl_slice = 4;"),
    "boot's function called by a hook": hooked("init_rt_rq(&runqueue);"),
    "a wrapper's address": hooked(
        "fn = wrap;", "void *fn;\nstatic void wrap(void) { sealed_helper(); }"
    ),
    "the address of an unsealed function": hooked("fn = wait_for_disk;", "void *fn;"),
    "a change before the stack switch": (
        "core.c",
        "runqueue.curr = next;",
        "runqueue.curr = next; jiffies++;",
    ),
}


@pytest.mark.parametrize("edit", ACCEPTED)
def test_the_remedies_build(build, edit):
    module = build(*ACCEPTED[edit])
    assert module.changed or module.plan.private
