# SPDX-License-Identifier: GPL-2.0
"""How tenants share cores, and how long it takes to make one."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ..testing.measure import (
    CGROUPS,
    allow_solo,
    keep_core_scheduling_on,
    make_cgroups,
    start,
    wait_until,
)
from ..testing.vm.guest import Guest
from ..testing.vm.machine import COUNTING, ONE_CORE, TWO_CORES
from .context import Bench
from .figures import Figure, instructions_each_second, time_unit

ROUNDS = 6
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
            if flavour == "default":
                allow_solo(guest, False)  # or a host that suspends a CPU makes its core solo
            for test, patterns in _SELFTESTS:
                logs = "".join(
                    guest.attempt(f"core_pick_test -t {test}").output for _ in range(ROUNDS)
                )
                for name, pattern in patterns.items():
                    found = [float(text.rpartition(":")[2]) for text in re.findall(pattern, logs)]
                    yield Figure.median_of(f"{test}, {flavour}: {name}", found, "%")


def tagging(bench: Bench) -> Iterator[Figure]:
    """A write to the cpu.tag of a cgroup with ten threads, as other threads fill the machine."""
    machine = replace(ONE_CORE, node_megabytes=6144)
    with bench.boot("default", machine, name="bench-tagging") as guest:
        guest.run("sysctl -qw kernel.pid_max=200000 kernel.threads-max=200000")
        keep_core_scheduling_on(guest)
        make_cgroups(guest, "a", "others")
        start(guest, "load sleep 10", "a")

        def write() -> float:
            guest.run(f"echo 0 > {CGROUPS}/a/cpu.tag")
            return float(guest.run(f"repeat write 1 3> {CGROUPS}/a/cpu.tag")) / 1000

        def figure(name: str) -> Figure:
            samples = [write() for _ in range(3 * ROUNDS)]
            return Figure.median_of(name, samples, time_unit(guest, "us"))

        alone = figure("no other threads")
        for _ in range(5):
            start(guest, "load sleep 20000", "others")
        threads = "$(cut -d' ' -f4 /proc/loadavg | cut -d/ -f2)"
        wait_until(guest, f"[ {threads} -gt 100000 ]", 900)
        guest.run("sleep 10")
        crowded = figure("100,000 other threads")
    yield from (alone, crowded, crowded.over(alone, at_most=2))


def _counts(guest: Guest, cgroup: str) -> dict[str, float]:
    """Instructions for a step of the ping-pong and for a fork, in a tenant."""
    command = f"sleep 3; spawn {CGROUPS}/{cgroup} taskset 1 repeat"
    rounds = {"pingpong": 5000, "fork": 200}
    return {kind: float(guest.run(f"{command} {kind} {count}")) for kind, count in rounds.items()}


def policy(bench: Bench) -> Iterator[Figure]:
    """A context switch and a fork in a tenant: beside 10,000 others, and under schedaudit."""
    machine = replace(ONE_CORE, node_megabytes=2048)
    with bench.boot("default", machine, name="bench-policy", accel=COUNTING) as guest:
        guest.run(f"cd {CGROUPS}; mkdir pods pods/0; echo 1 > pods/cpu.tag.children")
        found = {"alone": _counts(guest, "pods/0")}

        auditor = start(guest, "schedaudit --expect 'pods/*' --prometheus /tmp/audit.prom")
        wait_until(guest, "[ -e /tmp/audit.prom ]")
        found["audited"] = _counts(guest, "pods/0")
        idle = instructions_each_second(guest, auditor)
        memory = int(
            guest.run(f"awk '/^VmRSS/ {{ print $2 }}' /proc/{auditor}/status; kill {auditor}")
        )

        guest.run(f"cd {CGROUPS}/pods; seq 10000 | xargs mkdir", timeout=900)
        found["10,000 tenants"] = _counts(guest, "pods/0")

    for kind in found["alone"]:
        alone, audited, crowded = (
            Figure(f"{kind}, {name}", own[kind], "instructions") for name, own in found.items()
        )
        yield from (alone, audited, crowded, audited.over(alone), crowded.over(alone, at_most=1.02))
    yield Figure("schedaudit on an idle host", idle, "instructions/s")
    yield Figure("its memory", memory / 1024, "MiB")
