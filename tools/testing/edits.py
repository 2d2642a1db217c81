# SPDX-License-Identifier: GPL-2.0
"""The test schedulers, as edits that find their place in any 6.12.y source, patched or not."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

MODULES = Path(__file__).with_name("modules")

# One function from each part of the scheduler that must be editable.
WITNESSED = {
    "fair": ("fair.c", "enqueue_task_fair"),
    "real-time": ("rt.c", "enqueue_task_rt"),
    "deadline": ("deadline.c", "enqueue_task_dl"),
    "stop": ("stop_task.c", "enqueue_task_stop"),
    "idle": ("idle.c", "set_next_task_idle"),
    "PELT": ("pelt.c", "__update_load_avg_se"),
    "load balancing": ("fair.c", "sched_balance_rq"),
    "wakeup": ("core.c", "try_to_wake_up"),
    "tick": ("core.c", "sched_tick"),
    "cgroup handlers": ("core.c", "cpu_weight_write_u64"),
    "topology": ("topology.c", "build_sched_domains"),
    "__schedule": ("core.c", "__schedule"),
}


@dataclass(frozen=True)
class Source:
    """The kernel/sched of a workspace."""

    directory: Path

    def replace(self, file: str, old: str, new: str) -> None:
        text = (self.directory / file).read_text()
        assert old in text, f"{file} has no {old!r}"
        (self.directory / file).write_text(text.replace(old, new))

    def append(self, file: str, text: str) -> None:
        with (self.directory / file).open("a") as stream:
            stream.write(f"\n{text}\n")

    def start_with(self, file: str, function: str, code: str) -> None:
        """Put code first in each definition of a function."""
        head = rf"^(?:\w[^\n;]*\b)?{re.escape(function)}[(,][^;{{}}]*\n{{\n"
        text = (self.directory / file).read_text()
        heads = set(re.findall(head, text, re.MULTILINE))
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
    source.add("witness.c", "witness.h")
    source.append("Makefile", "obj-y += witness.o")
    source.replace("sched.h", '#include "ext.h"\n', '#include "ext.h"\n#include "witness.h"\n')
    for site, (file, function) in enumerate(WITNESSED.values()):
        source.start_with(file, function, f"witness_hit({site});")
    source.start_with("fair.c", "task_tick_fair", "witness_tick(curr);")
    source.start_with(
        "syscalls.c", "sched_get_priority_min", "witness_wait(); if (policy) return 5;"
    )


def ring(source: Source) -> None:
    source.add("ring.h")
    marker = "static inline void __min_vruntime_update("
    source.replace("fair.c", marker, f'#include "ring.h"\n\n{marker}')
    for function, code in {
        "__enqueue_entity": "avg_vruntime_add(cfs_rq, se); ring_add(cfs_rq, se); return;",
        "__dequeue_entity": "ring_del(cfs_rq, se); avg_vruntime_sub(cfs_rq, se); return;",
        "__pick_root_entity": "return __pick_first_entity(cfs_rq);",
        "pick_eevdf": "return ring_pick(cfs_rq);",
    }.items():
        source.start_with("fair.c", function, code)
    source.replace("fair.c", "min_vruntime_cb_propagate(&se->run_node, NULL);", "{ }")


def starve(source: Source) -> None:
    """After 'chrt -m', no fair task runs again, and that chrt is inside the module for good."""
    source.replace("sched.h", '#include "ext.h"\n', '#include "ext.h"\nextern bool starving;\n')
    source.append("fair.c", "bool starving;")
    for function in ("pick_task_fair", "pick_next_task_fair"):
        source.start_with("fair.c", function, "if (starving) return NULL;")
    trap = "if (!policy) { starving = true; schedule_timeout_uninterruptible(2); }"
    source.start_with("syscalls.c", "sched_get_priority_min", trap)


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
