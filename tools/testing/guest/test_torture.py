# SPDX-License-Identifier: GPL-2.0
"""Two minutes of 'make torture'. The lockdep kernel serves, which saves building another."""

from collections import Counter
from random import Random

import pytest

from tools.testing.measure import start
from tools.testing.vm.guest import Failed
from tools.testing.vm.machine import Machine
from tools.torture import run
from tools.torture.actions import SCHEDULERS


@pytest.mark.slow
def test_torture(boot, module):
    files = [module("lockdep", name) for name in (*SCHEDULERS, "recount")]
    machine = Machine(cores=1, threads=2, node_megabytes=1024)
    with boot("lockdep", machine, files=files, host_usr=True) as guest:
        torture = run.Torture(guest, Random(1))
        torture.run(120)
        assert torture.switches > 30


@pytest.mark.slow
def test_the_checks_can_fail(boot, module):
    with boot("lockdep", files=[module("lockdep", "recount")]) as guest:
        guest.run("insmod /recount.ko skew=1")
        with pytest.raises(Failed, match="rt_nr_running is 0, not 1"):
            run.check_counters(guest)
        sleeper = start(guest, "load sleep 1")
        guest.run("sleep 1")
        with pytest.raises(Failed, match=f"status 1 from: for .*/proc/{sleeper}/schedstat"):
            run.check_progress(guest, [sleeper], seconds=1)


@pytest.mark.parametrize(("successes", "refusals"), [(0, 3), (1, 20)])
def test_an_action_that_stays_refused_fails_the_run(successes, refusals):
    outcomes, once = run.Outcomes(), Counter(hotplug=1)
    for _ in range(successes):
        outcomes.add_round(done=once, refused=once)
    for _ in range(refusals - 1):
        outcomes.add_round(done=Counter(), refused=once)
    with pytest.raises(Failed, match="hotplug"):
        outcomes.add_round(done=Counter(), refused=once)
