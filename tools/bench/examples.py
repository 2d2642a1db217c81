# SPDX-License-Identifier: GPL-2.0
"""The example schedulers on Debian's kernel, each interleaved with the built-in one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import quantiles

from ..testing.measure import CGROUPS, BatchPair, Module, make_cgroups, run_times, start
from ..testing.vm.guest import Guest
from ..testing.vm.machine import COUNTING, Machine
from .context import Bench
from .figures import Figure, interleaved, time_unit

ROUNDS = 8


@contextmanager
def _loaded(bench: Bench, name: str, counting: bool = False) -> Iterator[Guest]:
    machine, accel = (Machine(cores=1), COUNTING) if counting else (Machine(), None)
    files = [bench.workspace().build_example(name)]
    with bench.boot("stock", machine, name=f"bench-{name}", files=files, accel=accel) as guest:
        Module(guest, name).load("enable=0")
        yield guest


def _both(
    guest: Guest, name: str, what: str, unit: str, measure: Callable[[], float], then: str = ":"
) -> list[Figure]:
    """With the built-in scheduler and with the module, which `then` sets up."""
    enabled = Module(guest, name).path("enabled")
    settings = {"built-in": f"echo 0 > {enabled}", name: f"echo 1 > {enabled}; {then}"}
    return interleaved(guest, what, unit, settings, measure, ROUNDS)


def bvt(bench: Bench) -> Iterator[Figure]:
    """The wakeup delay of a marked cgroup beside three hogs on its CPU, and their share."""
    with _loaded(bench, "bvt") as guest:
        make_cgroups(guest, "quick", "a", "b", "c")
        hogs = [start(guest, "taskset 2 load spin 1", name) for name in "abc"]
        mark = f"echo 10000 > {CGROUPS}/quick/cpu.bvt_warp_us"

        def delay() -> float:
            delays = guest.run(f"spawn {CGROUPS}/quick taskset 2 latency 3").split()
            return quantiles(map(int, delays), n=100)[-1]

        before, after = _both(guest, "bvt", "p99 delay", time_unit(guest, "us"), delay, mark)
        yield from (before, after, after.paired_with(before, at_most=1 / 2.5))

        def share() -> float:
            own, *others = run_times(guest, [greedy, *hogs], 2)
            return 100 * sum(others) / (own + sum(others))

        greedy = start(guest, "taskset 2 load spin 1", "quick")
        yield from _both(guest, "bvt", "the hogs' share, when it spins too", "%", share, mark)


def batch(bench: Bench) -> Iterator[Figure]:
    """The share of a SCHED_BATCH spinner beside a normal one."""
    with _loaded(bench, "batch") as guest:
        pair = BatchPair.start(guest)
        yield from _both(guest, "batch", "share", "%", lambda: 100 * pair.batch_share())


def _instructions(bench: Bench, name: str, at_most: float | None = None) -> Iterator[Figure]:
    with _loaded(bench, name, counting=True) as guest:

        def count() -> float:
            return float(guest.run("sleep 1; repeat pingpong 5000"))

        before, after = _both(guest, name, "context switch", "instructions", count)
        yield from (before, after, after.paired_with(before, at_most))


def tiny(bench: Bench) -> Iterator[Figure]:
    """Instructions for a context switch with round robin."""
    return _instructions(bench, "tiny", at_most=0.83)


def crossings(bench: Bench) -> Iterator[Figure]:
    """Instructions for a context switch with the edit to __schedule()."""
    return _instructions(bench, "crossings")
