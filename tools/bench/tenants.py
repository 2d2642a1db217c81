# SPDX-License-Identifier: GPL-2.0
"""Core scheduling and kernel protection."""

import re
from collections.abc import Iterator
from functools import partial

from ..testing.measure import CGROUPS, cpu_count, keep_core_scheduling_on, make_cgroups
from ..testing.vm.guest import Guest
from ..testing.vm.machine import ONE_CORE, TWO_CORES
from .context import Bench
from .figures import Figure, interleaved, repeats, time_unit

ROUNDS = 6
_SMT = "/sys/devices/system/cpu/smt/control"
# What the selftests log: a test's name, what is read from it, and the pattern for that.
_SELFTESTS = (
    ("spinners_gather", {"forced idle": r"(\S+)% forced", "busy": r"(\S+)% busy"}),
    ("nappers_gather", {"forced idle": r"(\S+)% forced", "busy": r"(\S+)% busy"}),
    ("weights_1_to_1", {"of its due": r"(\d+)% of"}),
    ("weights_1_to_3", {"of its due": r"(\d+)% of"}),
    ("weights_1_to_3_with_naps", {"of its due": r"(\d+)% of"}),
)


def sharing(bench: Bench) -> Iterator[Figure]:
    """How two tenants with cookies gather on two cores, and how they share one."""
    for flavour in ("unpatched", "default"):
        with bench.boot(
            flavour, TWO_CORES, name="bench-sharing", cmdline="schedstats=enable"
        ) as guest:
            keep_core_scheduling_on(guest)
            for test, patterns in _SELFTESTS:
                logs = "".join(
                    guest.attempt(f"core_pick_test -t {test}").output for _ in range(ROUNDS)
                )
                for name, pattern in patterns.items():
                    found = [float(text.rpartition(":")[2]) for text in re.findall(pattern, logs)]
                    yield Figure.median_of(f"{test}, {flavour}: {name}", found, "%")


def _setting(tags: str, mode: str = "on", smt: str = "on") -> str:
    writes = "".join(f"echo {name in tags:d} > {CGROUPS}/{name}/cpu.tag; " for name in "ab")
    sysctl = f"sysctl -qw kernel.sched_core_kernel_protection={mode}"
    return f"echo {smt} > {_SMT}; {writes}{sysctl}; usleep 300000"


def _as_both_tenants(guest: Guest, command: str) -> str:
    return guest.run(f"spawn {CGROUPS}/a {command} & spawn {CGROUPS}/b {command}; wait")


def _sysbench_cpu(guest: Guest, threads: int) -> float:
    command = f"/usr/bin/sysbench --threads={threads} --time=2 cpu --cpu-max-prime=2000 run"
    rates = re.findall(r"events per second: *([\d.]+)", _as_both_tenants(guest, command))
    return sum(map(float, rates))


def _pipe_calls(guest: Guest, threads: int) -> float:
    """Each process writes to a pipe and reads it back, until the slowest is done."""
    processes = f"repeat pipe {repeats(guest, 20000)} & " * threads
    times = _as_both_tenants(guest, f"sh -c '{processes}wait'").split()
    return len(times) * 1e9 / max(map(float, times))


def protection(bench: Bench) -> Iterator[Figure]:
    """Two tenants, each with a thread for every CPU of an SMT machine, relative to no tags."""
    settings = {
        "no tags": _setting(""),
        **{
            f"both tagged, {m}": _setting("ab", m)
            for m in ("off", "syscall", "irq", "on", "strict")
        },
        "one tagged, on": _setting("a"),
        "SMT off": _setting("", smt="off"),
    }
    with bench.boot("default", ONE_CORE, name="bench-protection", host_usr=True) as guest:
        make_cgroups(guest, "a", "b")
        unit, threads = time_unit(guest, "events/s"), cpu_count(guest)
        for name, load in {"sysbench cpu": _sysbench_cpu, "pipe calls": _pipe_calls}.items():
            measure = partial(load, guest, threads)
            baseline, *others = interleaved(guest, name, unit, settings, measure, ROUNDS)
            yield baseline
            yield from (figure.paired_with(baseline) for figure in others)
