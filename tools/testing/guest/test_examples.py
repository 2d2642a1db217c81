# SPDX-License-Identifier: GPL-2.0
"""Each example's effect, against the built-in scheduler. test_demo and test_steal have two more."""

import pytest

from tools.testing import tiers
from tools.testing.measure import (
    CGROUPS,
    TRACING,
    Module,
    make_cgroups,
    run_times,
    start,
    wait_until,
)


def share_of_first(guest, pids):
    guest.run("usleep 500000")
    times = run_times(guest, pids, 3)
    return times[0] / sum(times)


def waiting_wakeups(guest, pid):
    """The share of its wakeups at which the running task is not told to give way."""
    trace = guest.run(f"""cd {TRACING}; echo pid=={pid} > events/sched/sched_wakeup/filter
        : > trace; echo 1 > events/sched/sched_wakeup/enable; sleep 2
        echo 0 > events/enable; grep -o '] [^ ]* ' trace""")
    # The second flag says so, whether the preemption is lazy or not.
    flags = trace.split()[1::2]
    return sum(found[1] in ".p" for found in flags) / len(flags)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["lockdep", *(k for k in tiers.OTHER_SERIES if k != "linux7.3")])
def test_bvt(boot, module, kernel):
    with boot(kernel, files=[module(kernel, "bvt")]) as guest:
        bvt, warp = Module(guest, "bvt"), f"{CGROUPS}/slice/quick/cpu.bvt_warp_us"
        make_cgroups(guest, "slice", "slice/quick", "hog1", "hog2")
        hogs = [start(guest, "taskset 2 load spin 1", name) for name in ("hog1", "hog2")]
        napper = start(guest, "taskset 2 latency 1000", "slice/quick")
        if kernel == "linux6.1":  # as on a server, or CFS would let every sleeper preempt
            guest.run("echo 15000000 > /sys/kernel/debug/sched/wakeup_granularity_ns")
        bvt.load()
        unmarked = waiting_wakeups(guest, napper)
        guest.run(f"echo 10000 > {warp}")
        marked = waiting_wakeups(guest, napper)
        assert marked < unmarked / 2
        guest.must_fail(f"echo 100001 > {warp}", "Numerical result out of range")
        assert guest.run(f"cat {warp}") == "10000"

        greedy = start(guest, "taskset 2 load spin 1", "slice/quick")
        assert share_of_first(guest, [greedy, *hogs]) < 0.38

        guest.run(f"kill {napper} {greedy}; echo 1 > {CGROUPS}/hog1/cpu.bvt_warp_us")
        wait_until(guest, f"rmdir {CGROUPS}/slice/quick")
        guest.run("sleep 1")
        bvt.switch(False)
        bvt.remove()
        guest.must_fail(f"ls {CGROUPS}/hog1/cpu.bvt_warp_us", "No such file or directory")


@pytest.mark.slow
def test_tiny(swap_guest):
    with swap_guest("tiny", smt=False) as (guest, tiny):
        make_cgroups(guest, "pair")
        pids = [start(guest, "taskset 2 load spin 1", "pair") for _ in range(2)]
        guest.run(f"renice 10 {pids[0]}")
        tiny.load("trap=1")
        assert share_of_first(guest, pids) == pytest.approx(0.5, abs=0.1)
        guest.run("load burst 4 1 & load yield 2 1 & hackbench -g 1 -l 10; wait")
        tiny.switch(False)
        tiny.remove()
        assert share_of_first(guest, pids) == pytest.approx(0.1, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", tiers.OTHER_SERIES)
def test_batch(boot, module, kernel):
    with boot(kernel, files=[module(kernel, "batch")]) as guest:
        make_cgroups(guest, "pair")
        pids = [start(guest, f"taskset 2 chrt -{p} 0 load spin 1", "pair") for p in "bo"]
        assert share_of_first(guest, pids) == pytest.approx(0.5, abs=0.08)
        Module(guest, "batch").load()
        assert share_of_first(guest, pids) == pytest.approx(0.2, abs=0.08)


@pytest.mark.parametrize("kernel", ["stock", *map(tiers.slow, tiers.OTHER_SERIES)])
def test_crossings(boot, module, kernel):
    with boot(kernel, files=[module(kernel, "crossings")]) as guest:
        make_cgroups(guest, "a", "b")
        Module(guest, "crossings").load()

        def crossings(first, second):
            read = "sysctl -n kernel.sched_cgroup_crossings"
            spawn = "spawn " + CGROUPS + "/{} taskset 2 load yield 1 1"
            script = f"{read}; {spawn.format(first)} & {spawn.format(second)}; wait; {read}"
            before, after = map(int, guest.run(script).split())
            return after - before

        assert crossings("a", "b") > 5 * crossings("a", "a") + 100
