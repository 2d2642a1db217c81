# SPDX-License-Identifier: GPL-2.0
"""The series' selftests of the core-wide pick. The unpatched kernel is their control."""

import re

import pytest

from tools.testing.measure import (
    CGROUPS,
    TRACING,
    allow_solo,
    confine_all,
    keep_core_scheduling_on,
    make_tenants,
    start_load,
)
from tools.testing.vm.guest import Panicked, Reported
from tools.testing.vm.machine import ONE_CORE, TWO_CORES

UPSTREAM_FAULTS = (
    "absent_task_is_not_charged",
    "forced_idle_ends_with_its_cause",
    "fair_server_runs_beside_real_time",
    "fair_server_runs_beside_a_substitute",
    "weights_1_to_3_with_naps",
    "light_task_does_not_wait_long",
    "wakeups_avoid_a_stranger",
)


@pytest.mark.timing
def test_every_selftest_passes(boot):
    with boot("default", TWO_CORES, cmdline="schedstats=enable") as guest:
        keep_core_scheduling_on(guest)
        # A small host suspends the guest's CPUs for long enough to make a core solo.
        allow_solo(guest, False)
        output = guest.attempt("core_pick_test").output
        totals = r"Totals: pass:[1-9]\d* fail:0 xfail:0 xpass:0 skip:0 error:0"
        assert re.search(totals, output), output


@pytest.mark.slow
@pytest.mark.timing
@pytest.mark.parametrize("kernel", ["default", "lockdep"])
def test_a_skewed_tick_does_not_cut_a_light_cpus_turn_short(boot, kernel):
    # CPU 1 ticks 1 ms after CPU 0. A turn has to outlast that.
    with boot(kernel, ONE_CORE, cmdline="skew_tick=1") as guest:
        keep_core_scheduling_on(guest)
        allow_solo(guest, False)
        confine_all(guest, 1)
        make_tenants(guest, "heavy", "light")
        guest.run(f"cd {CGROUPS}; echo 10000 > heavy/cpu.weight; echo 10 > light/cpu.weight")
        start_load(guest, "taskset 2 load spin 1", "light")
        heavy = start_load(guest, "taskset 1 load spin 1", "heavy")
        trace = guest.run(f"""cd {TRACING}; echo 1 > events/sched/sched_switch/enable
            sleep 10; echo 0 > tracing_on; kill {heavy}; cat per_cpu/cpu1/trace""")

    edges = re.findall(r"([\d.]+): sched_switch: .*(prev|next)_pid=0 ", trace)
    times = [float(time) for time, _ in edges]
    turns = [
        times[i + 2] - times[i + 1]
        for i, (_, edge) in enumerate(edges[:-2])
        if edge == "next" and times[i + 1] - times[i] > 0.055
    ]
    assert len(turns) > 50
    assert sum(turn < 0.0013 for turn in turns) < len(turns) / 30


@pytest.mark.slow
def test_the_reproducers_fail_without_the_series(boot):
    with boot("unpatched", TWO_CORES, cmdline="schedstats=enable") as guest:
        keep_core_scheduling_on(guest)
        for name in UPSTREAM_FAULTS:
            # A run may escape a fault by luck, as when its task gets to the free core early.
            outputs = (guest.attempt(f"core_pick_test -t {name}").output for _ in range(3))
            assert any(f"{name}:Expected" in output for output in outputs), name


@pytest.mark.slow
def test_a_deadline_task_corrupts_the_unpatched_kernel(boot):
    with (
        pytest.raises((Reported, Panicked), match="psi: task underflow"),
        boot("unpatched", TWO_CORES, cmdline="schedstats=enable") as guest,
    ):
        keep_core_scheduling_on(guest)
        guest.attempt("core_pick_test -t throttled_deadline_task_survives_offline")


@pytest.mark.slow
@pytest.mark.parametrize(("kernel", "verdict"), [("lockdep", "ok"), ("unpatched", "not ok")])
def test_a_hog_without_a_tick_gives_way(boot, kernel, verdict):
    with boot(kernel, TWO_CORES, cmdline="schedstats=enable nohz_full=2-3") as guest:
        keep_core_scheduling_on(guest)
        output = guest.attempt("core_pick_test -t lone_hog_gives_way").output
        assert f"\n{verdict} 1 pick.lone_hog_gives_way\n" in output, output


@pytest.mark.slow
@pytest.mark.parametrize(("kernel", "warns"), [("default", False), ("unpatched", True)])
def test_a_softirq_may_wait_on_a_forced_idle_cpu(boot, kernel, warns):
    with boot(kernel, ONE_CORE, cmdline="threadirqs") as guest:
        keep_core_scheduling_on(guest)
        guest.run("cookie taskset 2 load spin 1 3 & taskset 1 load fork 2 3; wait")
        assert ("NOHZ tick-stop error" in guest.run("dmesg")) == warns
