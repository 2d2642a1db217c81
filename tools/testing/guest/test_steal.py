# SPDX-License-Identifier: GPL-2.0
import pytest

from tools.testing.measure import CGROUPS, make_cgroups, schedstats, start, steals_during
from tools.testing.vm.machine import Machine

BURSTS = "load burst 4 2"
FEATURES = "/sys/kernel/debug/sched/features"


def switches(guest):
    (feature,) = (name for name in guest.run(f"cat {FEATURES}").split() if "STEAL" in name)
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
            assert guest.attempt(f"sysctl -w kernel.{bad}").status
        assert switches(guest) == ("STEAL", "1")
        assert guest.run("sysctl -n kernel.sched_steal_node_limit") == "2"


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
    with boot("default", Machine(cores=2, threads=2)) as guest:
        assert guest.run("head -n 1 /proc/schedstat") == "version 16"
        assert set(schedstats(guest).values()) == {0}
        # The pinned tasks overload a CPU that nothing can be stolen from.
        steals_during(
            guest, "load burst 2 2; load burst 8 2; taskset 1 load spin 2 2 & load burst 2 2"
        )
        assert all(schedstats(guest).values()), schedstats(guest)


def test_affinity_and_domains_are_respected(boot):
    """One core of two threads, where the cache's domain collapses into the core's."""
    with boot("lockdep", Machine(cores=1, threads=2)) as guest:
        assert steals_during(guest, BURSTS) > 0

        before = schedstats(guest)["steal_fail"]
        pinned = "taskset 1 load burst 3 2 & taskset 2 load burst 1 2; wait"
        # The shell and kernel threads are not pinned, and may be taken a few times.
        assert steals_during(guest, pinned) < 15
        assert schedstats(guest)["steal_fail"] > before + 50

        guest.run(f"""cd {CGROUPS}; echo +cpuset > cgroup.subtree_control; mkdir own
                      echo 1 > own/cpuset.cpus; echo root > own/cpuset.cpus.partition""")
        before = schedstats(guest)
        guest.run(f"spawn {CGROUPS}/own load burst 1 2 & {BURSTS}; wait")
        after = schedstats(guest)
        assert (after["steal"], after["steal_fail"]) == (before["steal"], before["steal_fail"])

        guest.run(f"echo member > {CGROUPS}/own/cpuset.cpus.partition")
        assert steals_during(guest, BURSTS) > 0


def test_stealing_survives_hotplug_throttling_and_switching(boot):
    with boot("lockdep", Machine(cores=3)) as guest:
        make_cgroups(guest, "limited")
        guest.run(f"echo 20000 50000 > {CGROUPS}/limited/cpu.max")
        start(guest, "load burst 4", "limited")
        start(guest, "load burst 3")
        guest.run("""for i in 1 2 3; do
                         echo 0 > /sys/devices/system/cpu/cpu1/online
                         sysctl -w kernel.sched_steal=0 kernel.sched_steal=1
                         echo 1 > /sys/devices/system/cpu/cpu1/online
                     done""")
        assert steals_during(guest, "sleep 2") > 0
