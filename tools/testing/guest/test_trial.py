# SPDX-License-Identifier: GPL-2.0
"""Trials, with nothing in the guest but insmod and sysfs."""

import pytest

from tools.testing.measure import CGROUPS, Module, make_cgroups, start, wait_until
from tools.testing.vm.guest import TimedOut


def wait_for_rollback(module):
    wait_until(module.guest, f"grep -qx 0 {module.path('enabled')}")


def test_expiry_and_confirmation(swap_guest):
    with swap_guest("witness", "ring") as (guest, witness, ring):
        for parameters, logged in {
            "trial=5 enable=0": "cannot go with enable=0",
            "trial=86401": "at most 86400 seconds",
            "trial=soon": "invalid for parameter `trial'",
        }.items():
            earlier = len(guest.console())
            guest.must_fail(f"insmod /ring.ko {parameters}", "Invalid argument")
            assert logged in guest.console()[earlier:]

        ring.load("trial=2")
        wait_for_rollback(ring)
        assert ring.trial()["state"] == "expired"
        guest.must_fail(f"echo confirm > {ring.path('trial')}", "Timer expired")

        guest.run(f"echo 3 > {ring.path('trial')}; echo confirm > {ring.path('trial')}; sleep 4")
        assert (ring.read("enabled"), ring.trial()) == ("1", {"state": "confirmed"})
        guest.must_fail(f"echo 3 > {ring.path('trial')}", "Operation already in progress")

        # Back to the scheduler that ran before, which cannot be removed meanwhile.
        in_use = "'ring': Resource temporarily unavailable"
        guest.must_fail("insmod /witness.ko trial=3; rmmod ring", in_use)
        wait_for_rollback(witness)
        assert (ring.read("enabled"), witness.trial()["fallback"]) == ("1", "ring")
        assert ring.trial() == {"state": "none"}

        # That one has the SysRq key again, which leads to the built-in scheduler.
        guest.run(f"echo 600 > {witness.path('trial')}; echo reject > {witness.path('trial')}")
        wait_for_rollback(witness)
        assert (ring.read("enabled"), witness.trial()["state"]) == ("1", "rejected")
        wait_until(guest, f"echo X > /proc/sysrq-trigger; grep -qx 0 {ring.path('enabled')}")
        ring.switch(True)

        # But never back to one that was itself on trial.
        guest.run(f"echo 600 > {witness.path('trial')}; echo 1 > {ring.path('trial')}")
        wait_for_rollback(ring)
        assert (witness.read("enabled"), witness.trial()["state"]) == ("0", "ended")
        ring.remove()
        witness.remove()
        assert "plugsched/" not in guest.run("ps")


@pytest.mark.slow
def test_quotas_and_low_weights_are_no_starvation(boot, module):
    with boot("lockdep", files=[module("lockdep", "starve")]) as guest:
        make_cgroups(guest, "slow", "mixed")
        guest.run(f"echo 1000 1000000 > {CGROUPS}/slow/cpu.max")
        start(guest, "load spin 2", "slow")
        for command in ("load spin 3", "chrt -i 0 load spin 1"):
            start(guest, f"taskset 2 {command}", "mixed")
        starve = Module(guest, "starve")
        starve.load("trial=600 starve_ms=2000")
        guest.run("sleep 7")
        assert starve.trial()["state"] == "running"


@pytest.mark.parametrize(
    "cmdline", ["", pytest.param("preempt=full threadirqs", marks=pytest.mark.slow)]
)
def test_a_scheduler_that_starves_everything_is_undone(boot, module, cmdline, patched):
    with boot(patched, files=[module(patched, "starve")], cmdline=cmdline) as guest:
        starve, hog = Module(guest, "starve"), start(guest, "chrt -b 0 load spin 1")
        guest.run(f"usleep 300000; renice 7 {hog}")
        starve.load("trial=600 starve_ms=1000")
        guest.run("chrt -m")
        wait_for_rollback(starve)
        trial = starve.trial()
        assert trial["state"] == "starved" and int(trial["rescues"]) > 0 and "task" in trial
        wait_until(guest, "! ps | grep -q '[p]lugsched/'")
        # The nice value and the policy are its own again.
        assert guest.run(f"cut -d' ' -f19,41 /proc/{hog}/stat") == "7 3"

        # It still starves, so this time even the task that starts the trial never gets to return.
        guest.run(f"echo 600000 > /sys/module/starve/parameters/starve_ms; kill {hog}")
        guest.run(f"echo 1 > {starve.path('trial')}")
        wait_for_rollback(starve)
        assert starve.trial()["state"] == "expired"
        starve.remove()


def test_the_watchdog_and_sysrq_undo_a_confirmed_scheduler(boot, module, patched):
    with boot(patched, files=[module(patched, "starve")]) as guest:
        starve = Module(guest, "starve")
        starve.load("trial=600 starve_ms=1000 watchdog=1")
        guest.run(f"echo confirm > {starve.path('trial')}; sleep 1; chrt -m")
        wait_for_rollback(starve)
        assert (starve.trial()["state"], starve.trial()["by"]) == ("starved", "watchdog")
        starve.remove()

        # The key comes from a real-time task, as nothing else runs by then.
        starve.load("starve_ms=1000")
        key = "sleep 4; cat /sys/module/starve/plugsched/enabled; echo X > /proc/sysrq-trigger"
        guest.run(f"chrt -f 1 sh -c '{key}' > /tmp/before & sleep 1; chrt -m; wait")
        wait_for_rollback(starve)
        assert (guest.run("cat /tmp/before"), starve.trial()["state"]) == ("1", "aborted")
        assert starve.read("rollbacks") == "1"
        starve.remove()


def test_without_a_trial_it_is_never_undone(boot, module, patched):
    files = [module(patched, "starve")]
    with pytest.raises(TimedOut, match="in: chrt -m\n"), boot(patched, files=files) as guest:
        Module(guest, "starve").load("starve_ms=1000")
        guest.run("chrt -m", timeout=6)
