# SPDX-License-Identifier: GPL-2.0
"""An accepted edit behaves as in a rebuilt kernel, and its rollback leaves nothing behind."""

import re

import pytest

from tools.testing import edits, tiers
from tools.testing.measure import TRACING, Module, start, wait_until
from tools.testing.state import DEBUG, State
from tools.testing.vm import guest as vm

OLD_MESSAGE = "Scheduler tracepoints"
EDITED = {
    "quota": True,
    "weights": True,
    "imbalance": "133",
    "old messages": 2,
    "new messages": 1,
    "probes": [
        "a short string is right",
        "a per-CPU pointer is right",
        "a run-time constant is right",
    ],
}


def set_up(guest):
    """The old once-message is printed before any switch, by each unit that has a copy."""
    guest.run(f"echo 1 > {TRACING}/events/sched/sched_stat_runtime/enable; cp /bin/load /Z")
    guest.run("chrt -f 1 usleep 1000")
    wait_until(guest, f"[ $(dmesg | grep -c '{OLD_MESSAGE}') = 2 ]")
    guest.run(f"echo 0 > {TRACING}/tracing_on")
    return State.set_up(guest)


def observe(state):
    guest = state.guest
    probes = guest.run("dmesg | grep -c 'probe: .* is ' || true; chrt -m; /Z burst 2 1")
    shares, log = state.shares_hold(), guest.run("dmesg")
    return shares | {
        "imbalance": state.domains()["imbalance_pct"],
        "old messages": log.count(OLD_MESSAGE),
        "new messages": log.count("probe: a new message"),
        "probes": re.findall(r"probe: (.* is \w+)", log)[int(probes.split()[0]) :],
    }


@pytest.mark.parametrize("kernel", tiers.LINUX_6_12)
def test_before_during_and_after(boot, module, kernel):
    built = module(kernel, "contract")
    said = built.with_suffix(".txt").read_text()
    assert re.search(r"New variables.*\(1\):\n  probe_kick\n", said), said
    assert "are gone" not in said and "domains will be built again" in said

    with boot(kernel, files=[built]) as guest:
        state, edit = set_up(guest), Module(guest, "contract")
        guest.run(f"echo 1234567 > {DEBUG}/base_slice_ns")
        unedited = EDITED | {"imbalance": "117", "new messages": 0, "probes": []}
        assert observe(state) == unedited
        tunables = state.tunables()

        edit.load("trap=1")
        assert observe(state) == EDITED
        assert state.tunables() == tunables
        state.hotplug()
        assert observe(state) == EDITED

        edit.switch(False)
        edit.remove()
        assert observe(state) == unedited | {"new messages": 1}


@pytest.mark.slow
def test_a_rebuilt_kernel_gives_the_same_observations(boot, module, workspace):
    with vm.boot(workspace("default").rebuilt(edits.contract), name="rebuilt") as guest:
        rebuilt = observe(set_up(guest))
    with boot("default", files=[module("default", "contract")]) as guest:
        state = set_up(guest)
        assert observe(state) != rebuilt
        Module(guest, "contract").load()
        assert observe(state) == rebuilt == EDITED


def test_a_sleeper_on_a_priority_inheriting_mutex_blocks_nothing(boot, module, kernel):
    with boot(kernel, files=[module(kernel, "ring")]) as guest:
        ring = Module(guest, "ring")

        def start_waiter():
            pid = start(guest, "piwait")
            wait_until(guest, f"grep -q futex_lock_pi /proc/{pid}/stack")

        start_waiter()
        ring.load("trap=1 trial=4")
        start_waiter()
        wait_until(guest, f"grep -qx 0 {ring.path('enabled')}")
        assert ring.trial()["state"] == "expired"
        assert "rt_mutex_schedule" not in ring.read("functions").split()
