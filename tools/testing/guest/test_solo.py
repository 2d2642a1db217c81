# SPDX-License-Identifier: GPL-2.0
"""Kernel protection stalls nobody. How close a core comes to one CPU is for the benchmarks."""

import pytest

from tools.testing.measure import (
    CGROUPS,
    TRACING,
    allow_solo,
    audit,
    cpu_stat,
    make_cgroups,
    make_tenants,
    overlap,
    poll_long_for_halted_guests,
    poll_long_for_sockets,
    progress,
    protect,
    protection_stats,
    require_isolation,
    start,
)
from tools.testing.vm.machine import ONE_CORE

pytestmark = pytest.mark.timing

REASONS = ("cost", "stall", "priority")
STALLS = {"invert": "priority", "weight": "priority", "sqpoll": "stall", "pipe": "cost"}


def solo_times(guest, cgroup):
    stat = cpu_stat(guest, cgroup)
    return {reason: stat[f"core_sched.solo_{reason}_usec"] for reason in REASONS}


def is_main_reason(reason, times):
    """A host that deschedules a guest's CPU turns any pause into a stall, but into nothing else."""
    return all(times[reason] > times[other] for other in set(REASONS) - {reason, "stall"})


def test_a_core_goes_solo_for_those_who_would_stall(boot, patched):
    with boot(patched, ONE_CORE) as guest:
        make_tenants(guest, "control", *STALLS)
        guest.run(f"echo 1 > {TRACING}/events/sched/sched_core_solo/enable")

        for kind, reason in STALLS.items():
            allow_solo(guest, True)
            rounds, _ = progress(guest, kind, 1, kind, 1000)
            assert sum(solo_times(guest, kind).values()) > 300_000, kind
            for _ in range(10):
                if is_main_reason(reason, solo_times(guest, kind)):
                    break
                progress(guest, kind, 1, kind, 1000)
            assert is_main_reason(reason, times := solo_times(guest, kind)), (kind, times)
            guest.run(f"grep -q reason={reason} {TRACING}/trace")
            if kind != "pipe":
                allow_solo(guest, False)
                assert rounds > 5 * progress(guest, kind, 1, "control", 1000)[0], kind

        assert not any(solo_times(guest, "control").values())
        for reason in REASONS:
            tenants = sum(solo_times(guest, kind)[reason] for kind in STALLS)
            assert protection_stats(guest)[f"solo_{reason}_usec"] == pytest.approx(tenants, abs=9)


@pytest.mark.parametrize("kind", ["busypoll", "vhost"])
def test_a_poller_does_not_stall_the_task_that_it_polls_for(boot, patched, kind):
    with boot(patched, ONE_CORE) as guest:
        make_tenants(guest, "a")
        poll_long_for_sockets(guest)
        rounds, _ = progress(guest, kind, 1, "a", 1000)
        assert sum(solo_times(guest, "a").values()) > 300_000
        allow_solo(guest, False)
        assert rounds > 5 * progress(guest, kind, 1, "a", 1000)[0]


@pytest.mark.slow
def test_only_the_tenant_that_needs_it_is_solo_and_only_for_so_long(boot):
    with boot("default", ONE_CORE) as guest:
        make_tenants(guest, "calls", "computes")
        calls = [start(guest, f"taskset {cpu} load syscall 1", "calls") for cpu in (1, 2)]
        spin = "taskset 1 load spin 1 2 & taskset 2 load spin 1 2; wait"
        require_isolation(audit(guest, f"-- spawn {CGROUPS}/computes sh -c '{spin}'"))

        def solo_share(cgroup):
            return sum(solo_times(guest, cgroup).values()) / cpu_stat(guest, cgroup)["usage_usec"]

        assert solo_share("calls") > 0.5
        assert solo_share("computes") < 0.2

        guest.run(f"kill {calls[0]} {calls[1]}")
        assert overlap(guest, "calls", "calls") > 0.1


@pytest.mark.parametrize("kind", ["pi", "haltpoll"])
def test_the_kernel_does_not_spin_for_a_paused_task(boot, kind):
    """Even with no solo core to end it. Such a spin would pause the task for most of the time."""
    with boot("default", ONE_CORE) as guest:
        if kind == "haltpoll":
            if guest.attempt("test -e /dev/kvm").status:
                pytest.skip("needs AMD's nested virtualisation: set SCHEDKIT_ACCEL=tcg")
            poll_long_for_halted_guests(guest)
        make_tenants(guest, "a")
        allow_solo(guest, False)
        progress(guest, kind, 1, "a", 1000)
        stats = protection_stats(guest)
        assert stats["pauses"] > 200
        assert stats["paused_usec"] / stats["pauses"] < 1000


def test_a_yield_reaches_the_sibling_of_a_solo_core(boot):
    """Without that, a turn lasts until the next tick, of which there are 250 a second."""
    with boot("default", ONE_CORE) as guest:
        make_tenants(guest, "a")
        rounds, _ = progress(guest, "yield", 1, "a", 1000)
        assert sum(solo_times(guest, "a").values()) > 300_000
        assert rounds > 1000


def test_a_yield_does_not_give_away_the_turn_of_a_neighbour(boot):
    """The neighbour is due half of the core. With each yield passed on, it gets under a tenth."""
    with boot("default", ONE_CORE) as guest:
        make_tenants(guest, "a")
        make_cgroups(guest, "neighbour")
        start(guest, "taskset 1 load spin 1", "a")
        start(guest, "taskset 2 load yield 1", "a")
        guest.run("sleep 1")
        assert sum(solo_times(guest, "a").values()) > 300_000
        guest.run(f"spawn {CGROUPS}/neighbour taskset 2 load spin 1 3")
        assert cpu_stat(guest, "neighbour")["usage_usec"] > 0.35 * 3e6


def test_a_pause_is_stolen_from_the_task(boot):
    """The interrupts of an idle sibling pause a spinner, which has a CPU to itself."""
    with boot("default", ONE_CORE) as guest:
        make_cgroups(guest, "pod")
        make_tenants(guest, "pod/a")
        protect(guest, "on")
        # An idle CPU has no tick that would end the throttling of perf's interrupts.
        guest.run("sysctl -qw kernel.perf_event_max_sample_rate=100000000")
        start(guest, "load interrupts 1")
        start(guest, "taskset 2 load spin 1", "pod/a")

        def billed_share_of_pauses():
            times = "NR == 1 { print $1 } /usage|paused/ { print $2 }"
            read = f"awk '{times}' /proc/uptime {CGROUPS}/pod/cpu.stat"
            numbers = list(map(float, guest.run(f"{read}; sleep 3; {read}").split()))
            seconds, usage, paused = (b - a for a, b in zip(numbers[:3], numbers[3:], strict=True))
            assert paused > 0.1e6 * seconds
            return (usage + paused - 1e6 * seconds) / paused

        assert billed_share_of_pauses() < 0.3
        allow_solo(guest, False)
        assert billed_share_of_pauses() > 0.6


@pytest.mark.slow
def test_a_solo_period_ends_on_a_cpu_that_needs_no_tick(boot):
    with boot("lockdep", ONE_CORE, cmdline="nohz_full=1") as guest:
        make_tenants(guest, "a")
        guest.run(f"echo 1 > {TRACING}/events/sched/sched_core_solo/enable")
        progress(guest, "invert", 1, "a", 3000)
        # A period lasts 128 ms at most. The fair server alone would end one each second.
        assert int(guest.run(f"grep -c reason=priority {TRACING}/trace")) > 15
