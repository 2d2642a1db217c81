# SPDX-License-Identifier: GPL-2.0
"""The test schedulers, as edits that find their place in any 6.12.y source, patched or not.

Those that the tests of a swap use find it in the other series too.
"""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from plugsched.edit.linux import Linux

MODULES = Path(__file__).with_name("modules")

# One function from each part of the scheduler that must be editable, by each name that it has had.
WITNESSED = {
    "fair": ("enqueue_task_fair",),
    "real-time": ("enqueue_task_rt",),
    "deadline": ("enqueue_task_dl",),
    "stop": ("enqueue_task_stop",),
    "idle": ("set_next_task_idle",),
    "PELT": ("__update_load_avg_se",),
    "load balancing": ("sched_balance_rq", "load_balance"),
    "wakeup": ("try_to_wake_up",),
    "tick": ("sched_tick", "scheduler_tick"),
    "cgroup handlers": ("cpu_weight_write_u64",),
    "topology": ("build_sched_domains",),
    "__schedule": ("__schedule",),
}
_EARLY_INCLUDE = '#include "cpudeadline.h"\n'  # of sched.h


@dataclass(frozen=True)
class Source:
    """The kernel/sched of a workspace."""

    directory: Path
    linux: Linux | None = None

    def elsewhere(self, name: str) -> str:
        """Take another file of Linux in. Returns what the other methods know it by."""
        assert self.linux
        self.linux.supply(name, self.directory.parents[1])
        return f"../../{name}"

    def replace(self, file: str, old: str, new: str) -> None:
        text = (self.directory / file).read_text()
        assert old in text, f"{file} has no {old!r}"
        (self.directory / file).write_text(text.replace(old, new))

    def append(self, file: str, text: str) -> None:
        with (self.directory / file).open("a") as stream:
            stream.write(f"\n{text}\n")

    def _heads(self, file: str, function: str) -> set[str]:
        head = rf"^(?:\w[^\n;]*\b)?{re.escape(function)}[(,][^;{{}}]*\n{{\n"
        return set(re.findall(head, (self.directory / file).read_text(), re.MULTILINE))

    def defines(self, file: str, function: str) -> bool:
        return bool(self._heads(file, function))

    def definitions(self, *functions: str) -> list[tuple[str, str]]:
        """The file and the name of those among the functions that this series has."""
        files = sorted(path.name for path in self.directory.glob("*.c"))
        return [(file, name) for name in functions for file in files if self.defines(file, name)]

    def start_with(self, file: str, function: str, code: str) -> None:
        """Put code first in each definition of a function."""
        heads = self._heads(file, function)
        assert heads, f"{file} does not define {function}"
        for found in heads:
            self.replace(file, f"\n{found}", f"\n{found}\t{code}\n")

    def add(self, *names: str) -> None:
        for name in names:
            shutil.copy(MODULES / name, self.directory)


def comments(source: Source) -> None:
    """Moves every line of core.c and fair.c, and changes nothing."""
    for file in ("core.c", "fair.c"):
        source.replace(file, '#include "sched.h"\n', '#include "sched.h"\n/*\n * Moved.\n */\n')


def witness(source: Source) -> None:
    source.add("witness.c", "witness.h", "series.h")
    source.append("Makefile", "obj-y += witness.o")
    source.replace("sched.h", _EARLY_INCLUDE, f'{_EARLY_INCLUDE}#include "witness.h"\n')
    for site, names in enumerate(WITNESSED.values()):
        source.start_with(*source.definitions(*names)[0], f"witness_hit({site});")
    source.start_with("fair.c", "task_tick_fair", "witness_tick(curr);")
    (place,) = source.definitions("sched_get_priority_min")
    source.start_with(*place, "witness_wait(); if (policy) return 5;")


def fix(source: Source) -> None:
    """One function, far from the run queues: 'chrt -m' shows 7 as a lowest priority."""
    (place,) = source.definitions("sched_get_priority_min")
    source.start_with(*place, "if (policy == SCHED_FIFO) return 7;")


def ring(source: Source) -> None:
    source.add("ring.h", "series.h")
    marker = "\trb_entry((node), struct sched_entity, run_node)\n"
    source.replace("fair.c", marker, f'{marker}#include "ring.h"\n')
    # EEVDF keeps a sum over the queue, and CFS looks beyond the first entity.
    sums = source.definitions("avg_vruntime_add", "sum_w_vruntime_add")
    add = f"{sums[0][1]}(cfs_rq, se);" if sums else ""
    changes = {
        "__enqueue_entity": f"{add} ring_add(cfs_rq, se); return;",
        "__dequeue_entity": f"ring_del(cfs_rq, se); {add.replace('_add', '_sub')} return;",
        "__pick_root_entity": "return __pick_first_entity(cfs_rq);",
        "pick_eevdf": "return ring_pick(cfs_rq);",
        "__pick_next_entity": "return NULL;",
    }
    for file, function in source.definitions(*changes):
        source.start_with(file, function, changes[function])
    if source.definitions("dequeue_entities"):
        source.replace("fair.c", "min_vruntime_cb_propagate(&se->run_node, NULL);", "{ }")


_RELAY = """
static enum hrtimer_restart relay(struct hrtimer *timer)
{
	return root_task_group.cfs_bandwidth.period_timer.function(timer);
}

"""


def relay(source: Source) -> None:
    """The ring and the witness, and new groups' period timers get another callback, for good."""
    ring(source)
    witness(source)
    marker = "static enum hrtimer_restart sched_cfs_period_timer("
    source.replace("fair.c", marker, _RELAY + marker)
    source.replace(
        "fair.c", "= sched_cfs_period_timer;", "= parent ? relay : sched_cfs_period_timer;"
    )


def starve(source: Source) -> None:
    """After 'chrt -m', no fair task runs again, and that chrt is inside the module for good."""
    source.replace("sched.h", _EARLY_INCLUDE, f"{_EARLY_INCLUDE}extern bool starving;\n")
    source.append("fair.c", "bool starving;")
    for place in source.definitions("pick_task_fair", "pick_next_task_fair"):
        source.start_with(*place, "if (starving) return NULL;")
    trap = "if (!policy) { starving = true; schedule_timeout_uninterruptible(2); }"
    source.start_with(*source.definitions("sched_get_priority_min")[0], trap)


def contract(source: Source) -> None:
    """Edits that are easy to get wrong without a reboot. It works in a rebuilt kernel too."""
    source.replace("fair.c", "static struct static_key __cfs_b", "struct static_key __cfs_b")
    source.replace("topology.c", "static struct cpumask\t\t***sched_d", "struct cpumask ***sched_d")
    source.replace("topology.c", "imbalance_pct = 117", "imbalance_pct = 133")

    message = "if (current->comm[0] == 'Z') printk_deferred_once(\"probe: a new message\\n\");"
    source.start_with("stats.h", "check_schedstat_required", message)

    marker = "static inline int __normal_prio("
    source.replace("syscalls.c", marker, (MODULES / "probes.h").read_text() + marker)
    source.start_with("syscalls.c", "sched_get_priority_min", "if (!policy) probe_all();")


_PUBLISHED_OPTIONS = """
config SCHED_PUBLISHED
	def_bool y
config SCHED_PUBLISHED_LIMIT
	int "A limit"
	depends on SCHED_PUBLISHED
	default 7
config SCHED_PUBLISHED_WORD
	string "A word"
	default "$(shell,echo hello)"
"""


def _new_fields(source: Source) -> None:
    """Each lies where it moves old ones."""
    header, topology = (source.elsewhere(f"include/linux/sched{n}.h") for n in ("", "/topology"))
    for file, before, field in (
        (header, "\tconst struct sched_class\t*sched_class;", "long generation; char big[5000];"),
        (header, "\tunsigned\t\t\tin_execve:1;", "unsigned is_odd:1;"),
        (header, "\tstruct rb_node\t\t\trun_node;", "struct list_head listed_node;"),
        (header, "\tu64\t\t\t\twait_start;", "u64 cleared;"),
        ("sched.h", "\tstruct rb_root_cached\ttasks_timeline;", "struct list_head listed;"),
        ("sched.h", "\tu64\t\t\tnr_switches", "u64 ticks;"),
        ("sched.h", "\tstruct task_group\t*parent;", "int serial;"),
        (topology, "\tunsigned long min_interval;", "int width, balanced;"),
        ("sched.h", "\tunsigned int\t\tgroup_weight;", "int mark;"),
    ):
        source.replace(file, before, f"\t{field}\n{before}")

    declarations = "struct rq; void published_tick(struct rq *rq, struct sched_entity *curr);\n"
    declarations += "extern atomic_t published_serials, published_freed;\n"
    source.replace("sched.h", _EARLY_INCLUDE, _EARLY_INCLUDE + declarations)
    for function, code in {
        "account_entity_enqueue": "list_add(&se->listed_node, &cfs_rq->listed);",
        "account_entity_dequeue": "list_del(&se->listed_node);",
        "init_cfs_rq": "INIT_LIST_HEAD(&cfs_rq->listed);",
        "task_tick_fair": "published_tick(rq, &curr->se); curr->stats.cleared = 1;",
        "alloc_fair_sched_group": "tg->serial = atomic_inc_return(&published_serials);",
        "free_fair_sched_group": "atomic_add(tg->serial, &published_freed);",
    }.items():
        source.start_with("fair.c", function, code)

    source.replace(
        "topology.c", "\t\t.busy_factor", "\t\t.width = 10 * sd_weight,\n\t\t.busy_factor"
    )
    source.start_with("topology.c", "init_sched_groups_capacity", "sd->groups->mark += 3;")
    source.start_with(*source.definitions(*WITNESSED["load balancing"])[0], "sd->balanced = 1;")

    forked = "\tp->start_time = ktime_get_ns();\n"
    code = "p->big[4999] = ++p->generation; p->is_odd = !p->is_odd; p->big[0] = p->stats.cleared;"
    source.replace(source.elsewhere("kernel/fork.c"), forked, f"{forked}\t{code}\n")
    shown = 'P(generation); P(is_odd); __PS("last", p->big[4999]); __PS("cleared", p->big[0]);'
    shown += ' __PS("serial", task_group(p)->serial); __PS("ticks", task_rq(p)->ticks);'
    shown += " scoped_guard(rcu) { struct sched_domain *sd = rcu_dereference(cpu_rq(0)->sd);"
    shown += (
        ' if (sd) { __PS("domain", sd->width + sd->balanced); __PS("mark", sd->groups->mark); } }'
    )
    source.replace("debug.c", "\tP(se.load.weight);\n", f"\tP(se.load.weight);\n\t{shown}\n")


def grown(source: Source) -> None:
    """What patches add when they are written for a rebuilt kernel. It fits every series."""
    source.add("published.c", "series.h")
    source.append("Makefile", "obj-$(CONFIG_SCHED_PUBLISHED) += published.o")
    source.append(source.elsewhere("init/Kconfig"), _PUBLISHED_OPTIONS)
    _new_fields(source)

    files, sysctls = (
        "struct cftype cpu_files[] = {\n",
        "struct ctl_table sched_fair_sysctls[] = {\n",
    )
    reader = "static u64 serial_read(struct cgroup_subsys_state *css, struct cftype *cft)"
    reader += " { return css_tg(css)->serial; }"
    entry = '{ .name = "serial", .read_u64 = serial_read },'
    source.replace("core.c", f"static {files}", f"{reader}\nstatic {files}{entry}\n")
    entry = '{ .procname = "sched_published_serials", .data = &published_serials,'
    entry += " .maxlen = sizeof(int), .mode = 0444, .proc_handler = proc_dointvec },"
    source.replace("fair.c", sysctls, f"{sysctls}{entry}\n")

    early = "SCHED_FEAT(NEXT_BUDDY, "
    source.replace("features.h", early, f"SCHED_FEAT(PUBLISHED, true)\n{early}")


def published(source: Source) -> None:
    """Some of each thing that such patches do: those additions, and new defaults."""
    grown(source)
    source.replace("features.h", "SCHED_FEAT(NEXT_BUDDY, false)", "SCHED_FEAT(NEXT_BUDDY, true)")
    source.replace("fair.c", "= 700000ULL;", "= 400000ULL;")
    source.replace("fair.c", "= 500000UL;", "= 300000UL;")
    source.replace("fair.c", "= 5000UL;", "= 3000UL;")
    source.replace("core.c", " 335,", " 336,")


def republished(source: Source) -> None:
    """The same names, in other places and with other defaults."""
    published(source)
    source.replace("../../include/linux/sched.h", "long generation;", "long first, generation;")
    source.replace("fair.c", "= 3000UL;", "= 2000UL;")


def waiting(source: Source) -> None:
    """Changes three functions in which tasks wait without limit."""
    code = 'asm volatile("nop");'
    for file, functions in {
        "kernel/futex/waitwake.c": ("futex_wait_queue", "futex_do_wait"),
        "net/ipv4/inet_connection_sock.c": ("inet_csk_wait_for_connect",),
        "kernel/exit.c": ("do_wait",),
    }.items():
        own = source.elsewhere(file)
        source.start_with(own, next(f for f in functions if source.defines(own, f)), code)


def less_real_time(source: Source) -> None:
    source.replace("rt.c", "sysctl_sched_rt_runtime = 950000", "sysctl_sched_rt_runtime = 750000")


def parameters(source: Source) -> None:
    """A fix, with one boot parameter that is new and one that is handled in another way."""
    fix(source)
    handler = "static int __init parse_new(char *text) { sysctl_sched_nr_migrate = 1; return 1; }"
    source.append("core.c", f'{handler}\n__setup("sched_new=", parse_new);')
    source.start_with("core.c", "setup_schedstats", 'pr_info("%s", str);')


def compact(source: Source) -> None:
    """Fields that fit holes, and timers. It fits every series."""
    header = source.elsewhere("include/linux/sched.h")
    for file, record, fields in (
        (header, "task_struct", "int depth;"),
        (header, "sched_entity", "unsigned short ticks;"),
        (header, "sched_rt_entity", "struct hrtimer nag; int nags;"),
        ("sched.h", "cfs_rq", "unsigned int picks;"),
        ("sched.h", "rq", "struct hrtimer beat; int beats;"),
    ):
        source.replace(file, f"\nstruct {record} {{\n", f"\nstruct {record} {{\n\t{fields}\n")

    mode = "CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD"
    setup = f"hrtimer_init(timer, {mode}); timer->function = \\1"
    if "hrtimer_setup(" in (source.directory / "core.c").read_text():
        setup = f"hrtimer_setup(timer, \\1, {mode})"
    timers = re.sub(r"SET_UP\(timer, (\w+)\)", setup, (MODULES / "beats.h").read_text())
    marker = "DEFINE_PER_CPU_SHARED_ALIGNED(struct rq, runqueues);\n"
    source.replace("core.c", marker, marker + timers)
    source.replace("core.c", "\t\thrtick_rq_init(rq);", "\t\thrtick_rq_init(rq); beat_rq_init(rq);")
    source.start_with("core.c", "sched_fork", "p->depth++; nag_task_init(p);")
    source.start_with(*source.definitions(*WITNESSED["tick"])[0], "beats_tick(this_rq(), current);")
    source.start_with("fair.c", "task_tick_fair", "curr->se.ticks++; curr->se.cfs_rq->picks++;")

    shown = 'P(depth); __PS("ticks", p->se.ticks); __PS("picks", p->se.cfs_rq->picks);'
    shown += ' __PS("beats", task_rq(p)->beats); __PS("nags", p->rt.nags);'
    source.replace("debug.c", "\tP(se.load.weight);\n", f"\tP(se.load.weight);\n\t{shown}\n")


def recompact(source: Source) -> None:
    """The same fields, one of which a hook sets while the predecessor still runs."""
    compact(source)
    first = "scoped_guard(rcu) find_task_by_pid_ns(1, &init_pid_ns)->depth = 1000;"
    source.append(
        "core.c", f"#include <plugsched.h>\nint plugsched_setup(void) {{ {first} return 0; }}"
    )
