# SPDX-License-Identifier: GPL-2.0
import re

import pytest

from tools.testing import tiers
from tools.testing.measure import (
    CGROUPS,
    FEATURES,
    TRACING,
    Module,
    confine_all,
    make_cgroups,
    make_tenants,
    schedstats,
    shown_of_task,
    start,
    start_load,
    steals_during,
    stop_newidle_balancing,
    waits,
)
from tools.testing.vm.machine import ONE_CORE, TWO_CORES, Machine

BURSTS = "load burst 4 2"
OVERUTILIZED = "/sys/module/energy/parameters/overutilized"


def switches(guest):
    (feature,) = (name for name in guest.run(f"cat {FEATURES}").split() if name.endswith("STEAL"))
    return feature, guest.run("sysctl -n kernel.sched_steal")


def test_feature_and_sysctl_are_one_switch(boot):
    with boot("default") as guest:
        assert switches(guest) == ("STEAL", "1")
        for command, state in (
            (f"echo NO_STEAL > {FEATURES}", ("NO_STEAL", "0")),
            ("sysctl -w kernel.sched_steal=1", ("STEAL", "1")),
            ("sysctl -w kernel.sched_steal=0", ("NO_STEAL", "0")),
            (f"echo STEAL > {FEATURES}", ("STEAL", "1")),
        ):
            guest.run(command)
            assert switches(guest) == state
            assert (steals_during(guest, BURSTS) > 0) == (state[1] == "1")

        for bad in ("sched_steal=2", "sched_steal=-1", "sched_steal_node_limit=many"):
            guest.must_fail(f"sysctl -w kernel.{bad}", "Invalid argument")
        assert switches(guest) == ("STEAL", "1")
        assert guest.run("sysctl -n kernel.sched_steal_node_limit") == "2"


@pytest.mark.slow
@pytest.mark.parametrize(("value", "limit"), [("1", "1"), ("banana", "2")])
def test_node_limit_at_boot(boot, value, limit):
    cmdline = f"sched_steal_node_limit={value}"
    with boot("default", Machine(nodes=2), cmdline=cmdline) as guest:
        assert guest.run("sysctl -n kernel.sched_steal_node_limit") == limit
        is_limited = limit == "1"
        assert (steals_during(guest, "load burst 8 2") == 0) == is_limited
        assert ("stealing is off: 2 NUMA nodes" in guest.console()) == is_limited
        assert ("not a number of nodes" in guest.console()) != is_limited


def test_schedstat_fields(boot):
    with boot("default", TWO_CORES) as guest:
        assert guest.run("head -n 1 /proc/schedstat") == "version 16"
        assert set(schedstats(guest).values()) == {0}
        # The pinned tasks overload a CPU that nothing can be stolen from.
        steals_during(
            guest, "load burst 2 2; load burst 8 2; taskset 1 load spin 2 2 & load burst 2 2"
        )
        counts = list(schedstats(guest).values())
        assert all(counts[:7]), counts
        assert not any(counts[7:-1]), counts


def test_an_idle_cpu_is_kicked_only_for_a_task_that_it_can_take(boot):
    with boot("default", cmdline="schedstats=enable") as guest:

        def kicks(feature, load):
            guest.run(f"echo {feature} > {FEATURES}")
            before = schedstats(guest)["steal_kick"]
            guest.run(load)
            return schedstats(guest)["steal_kick"] - before

        assert kicks("NO_STEAL_KICK", BURSTS) == 0
        assert kicks("STEAL_KICK", BURSTS) > 30
        confine_all(guest, 1)
        assert kicks("STEAL_KICK", "load burst 3 1") < 10


def test_a_hopeless_search_is_not_repeated(boot):
    with boot("default", Machine(cores=3), cmdline="schedstats=enable") as guest:

        def failures():
            return schedstats(guest)["steal_fail"]

        def moves():
            return [shown_of_task(guest, pid)["se.nr_migrations"] for pid in pinned]

        stop_newidle_balancing(guest)
        # Every other task stays on CPU 2. One that passed through CPU 0 would be worth a look.
        confine_all(guest, 4)
        pinned = [start_load(guest, "taskset 1 load spin 1") for _ in range(3)]

        # The thieves may have given up already, so one such task does pass, at the start.
        before = failures()
        guest.run("taskset 1 taskset 7 true; taskset 2 load burst 1 1")
        assert failures() > before
        before = failures()
        guest.run("taskset 2 load burst 1 1")
        assert failures() - before < 20

        # It ends as soon as a task may come over, without a time-out.
        for _ in range(4):
            before = moves()
            if steals_during(guest, f"taskset 2 chrt -f 1 offer {' '.join(map(str, pinned))}"):
                return
            assert moves() != before, "Neither a thief nor the periodic balancer took one."
        pytest.fail("The periodic balancer always came first.")


@pytest.mark.slow
def test_the_relax_level_is_respected(boot):
    """At level 1, only siblings are balanced before idle."""
    with boot("default", TWO_CORES, cmdline="relax_domain_level=1") as guest:
        guest.run(f"echo 1 > {TRACING}/events/sched/sched_steal/enable; load burst 8 2")
        moves = re.findall(r"src_cpu=(\d) dst_cpu=(\d)", guest.run(f"cat {TRACING}/trace"))
        assert moves and all(int(src) // 2 == int(dst) // 2 for src, dst in moves)


@pytest.mark.slow
def test_a_node_with_only_memory_does_not_count(boot):
    with boot("default", Machine(nodes=2, memory_nodes=1)) as guest:
        assert guest.run("cat /sys/devices/system/node/online") == "0-2"
        assert steals_during(guest, "load burst 8 1") > 0
        guest.run("sysctl -qw kernel.sched_steal_node_limit=1")
        assert steals_during(guest, "load burst 8 1") == 0


@pytest.mark.slow
def test_affinity_and_domains_are_respected(boot):
    """One core of two threads, where the cache's domain collapses into the core's."""
    with boot("lockdep", ONE_CORE) as guest:
        assert steals_during(guest, BURSTS) > 0

        before = schedstats(guest)["steal_fail"]
        pinned = "taskset 1 load burst 3 2 & taskset 2 load burst 1 2; wait"
        # The shell and kernel threads are not pinned, and may be taken a few times.
        assert steals_during(guest, pinned) < 15
        assert schedstats(guest)["steal_fail"] > before

        guest.run(f"""cd {CGROUPS}; echo +cpuset > cgroup.subtree_control; mkdir own
                      echo 1 > own/cpuset.cpus; echo root > own/cpuset.cpus.partition""")
        before = schedstats(guest)
        guest.run(f"spawn {CGROUPS}/own load burst 1 2 & {BURSTS}; wait")
        after = schedstats(guest)
        assert (after["steal"], after["steal_fail"]) == (before["steal"], before["steal_fail"])

        guest.run(f"echo member > {CGROUPS}/own/cpuset.cpus.partition")
        assert steals_during(guest, BURSTS) > 0


@pytest.mark.slow
def test_the_bitmap_matches_the_run_queues(boot):
    with boot("lockdep", TWO_CORES, cmdline="kunit.enable=1") as guest:
        assert "# sparsemask: pass:4 fail:0 skip:0" in guest.console()

        make_cgroups(guest, "limited")
        make_tenants(guest, "tenant")
        guest.run(f"echo 10000 30000 > {CGROUPS}/limited/cpu.max")
        start(guest, "load burst 3", "limited")
        start(guest, "load burst 2", "tenant")
        start(guest, "chrt -f 1 load burst 1")
        changes = (
            "echo 0 > /sys/devices/system/cpu/cpu1/online",
            "echo 1 > /sys/devices/system/cpu/cpu1/online",
            "sysctl -qw kernel.sched_steal=0; usleep 50000; sysctl -qw kernel.sched_steal=1",
            "echo +cpuset > cgroup.subtree_control; echo 2-3 > limited/cpuset.cpus",
            "echo root > limited/cpuset.cpus.partition",
            "echo member > limited/cpuset.cpus.partition",
        )
        look = "yes /sys/kernel/debug/sched/steal | head -n 150 | xargs cat | sort -u"
        seen = set()
        for change in changes:
            *rows, _header = guest.run(f"cd {CGROUPS}; {change}; {look}").splitlines()
            rows = [tuple(map(int, row.split())) for row in rows]
            for _, _, bit, fair, other_class, forced_idle in rows:
                assert bit == (fair > 1 or (fair and (other_class or forced_idle))), change
                seen.add((min(fair, 2), other_class, forced_idle))
            assert {row[1] for row in rows} == ({0, 2} if "root" in change else {0})

        assert seen >= {(0, 0, 0), (1, 0, 0), (2, 0, 0), (1, 1, 0), (1, 0, 1)}
        assert steals_during(guest, "sleep 1") > 0


@pytest.mark.slow
def test_isolated_cpus_take_no_part(boot):
    with boot("default", Machine(cores=4), cmdline="isolcpus=2-3") as guest:
        assert guest.run("cut -d' ' -f1 /sys/kernel/debug/sched/steal").split() == ["cpu", "0", "1"]
        assert steals_during(guest, "taskset c load burst 4 1") < 5
        assert steals_during(guest, "taskset 3 load burst 4 1") > 20


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["stock", *tiers.OTHER_SERIES])
def test_the_example_steals_on_a_stock_kernel(boot, module, kernel):
    with boot(kernel, files=[module(kernel, "steal")]) as guest:
        steal, cpu = Module(guest, "steal"), "/sys/devices/system/cpu/cpu1/online"
        settings = {
            "true": False,
            "insmod /steal.ko": True,
            "sysctl -qw kernel.sched_steal=0": False,
            f"sysctl -qw kernel.sched_steal=1; echo 0 > {cpu}; echo 1 > {cpu}": True,
            "sysctl -qw kernel.sched_steal_node_limit=0": False,
            "sysctl -qw kernel.sched_steal_node_limit=1; "
            f"echo 0 > {steal.path('enabled')}; echo 1 > {steal.path('enabled')}": True,
        }
        for setting, seen in zip(settings, waits(guest, 4, 1, list(settings)), strict=True):
            assert (seen.missed_share < 0.08) == settings[setting], (setting, seen)

        steal.switch(False)
        steal.remove()
        guest.must_fail("sysctl kernel.sched_steal", "unknown key")


@pytest.mark.slow
def test_nothing_is_stolen_while_energy_aware_scheduling_packs(boot, module):
    """With the example, which has the same steal.c, since Debian's kernel has an energy model."""
    files = [module("stock", "steal"), module("stock", "energy")]
    with boot("stock", Machine(cores=3), files=files) as guest:
        guest.run("insmod /energy.ko; insmod /steal.ko; sleep 1")
        assert guest.run("sysctl -n kernel.sched_energy_aware") == "1"
        guest.run(f"""cd {TRACING}
            echo 'r:search plug.__sched_steal found=$retval:s32' > kprobe_events
            echo 'found != 0' > events/kprobes/search/filter""")
        for cpus in ("0", "0", "0", "0-1", "0-1"):
            start(guest, f"taskset -c {cpus} latency 1000")

        def steals():
            trace = guest.run(f"""cd {TRACING}; sleep 2; : > trace
                echo 1 > events/kprobes/search/enable; sleep 4
                echo 0 > events/kprobes/search/enable; cat trace""")
            return trace.count("found=")

        def steals_unless_overutilized():
            for _ in range(8):
                before, count = guest.run(f"cat {OVERUTILIZED}"), steals()
                if guest.run(f"cat {OVERUTILIZED}") == before:
                    return count
            pytest.fail("The machine never stayed underutilized for long enough.")

        assert steals_unless_overutilized() == 0
        guest.run("sysctl -qw kernel.sched_energy_aware=0")
        assert steals() > 10

        # With one CPU overutilized, it is no longer in charge.
        guest.run("sysctl -qw kernel.sched_energy_aware=1")
        start(guest, "taskset 4 load spin 1")
        assert steals() > 10
