# SPDX-License-Identifier: GPL-2.0
"""The queues are rebuilt, here into a list in place of the tree, and nothing else changes."""

import pytest

from tools.testing import tiers
from tools.testing.measure import CGROUPS, cpu_stat, make_cgroups, run_times, start, wait_until

SLICE = "$(ls /sys/kernel/debug/sched/*_ns | grep -E '/(base_slice|min_granularity)')"


def switch_often(ring):
    for enabled in (True, False) * 4:
        ring.switch(enabled)


@pytest.mark.timing
def test_quotas_deadlines_and_tunables_survive(swap_guest):
    with swap_guest("ring") as (guest, ring):
        # Bursty siblings leave delayed tasks and delayed groups, here below a throttled one.
        make_cgroups(guest, "limited", "limited/a", "limited/b", "limited/c", "free")
        guest.run(f"echo 20000 100000 > {CGROUPS}/limited/cpu.max; echo 1234567 > {SLICE}")
        for cgroup in ("limited/a", "limited/b", "limited/c", "free"):
            start(guest, "load burst 2", cgroup)
        deadline = start(guest, "load deadline 1")
        ring.load("enable=0")

        def sample():
            script = f"""cut -d' ' -f1 /proc/uptime /proc/{deadline}/schedstat
                         sed -n 's/usage_usec //p' {CGROUPS}/limited/cpu.stat"""
            return map(float, guest.run(script).split())

        before = list(sample())
        for _ in range(3):
            switch_often(ring)
        guest.run("sleep 2")
        seconds, deadline_ns, group_us = (b - a for a, b in zip(before, sample(), strict=True))
        assert group_us / 1e6 / seconds == pytest.approx(0.2, abs=0.05)
        assert deadline_ns / 1e9 / seconds == pytest.approx(0.1, abs=0.04)
        assert guest.run(f"cat {SLICE}") == "1234567"

        # With the load gone, every count returns to what the reader alone accounts for.
        guest.run("killall load")
        counts = "grep -E '^  .(h_nr_runnable|(h|rt)_nr_running) ' /sys/kernel/debug/sched/debug"
        wait_until(guest, f"[ $({counts} | awk '{{ n += $3 }} END {{ print n }}') -le 2 ]")


@pytest.mark.slow
def test_quotas_that_come_into_use_during_a_switch(swap_guest):
    """The load rests for long enough that the period timer stops, and is throttled at once."""
    with swap_guest("ring") as (guest, ring):
        ring.load()
        make_cgroups(guest, "limited", "limited/a", "limited/b", "limited/c")
        guest.run(f"echo 1000 10000 > {CGROUPS}/limited/cpu.max")
        pids = [start(guest, "load burst 2", f"limited/{name}") for name in "abc"]
        freeze = f"{CGROUPS}/limited/cgroup.freeze"
        rest = f"echo 1 > {freeze}; usleep 80000; echo 0 > {freeze}; usleep 40000"
        toggler = start(guest, f"sh -c 'while :; do {rest}; done'")
        for _ in range(3):
            switch_often(ring)
        guest.run(f"kill {toggler}; usleep 300000; echo 0 > {freeze}")
        assert cpu_stat(guest, "limited")["nr_throttled"] > 10

        guest.run(f"echo max > {CGROUPS}/limited/cpu.max")
        assert min(run_times(guest, pids, 1)) > 0


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["stock", "lockdep"])
@pytest.mark.parametrize("callback", ["usual", "edited"])
def test_quotas_that_come_into_use_while_a_rollback_is_held_up(swap_guest, callback):
    """The groups have all been visited by then, so only the start of a timer gives them away."""
    with swap_guest("relay", smt=False) as (guest, relay):
        relay.load(f"enable={callback == 'edited':d} timeout_ms=60000")
        make_cgroups(guest, "limited", "limited/a", "limited/b", "limited/c")
        guest.run(f"echo 1000 20000 > {CGROUPS}/limited/cpu.max")
        pids = [start(guest, "load burst 2", f"limited/{name}") for name in "abc"]
        freeze = f"{CGROUPS}/limited/cgroup.freeze"
        for _ in range(16):
            relay.switch(True)
            guest.run(f"echo 1 > {freeze}; sysctl -qw kernel.sched_test=1")
            wait_until(guest, f"grep -q 'frozen 1' {CGROUPS}/limited/cgroup.events")
            inside = start(guest, "chrt -m")
            wait_until(guest, f"grep -q msleep /proc/{inside}/stack")
            guest.run(f"""usleep 200000; echo 0 > {relay.path("enabled")} &
                usleep 300000; echo 0 > {freeze}; usleep 200000
                echo 0 > /proc/sys/kernel/sched_test; wait $!""")
            assert int(relay.report()["tries"]) > 1

        guest.run(f"echo max > {CGROUPS}/limited/cpu.max")
        assert min(run_times(guest, pids, 1)) > 0


@pytest.mark.slow
def test_sleepers_are_treated_fairly_on_the_other_side(swap_guest):
    with swap_guest("ring") as (guest, ring):
        make_cgroups(guest, "pair")
        awake, sleeper = (start(guest, "taskset 1 load spin 1", "pair") for _ in range(2))

        def share_after(change):
            guest.run(f"sleep 1; kill -STOP {sleeper}; sleep 1")
            change()
            guest.run(f"kill -CONT {sleeper}")
            times = run_times(guest, [sleeper, awake], 2)
            return times[0] / sum(times)

        assert share_after(ring.load) == pytest.approx(0.5, abs=0.08)
        assert share_after(lambda: (ring.switch(False), ring.remove())) == pytest.approx(
            0.5, abs=0.08
        )


@pytest.mark.slow
def test_real_time_order_is_kept_and_nothing_is_allocated_or_woken(swap_guest, kernel):
    # Without SMT: upstream lets a FIFO spinner keep a tenant on its sibling idle for good.
    with swap_guest("ring", smt=False) as (guest, ring):
        # With neither a limit nor a fair server, the spinner's CPU would run no kernel thread.
        if kernel not in tiers.BEFORE_6_12:
            guest.run("sysctl -w kernel.sched_rt_runtime_us=-1")
        guest.run("taskset -p 1 $PPID")
        first = start(guest, "taskset 2 chrt -f 1 load spin 1")
        guest.run("sleep 1")
        behind = [start(guest, "chrt -f 1 taskset 2 load spin 1") for _ in range(2)]
        guest.run("sleep 1")
        ring.load("enable=0")
        before = run_times_so_far(guest, behind)

        guest.run("""cd /sys/kernel/tracing; echo 'dequeue_task* enqueue_task*' > set_ftrace_filter
            echo function > current_tracer; echo 1 > events/sched/sched_waking/enable
            for e in kmalloc kfree kmem_cache_alloc kmem_cache_free mm_page_alloc; do
                echo 'comm ~ "migration*"' > events/kmem/$e/filter; echo 1 > events/kmem/$e/enable
            done; : > trace""")
        ring.switch(True)
        trace = guest.run("cd /sys/kernel/tracing; echo 0 > tracing_on; grep migration/1- trace")
        ring.switch(False)

        lines = trace.splitlines()
        moves = [number for number, line in enumerate(lines) if "queue_task_rt" in line]
        between = lines[moves[-6] : moves[-1]]
        assert [line for line in between if "queue_task" not in line] == []
        assert run_times_so_far(guest, behind) == before
        assert run_times(guest, [first], 1)[0] > 0
        guest.run("killall -9 load")


def run_times_so_far(guest, pids):
    return [guest.run(f"cut -d' ' -f1 /proc/{pid}/schedstat") for pid in pids]


@pytest.mark.slow
def test_a_throttled_task_preempted_inside_outlives_the_module(swap_guest):
    with swap_guest("ring", cmdline="preempt=full") as (guest, ring):
        make_cgroups(guest, "slow")
        guest.run(f"echo 5000 1000000 > {CGROUPS}/slow/cpu.max")
        ring.load()
        pid = start(guest, "load futex 4", "slow")
        wait_until(guest, f"grep -q 'nr_throttled [3-9]' {CGROUPS}/slow/cpu.stat")
        guest.run("echo 60000 > /sys/module/ring/parameters/timeout_ms")
        ring.switch(False)
        ring.remove()
        # Nothing is loaded again, so the module's addresses stay unmapped.
        guest.run(f"echo max > {CGROUPS}/slow/cpu.max")
        assert run_times(guest, [pid], 1)[0] > 0
