# SPDX-License-Identifier: GPL-2.0
"""Which task a CPU steals, and the features that go beyond the cache."""

import re

import pytest

from tools.testing.measure import (
    CGROUPS,
    FEATURES,
    TRACING,
    cpu_stat,
    make_cgroups,
    make_tenants,
    run_times,
    schedstats,
    start_load,
    stop_newidle_balancing,
)
from tools.testing.vm.machine import TWO_CORES, Machine

STATS = "schedstats=enable"
HARDWARE = "/sys/module/hardware/parameters"


def spinner(guest, cpu, policy="", cgroup=""):
    return start_load(guest, f"taskset -c {cpu} {policy} load spin 1", cgroup)


def choices(guest, thief, waiting, cgroup=""):
    """Which of the tasks `waiting` the CPU `thief` steals first, in any of several tries."""
    offer = (
        f"spawn {CGROUPS}/{cgroup} taskset -c {thief} chrt -f 1 offer {' '.join(map(str, waiting))}"
    )
    stop_newidle_balancing(guest)
    guest.run(f"echo 1 > {TRACING}/events/sched/sched_steal/enable; usleep 300000")
    first = set()
    for _ in range(4):
        trace = guest.run(f": > {TRACING}/trace; {offer}; cat {TRACING}/trace")
        stolen = re.findall(rf"sched_steal: .* pid=(\d+) .* dst_cpu={thief}$", trace, re.M)
        first.update([pid for pid in map(int, stolen) if pid in waiting][:1])
    return first


def choices_while_throttled(guest, thief, waiting, cgroup):
    """A new period may free the group for a moment, which is when throttled_usec grows."""
    for _ in range(10):
        before = cpu_stat(guest, cgroup)["throttled_usec"]
        first = choices(guest, thief, waiting)
        if cpu_stat(guest, cgroup)["throttled_usec"] == before:
            return first
    pytest.fail("The group never stayed throttled for long enough.")


def grown(guest, feature, command):
    guest.run(f"echo {feature} > {FEATURES}")
    before = schedstats(guest)
    guest.run(command)
    return {name: value - before[name] for name, value in schedstats(guest).items()}


@pytest.mark.slow
def test_idle_throttled_and_big_tasks(boot, module):
    with boot("lockdep", cmdline=STATS, files=[module("lockdep", "hardware")]) as guest:
        make_cgroups(guest, "idle", "throttled")
        guest.run(f"cd {CGROUPS}; echo 1 > idle/cpu.idle; echo 1000 1000000 > throttled/cpu.max")
        idle = [spinner(guest, 0, "chrt -i 0"), spinner(guest, 0, cgroup="idle")]
        *normal, throttled = (spinner(guest, 0) for _ in range(3))
        guest.run(f"usleep 500000; echo {throttled} > {CGROUPS}/throttled/cgroup.procs")

        assert set() < choices(guest, 1, idle + normal) <= set(normal)
        assert choices(guest, 1, idle)
        assert not choices_while_throttled(guest, 1, [throttled], "throttled")

        guest.run("killall -9 load")
        big = [spinner(guest, 0), spinner(guest, 0)]
        assert choices(guest, 1, big)
        guest.run("""insmod /hardware.ko hybrid=1; cd /sys/devices/system/cpu/cpu1
                     echo 0 > online; echo 1 > online""")
        assert not choices(guest, 1, big)


def test_tenants(boot):
    with boot("default", TWO_CORES, cmdline=STATS) as guest:
        make_tenants(guest, "a", "b")
        spinner(guest, 0)
        stranger, fellow = spinner(guest, 0, cgroup="b"), spinner(guest, 0, cgroup="a")
        assert choices(guest, 3, [stranger]) == {stranger}
        spinner(guest, 2, cgroup="a")
        assert choices(guest, 3, [stranger, fellow], "a") == {fellow}

        guest.run("killall -9 load")
        bursts = f"spawn {CGROUPS}/a load burst 4 1 & spawn {CGROUPS}/b load burst 4 1; wait"
        assert grown(guest, "STEAL", bursts)["steal_for_core"] > 0
        assert grown(guest, "NO_STEAL", bursts)["steal_for_core"] == 0


@pytest.mark.slow
def test_other_caches_and_nodes(boot, module):
    """CPUs 0-1 and 2-3 are the caches of one node, and 4-7 the other node."""
    machine, files = Machine(nodes=2, caches=2), [module("lockdep", "hardware")]
    with boot("lockdep", machine, cmdline=f"{STATS} numa_balancing=enable", files=files) as g:
        near, far = [spinner(g, 2), spinner(g, 2)], [spinner(g, 4), spinner(g, 4)]
        assert not choices(g, 0, near + far)

        cost = "/sys/kernel/debug/sched/migration_cost_ns"
        g.run(f"echo STEAL_FAR > {FEATURES}; echo 0 > {cost}")
        assert set() < choices(g, 0, near + far) <= set(near)
        assert choices(g, 0, far)
        assert min(schedstats(g)["steal_far"], schedstats(g)["steal_numa"]) > 0

        g.run(f"echo 100000000 > {cost}")
        assert not choices(g, 0, far)

        g.run(f"echo 0 > {cost}; insmod /hardware.ko")
        g.run("".join(f"echo {pid} > {HARDWARE}/prefer; " for pid in far))
        assert not choices(g, 0, far)


@pytest.mark.slow
def test_real_time_pull(boot):
    with boot("lockdep", cmdline=STATS) as guest:
        guest.run("chrt -f -p 9 $PPID")
        for features in ("RT_PULL_SPARSE", "NO_RT_PUSH_IPI", "NO_RT_PULL_SPARSE"):
            waiter = spinner(guest, 0, "chrt -f 2")
            hogs = [spinner(guest, cpu, "chrt -f 3") for cpu in (0, 1)]
            guest.run(f"usleep 200000; taskset -cp 0,1 {waiter}")
            assert run_times(guest, [waiter], 0) == [0]

            # The feature changes while the task waits.
            found = grown(guest, features, f"kill -9 {hogs[1]}; usleep 100000")["rt_pull_sparse"]
            assert (found > 0) == (features != "NO_RT_PULL_SPARSE")
            assert guest.run(f"cut -d' ' -f39 /proc/{waiter}/stat") == "1"
            guest.run(f"kill -9 {hogs[0]} {waiter}")


@pytest.mark.slow
def test_skipped_levels_and_idle_bitmaps(boot):
    with boot("lockdep", TWO_CORES, cmdline=STATS) as guest:
        balances = "awk '/^domain/ { sum += $19 } END { print sum }' /proc/schedstat"
        for feature, is_on in (("NI_SKIP", True), ("NO_NI_SKIP", False)):
            guest.run(f"echo {feature} > {FEATURES}")
            before = guest.run(balances)
            counts = grown(guest, feature, "load burst 8 1")
            assert (counts["newidle_skipped"] > 0, guest.run(balances) == before) == (is_on, is_on)
            assert counts["steal"] > 0

        cpu = "/sys/devices/system/cpu/cpu1/online"
        assert grown(guest, "NO_SIS_SPARSE", "load burst 5 1")["found_idle_sparse"] == 0
        assert grown(guest, "SIS_SPARSE", "load burst 5 1")["found_idle_sparse"] > 0
        guest.run(f"load burst 5 1 & echo 0 > {cpu}; echo 1 > {cpu}; wait")
        assert grown(guest, "SIS_SPARSE", "load burst 5 1")["found_idle_sparse"] > 0
