# SPDX-License-Identifier: GPL-2.0
"""Draw shell commands at random. The kernel may refuse one, as the others can be in its way."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from ..testing.measure import CGROUPS, FEATURES

# How often each is switched to; None is the built-in one. The witness is slow to set up.
_WEIGHTS = {"bvt": 8, "tiny": 8, "witness": 1, None: 8}
SCHEDULERS = tuple(filter(None, _WEIGHTS))
ROLLBACK = "for file in /sys/module/*/plugsched/enabled; do echo 0 > $file; done"
GROUPS = ("a", "a/inner", "b", "c")
STALLING = "stalls"  # a tenant that no cpuset keeps off the first core
_CPUS = "/sys/devices/system/cpu"
_FEATURES = ("STEAL", "STEAL_FAR", "RT_PULL_SPARSE", "NI_SKIP", "SIS_SPARSE", "DELAY_DEQUEUE")
_SYSCTLS: dict[str, Sequence[int | str]] = {
    "sched_steal": (0, 1, 1),
    "sched_steal_node_limit": (0, 2, 2),
    "sched_schedstats": (0, 1),
    "sched_autogroup_enabled": (0, 1),
    "sched_core_kernel_protection": ("off", "on", "strict", "auto", "syscall", "irq,kvm"),
    "sched_core_solo": (0, 1, 1, 1),
}
_STALLS = ("pi", "invert", "weight", "sqpoll", "busypoll", "vhost", "yield", "pipe")
_STRESSORS = ("affinity", "fork", "futex", "nice", "resched", "schedpolicy", "switch", "yield")


class Action(NamedTuple):
    kind: str
    command: str


def swaps(random: Random, count: int) -> Iterator[Action]:
    """From the built-in scheduler, through `count` switches."""
    running = None
    for _ in range(count):
        others = [name for name in _WEIGHTS if name != running]
        (name,) = random.choices(others, [_WEIGHTS[name] for name in others])
        directory = f"/sys/module/{name or running}/plugsched"
        if not name:
            yield Action("rollback", f"echo 0 > {directory}/enabled")
        elif random.random() < 0.005:
            load = f"insmod /{name}.ko trap=1"
            yield Action("reload", f"rmmod {name}; {load} || {{ {load} enable=0; false; }}")
        elif random.random() < 0.02:
            trial = f"echo 3600 > {directory}/trial && echo confirm > {directory}/trial"
            yield Action("trial", trial)
        else:
            kind = "update" if running else "swap"
            yield Action(f"{kind} to {name}", f"echo 1 > {directory}/enabled")
        running = name


def disturbances(random: Random, pids: Sequence[int], cpus: int, kvm: bool) -> list[Action]:
    """One of each kind, in any order."""

    def group() -> str:
        return f"{CGROUPS}/{random.choice(GROUPS)}"

    cpu, sysctl = f"{_CPUS}/cpu{random.randrange(1, cpus)}/online", random.choice(list(_SYSCTLS))
    quota = random.choice(("max", "max", "20000 100000", "5000 10000"))
    # With full preemption, a switch takes several tries.
    (preemption,) = random.choices(("none", "voluntary", "full"), (2, 2, 1))
    low = random.randrange(cpus)
    stress = (
        f"/usr/bin/stress-ng --quiet --temp-path /tmp --timeout 2 --{random.choice(_STRESSORS)}"
    )
    nested = f"nested {random.choice(('spin', 'exits'))}"
    passing, stalling = f"{group()}/passing", f"{CGROUPS}/{STALLING}"
    actions = {
        "tag": f"echo {random.random() < 0.7:d} > {group()}/cpu.tag",
        "move": f"echo {random.choice(pids)} > {group()}/tasks/cgroup.procs",
        "passing cgroup": f"mkdir {passing} && {{ echo 1 > {passing}/cpu.tag && "
        f"spawn {passing} load fork 2 1; status=$?; "
        f"until rmdir {passing}; do usleep 100000; done; [ $status = 0 ]; }}",
        "feature": f"echo {random.choice(('', 'NO_'))}{random.choice(_FEATURES)} > {FEATURES}",
        "sysctl": f"sysctl -qw kernel.{sysctl}={random.choice(_SYSCTLS[sysctl])}",
        "preemption": f"echo {preemption} > /sys/kernel/debug/sched/preempt",
        "CPU hotplug": f"echo 0 > {cpu} && usleep 300000 && echo 1 > {cpu}",
        "SMT hotplug": f"echo off > {_CPUS}/smt/control; status=$?; usleep 300000; "
        f"echo on > {_CPUS}/smt/control && [ $status = 0 ]",
        "cpuset": f"echo {low}-{random.randrange(low, cpus)} > {group()}/cpuset.cpus",
        "quota": f"echo {quota} > {group()}/cpu.max",
        "weight": f"echo {random.choice((30, 100, 300))} > {group()}/cpu.weight",
        "stress-ng": f"spawn {group()}/tasks {stress} 2",
        "real-time": f"spawn {group()}/tasks chrt -f {random.randrange(1, 9)} load burst 1 1",
        "stall": f"spawn {stalling} progress {random.choice(_STALLS)} 1 1000",
        "deadline": "load deadline 1 1",
    }
    if kvm:
        actions["nested guest"] = f"spawn {group()}/tasks sh -c 'timeout 2 {nested}; [ $? = 143 ]'"
    return random.sample([Action(*item) for item in actions.items()], len(actions))
