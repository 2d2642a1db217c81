# SPDX-License-Identifier: GPL-2.0
"""What kernel protection costs."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from ..testing.measure import (
    CGROUPS,
    allow_solo,
    cpu_count,
    make_cgroups,
    make_tenants,
    poll_long_for_halted_guests,
    poll_long_for_sockets,
    progress,
    start,
)
from ..testing.vm.guest import Guest
from ..testing.vm.machine import COUNTING, ONE_CORE
from . import redis
from .context import Bench
from .figures import Figure, interleaved, repeats, time_unit

ROUNDS = 6
_SMT = "/sys/devices/system/cpu/smt/control"
# For each load of programs/progress.c, at most how many times as many rounds one CPU makes.
_STALLS = {
    **dict.fromkeys(("pi", "invert", "weight", "sqpoll", "haltpoll", "busypoll", "vhost"), 2),
    "yield": None,
    "pipe": 1 / 0.9,
}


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


def _threads_of(guest: Guest, kind: str) -> float:
    lines = _as_both_tenants(guest, f"progress {kind} -1 2000").splitlines()
    return sum(int(line.split()[0]) for line in lines) / 2


def _requests(guest: Guest, servers: dict[str, redis.Redis]) -> float:
    """Each tenant has a server, and a client for it."""
    clients = "".join(
        f"spawn {CGROUPS}/{name} {server.client(repeats(guest, 3000))} > /tmp/client-{name} & "
        for name, server in servers.items()
    )
    rows = redis.results(guest.run(f"{clients} wait; cat /tmp/client-*"))
    return len(rows) * min(float(row["rps"]) for row in rows)


def protection(bench: Bench) -> Iterator[Figure]:
    """Two tenants on an SMT machine, relative to no tags and to SMT off."""
    few = {
        "no tags": _setting(""),
        "both tagged, on": _setting("ab"),
        "SMT off": _setting("", smt="off"),
    }
    modes = ("off", "syscall", "irq", "strict")
    many = few | {f"both tagged, {mode}": _setting("ab", mode) for mode in modes}
    many["one tagged, on"] = _setting("a")
    with bench.boot("default", ONE_CORE, name="bench-protection", host_usr=True) as guest:
        make_cgroups(guest, "a", "b")
        unit, threads = time_unit(guest, "events/s"), cpu_count(guest)
        servers = {n: redis.Redis.start(guest, redis.PORT + i, n) for i, n in enumerate("ab")}
        loads: dict[str, tuple[Callable[[], float], dict[str, str]]] = {
            "sysbench cpu": (partial(_sysbench_cpu, guest, threads), many),
            "pipe calls": (partial(_pipe_calls, guest, threads), many),
            "mixed": (partial(_threads_of, guest, "mixed"), few),
            "phases": (partial(_threads_of, guest, "phases"), few),
            "Redis": (partial(_requests, guest, servers), few),
        }
        for name, (measure, settings) in loads.items():
            baseline, *others = interleaved(guest, name, unit, settings, measure, ROUNDS)
            yield baseline
            yield from (figure.paired_with(baseline) for figure in others)
            protected, without_smt = others[:2]
            yield without_smt.paired_with(protected, at_most=1 / 0.9)


def _counted_system_calls(bench: Bench) -> Iterator[Figure]:
    """The instructions of both siblings make the clock, so the host's delays do not count."""
    with bench.boot("default", ONE_CORE, name="bench-stalls", accel=COUNTING) as guest:
        make_tenants(guest, "a")
        rounds = defaultdict(list)
        for _ in range(ROUNDS):
            for name, control, cpu in (("siblings", "on", 1), ("SMT off", "off", 0)):
                guest.run(f"echo {control} > /sys/devices/system/cpu/smt/control")
                rounds[name].append(progress(guest, "pipe", cpu, "a", 1000)[0])
    unit = "rounds in a billion instructions"
    ours, theirs = (Figure.median_of(f"pipe, counted, {n}", v, unit) for n, v in rounds.items())
    yield from (ours, theirs, ours.over(theirs))


def stalls(bench: Bench) -> Iterator[Figure]:
    """A tenant's thread beside one that enters the kernel: on its sibling, and on its own CPU."""
    with bench.boot("default", ONE_CORE, name="bench-stalls") as guest:
        make_tenants(guest, "a")
        poll_long_for_sockets(guest)
        loads = dict(_STALLS)
        if guest.attempt("test -e /dev/kvm").status:
            del loads["haltpoll"]
        else:
            poll_long_for_halted_guests(guest)

        for kind, limit in loads.items():
            rounds, waits = defaultdict(list), defaultdict(list)
            for number in range(2 * ROUNDS):
                cpu = (number + 1) // 2 % 2
                count, longest = progress(guest, kind, cpu, "a", 1000)
                rounds[cpu].append(count)
                waits[cpu].append(longest)

            places = {0: "one CPU", 1: "siblings"}
            one, two = (
                Figure.median_of(f"{kind}, {place}", rounds[cpu], time_unit(guest, "rounds/s"))
                for cpu, place in places.items()
            )
            yield from (one, two.paired_with(one), one.paired_with(two, limit))
            for cpu, place in places.items():
                name, bound = f"{kind}, longest wait, {place}", 2 * max(waits[0]) + 100
                yield Figure(name, max(waits[cpu]), time_unit(guest, "ms"), (), bound)
    yield from _counted_system_calls(bench)


def latency(bench: Bench) -> Iterator[Figure]:
    """cyclictest as a tenant, beside a thread of the same tenant that lives in the kernel."""
    with bench.boot("default", ONE_CORE, name="bench-latency", host_usr=True) as guest:
        make_tenants(guest, "a")
        start(guest, "taskset 1 dd if=/dev/zero of=/dev/null bs=16M", "a")
        found: dict[str, dict[str, list[float]]] = {"Avg": {}, "Max": {}}
        for _ in range(ROUNDS):
            for name, cpu, solo in (
                ("one CPU", 0, True),
                ("siblings", 1, True),
                ("siblings, never solo", 1, False),
            ):
                allow_solo(guest, solo)
                command = f"taskset -c {cpu} /usr/bin/cyclictest -q -p 80 -i 1000 -D 2"
                output = guest.run(f"spawn {CGROUPS}/a {command}")
                for label, value in re.findall(r"(Avg|Max): *(\d+)", output):
                    found[label].setdefault(name, []).append(float(value))

    for label, what in (("Avg", "mean"), ("Max", "worst")):
        for name, samples in found[label].items():
            yield Figure.median_of(f"cyclictest {what}, {name}", samples, time_unit(guest, "us"))
