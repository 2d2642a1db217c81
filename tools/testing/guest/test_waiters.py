# SPDX-License-Identifier: GPL-2.0
"""Functions in which tasks wait without limit are replaced, and those tasks notice nothing."""

import pytest

from tools.testing import tiers
from tools.testing.measure import Module, start, wait_until

THREADS = 200
WAITS = "futex_wait_queue|futex_do_wait|inet_csk_accept|do_wait"


def start_waiters(guest):
    start(guest, f"sh -c 'waiters {THREADS} > /tmp/end 2>&1; echo $? >> /tmp/end'")
    wait_until(guest, "pidof waiters")
    await_all(guest, "")


def await_all(guest, prefix):
    """Those of the module have a prefix."""
    places = "$(for p in $(pidof waiters); do ls /proc/$p/task/*/stack; done)"
    count = f"$(grep -lE '] {prefix}({WAITS})[.+]' {places} | wc -l)"
    wait_until(guest, f"[ {count} = {THREADS + 2} ]")


def end_waiters(guest):
    guest.run("kill $(pidof waiters | tr ' ' '\\n' | sort -n | head -1)")
    wait_until(guest, "[ -s /tmp/end ]")
    assert guest.run("cat /tmp/end") == "0"


@pytest.mark.parametrize(
    "kernel", ["stock", tiers.slow("lockdep"), *map(tiers.slow, tiers.OTHER_SERIES)]
)
def test_they_move_to_the_new_code_and_back(boot, module, kernel):
    with boot(kernel, files=[module(kernel, name) for name in ("waiting", "fix")]) as guest:
        waiting, fix = Module(guest, "waiting"), Module(guest, "fix")
        start_waiters(guest)
        fix.load()
        assert "held" not in fix.report()

        waiting.load("trap=1")
        await_all(guest, "plug.")
        report = waiting.report()
        assert int(report["held"]) >= THREADS + 2 and int(report["inspected"]) < THREADS / 2

        # A successor that has no such function moves them out too.
        start(guest, "load futex 4")
        fix.switch(True)
        await_all(guest, "")
        for is_on in (True, False) * 3:
            waiting.switch(is_on)
        waiting.remove()
        await_all(guest, "")
        end_waiters(guest)


@pytest.mark.slow
def test_a_busy_switch_soon_lets_them_go(boot, module):
    with boot("lockdep", files=[module("lockdep", n) for n in ("waiting", "witness")]) as guest:
        waiting = Module(guest, "waiting")
        start_waiters(guest)
        Module(guest, "witness").load()
        guest.run("sysctl -w kernel.sched_test=1")
        wait_until(guest, f"grep -q witness_wait /proc/{start(guest, 'chrt -m')}/stack")

        waiting.load("enable=0 timeout_ms=600000")
        guest.must_fail(f"echo 1 > {waiting.path('enabled')}", "busy")
        assert waiting.report()["tries"] == "10"
        waiting.remove()
        guest.must_fail("insmod /waiting.ko", "busy")
        await_all(guest, "")
        end_waiters(guest)
