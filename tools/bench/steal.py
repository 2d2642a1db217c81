# SPDX-License-Identifier: GPL-2.0
"""Stealing, interleaved with its alternatives in one boot."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from ..testing.measure import (
    FEATURES,
    SCHEDSTAT_FIELDS,
    Module,
    cpu_count,
    schedstats,
    start,
    waits,
)
from ..testing.vm.guest import Guest
from ..testing.vm.machine import Machine
from .context import Bench
from .figures import Figure, interleaved, repeats, time_unit

ROUNDS = 12
_DEFAULTS = ("NI_RANDOM", "SIS_UTIL", "NO_SIS_SPARSE", "STEAL_KICK")
_PERCENTILES = {label: f"delay_{label.replace('.', '')}_us" for label in ("50", "90", "99", "99.9")}
_COST = "/sys/kernel/debug/sched/migration_cost_ns"


def _setting(*features: str, cost: int = 500000) -> str:
    flips = "".join(f"echo {name} > {FEATURES}; " for name in (*_DEFAULTS, *features))
    return f"{flips}echo {cost} > {_COST}"


def _compare_waits(
    guest: Guest, settings: dict[str, str], at_most: dict[str, float]
) -> Iterator[Figure]:
    """With two bursty workers for each CPU. The first setting is the baseline."""
    seen = waits(guest, 2 * cpu_count(guest), 2, list(settings.values()) * ROUNDS)
    runs = {name: seen[place :: len(settings)] for place, name in enumerate(settings)}
    delays = {}
    for name, found in runs.items():
        shares = [100 * run.missed_share for run in found]
        yield Figure.median_of(f"missed, {name}", shares, "%", at_most.get(name))
        shares = [100 * run.confirmed / run.idle_entries for run in found]
        yield Figure.median_of(f"missed and confirmed, {name}", shares, "%")
        for label, field in _PERCENTILES.items():
            times = [getattr(run, field) for run in found]
            delay = Figure.median_of(f"p{label} delay, {name}", times, time_unit(guest, "us"))
            yield delay
            if label == "99":
                delays[name] = delay
    baseline, *others = delays.values()
    for name, delay in zip(list(delays)[1:], others, strict=True):
        yield delay.paired_with(baseline, 0.75 if name == "STEAL" else None)


def missed(bench: Bench) -> Iterator[Figure]:
    """Idle entries while a task waits, and wakeup delay, under bursty load."""
    settings = {
        "NO_STEAL": _setting("NO_STEAL"),
        "STEAL": _setting("STEAL"),
        "NO_STEAL_KICK": _setting("STEAL", "NO_STEAL_KICK"),
        "SIS_SPARSE too": _setting("STEAL", "SIS_SPARSE"),
        "migration_cost_ns=0": _setting("NO_STEAL", cost=0),
        "NO_NI_RANDOM": _setting("NO_STEAL", "NO_NI_RANDOM"),
    }
    with bench.boot("default", name="bench-missed") as guest:
        yield from _compare_waits(guest, settings, {"STEAL": 2})


def caches(bench: Bench) -> Iterator[Figure]:
    """The misses with several caches, which STEAL_FAR steals across."""
    settings = {
        "NO_STEAL": _setting("NO_STEAL", "NO_STEAL_FAR"),
        "STEAL": _setting("STEAL"),
        "STEAL_FAR": _setting("STEAL_FAR"),
    }
    with bench.boot("default", Machine(caches=2, cores=8), name="bench-caches") as guest:
        figures = _compare_waits(guest, settings, {"STEAL_FAR": 5})
        yield from (figure for figure in figures if figure.unit == "%")


def example(bench: Bench) -> Iterator[Figure]:
    """As 'missed', with the example module on Debian's kernel."""
    files = [bench.workspace().build_example("steal")]
    with bench.boot("stock", name="bench-example", files=files) as guest:
        module = Module(guest, "steal")
        module.load("enable=0")
        enabled = module.path("enabled")
        settings = {"built-in": f"echo 0 > {enabled}", "module": f"echo 1 > {enabled}"}
        yield from _compare_waits(guest, settings, {"module": 2})


def _number(guest: Guest, command: str, pattern: str) -> Callable[[], float]:
    return lambda: max(map(float, re.findall(pattern, guest.run(command))))


def throughput(bench: Bench) -> Iterator[Figure]:
    """hackbench, and cyclictest beside bursty load."""
    with bench.boot("default", name="bench-throughput", host_usr=True) as guest:

        def compare(name: str, unit: str, measure: Callable[[], float]) -> Iterator[Figure]:
            settings = {feature: _setting(feature) for feature in ("NO_STEAL", "STEAL")}
            off, on = interleaved(guest, name, time_unit(guest, unit), settings, measure, ROUNDS)
            yield from (off, on, on.paired_with(off))

        cpus = cpu_count(guest)
        for load in (1, 2, 4, 8):
            groups = load * max(cpus // 8, 1)
            command = f"hackbench -g {groups} -l {repeats(guest, 320 // load)}"
            yield from compare(
                f"hackbench -g {groups}", "s", _number(guest, command, r"Time: (\S+)")
            )

        start(guest, f"load burst {2 * cpus}")
        command = "/usr/bin/cyclictest -q -S -p 80 -i 1000 -d 0 -l 2000"
        yield from compare("cyclictest mean", "us", _number(guest, command, r"Avg: *(\d+)"))
        yield from compare("cyclictest worst", "us", _number(guest, command, r"Max: *(\d+)"))


def requests(bench: Bench) -> Iterator[Figure]:
    """A request and response server, at one to two runnable tasks for each CPU."""
    with bench.boot("default", name="bench-requests") as guest:
        settings = {feature: _setting(feature) for feature in ("NO_STEAL", "STEAL")}
        for halves in (3, 4, 5):
            pairs = cpu_count(guest) * halves // 2
            tails: dict[str, list[float]] = defaultdict(list)

            def measure(pairs: int = pairs, tails: dict[str, list[float]] = tails) -> float:
                output = guest.run(f"sysctl -n kernel.sched_steal; requests {pairs} 1")
                is_on, rate, _, tail = output.split()
                tails[is_on].append(float(tail))
                return float(rate)

            guest.run(settings["NO_STEAL"])
            name, unit = f"{pairs} clients", time_unit(guest, "1/s")
            off, on = interleaved(guest, name, unit, settings, measure, 2 * ROUNDS)
            yield from (off, on, on.paired_with(off))
            off, on = (
                Figure.median_of(
                    f"p99, {name}, {setting}", tails[state][-2 * ROUNDS :], time_unit(guest, "us")
                )
                for setting, state in zip(settings, "01", strict=True)
            )
            yield from (off, on, on.paired_with(off))


def features(bench: Bench) -> Iterator[Figure]:
    """What each further feature counts in 5 s of bursty load."""
    machine = Machine(nodes=2, caches=2, cores=1, threads=2)
    with bench.boot("default", machine, name="bench-features") as guest:
        guest.run("sysctl -qw kernel.sched_schedstats=1")
        cpus = cpu_count(guest)
        for feature, load in {
            "STEAL_FAR": f"load burst {2 * cpus} 5",
            "RT_PULL_SPARSE": f"chrt -f 1 load burst {cpus + cpus // 4} 5",
            "NI_SKIP": f"load burst {2 * cpus} 5",
            "SIS_SPARSE": f"load burst {cpus} 5",
        }.items():
            before = schedstats(guest)
            guest.run(f"echo {feature} > {FEATURES}; {load}; echo NO_{feature} > {FEATURES}")
            after = schedstats(guest)
            for field in SCHEDSTAT_FIELDS:
                if count := after[field] - before[field]:
                    yield Figure(f"{feature}: {field}", count, "")
