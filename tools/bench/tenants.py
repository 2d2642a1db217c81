# SPDX-License-Identifier: GPL-2.0
"""Core scheduling and kernel protection."""

import re
from collections.abc import Iterator
from functools import partial

from ..testing import kernels
from ..testing.measure import CGROUPS, keep_core_scheduling_on, make_cgroups
from ..testing.vm.guest import Guest
from ..testing.vm.machine import Machine
from .context import Bench
from .figures import Figure, interleaved, time_unit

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
        image, machine = kernels.patched(flavour).image, Machine(cores=2, threads=2)
        with bench.boot(image, machine, name="bench-sharing", cmdline="schedstats=enable") as guest:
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


def _sysbench_cpu(guest: Guest) -> float:
    command = "/usr/bin/sysbench --threads=2 --time=2 cpu --cpu-max-prime=2000 run"
    rates = re.findall(r"events per second: *([\d.]+)", _as_both_tenants(guest, command))
    return sum(map(float, rates))


def _pipe_calls(guest: Guest) -> float:
    """Four processes write to a pipe and read it back, until the slowest is done."""
    output = _as_both_tenants(guest, "sh -c 'repeat pipe 20000 & repeat pipe 20000; wait'")
    return 4e9 / max(map(float, output.split()))


def protection(bench: Bench) -> Iterator[Figure]:
    """Two tenants of two threads on one core, relative to no tags."""
    settings = {
        "no tags": _setting(""),
        **{
            f"both tagged, {m}": _setting("ab", m)
            for m in ("off", "syscall", "irq", "on", "strict")
        },
        "one tagged, on": _setting("a"),
        "SMT off": _setting("", smt="off"),
    }
    image, machine = kernels.patched().image, Machine(cores=1, threads=2)
    with bench.boot(image, machine, name="bench-protection", host_usr=True) as guest:
        make_cgroups(guest, "a", "b")
        unit = time_unit(guest, "events/s")
        for name, load in {"sysbench cpu": _sysbench_cpu, "pipe calls": _pipe_calls}.items():
            measure = partial(load, guest)
            baseline, *others = interleaved(guest, name, unit, settings, measure, ROUNDS)
            yield baseline
            yield from (figure.paired_with(baseline) for figure in others)
