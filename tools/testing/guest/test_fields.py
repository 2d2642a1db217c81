# SPDX-License-Identifier: GPL-2.0
"""New fields in holes, timers that need no hook, and boot parameters."""

import pytest

from tools.testing import tiers
from tools.testing.measure import CGROUPS, Module, make_cgroups, shown_of_task, start, wait_until

KERNELS = ["stock", *map(tiers.slow, ("lockdep", "torture", *tiers.OTHER_SERIES))]


def counts(guest, pid="self"):
    shown = shown_of_task(guest, pid, "taskset 1")
    return {name: int(shown[name]) for name in ("depth", "ticks", "picks", "beats", "nags")}


@pytest.mark.parametrize("kernel", KERNELS)
def test_holes_and_timers(boot, module, kernel):
    built = module(kernel, "compact")
    said = built.with_suffix(".txt").read_text()
    looked_up = said.partition("fit no hole")[2].split("\n")[1].split()
    assert "rq" in looked_up and {"task_struct", "sched_entity"}.isdisjoint(looked_up)

    with boot(kernel, files=[built]) as guest:
        edit = Module(guest, "compact")
        make_cgroups(guest, "old")
        old = start(guest, "load spin 1", "old")
        start(guest, "load fork 1")
        for _ in range(2):
            guest.run(f"kill -STOP {old}")
            edit.load("trap=1")
            assert counts(guest, old)["ticks"] == counts(guest, old)["depth"] == 0

            guest.run(f"kill -CONT {old}; sleep 1")
            assert all(counts(guest, old)[name] for name in ("ticks", "picks", "beats", "nags"))
            child = shown_of_task(guest, prefix="sh -c '\"$@\"; true' -")
            assert int(child["depth"]) == counts(guest)["depth"] + 1

            # Its timer is armed when it dies, and so are the others at the rollback.
            guest.run(f"spawn {CGROUPS}/old load spin 2 1")
            edit.switch(False)
            edit.remove()
            guest.run("sleep 1")


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["lockdep", "torture"])
def test_two_modules_have_their_fields_in_holes_at_once(boot, module, kernel):
    with boot(kernel, files=[module(kernel, name) for name in ("compact", "recompact")]) as guest:
        first, second = Module(guest, "compact"), Module(guest, "recompact")
        spinner = start(guest, "load spin 1")
        start(guest, "load fork 2")
        for edit in (first, second):
            edit.load("enable=0")

        for edit in (first, second) * 3:
            guest.run(f"kill -STOP {spinner}")
            wait_until(guest, f"echo 1 > {edit.path('enabled')}")
            assert counts(guest, spinner)["ticks"] == 0
            guest.run(f"kill -CONT {spinner}; sleep 1")
            assert counts(guest, spinner)["ticks"] > 0

        # The setup of the second has marked the first task. The first's wiping has spared that.
        assert counts(guest, 1)["depth"] == 1000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cmdline", "is_taken"),
    [
        ("", True),
        ("sched_newer=1 -- sched_new=1", True),
        ("sched-new=5", False),
        ("schedstats=enable", False),
    ],
)
def test_a_changed_boot_parameter_must_not_have_been_given(boot, module, cmdline, is_taken):
    with boot("stock", files=[module("stock", "parameters")], cmdline=cmdline) as guest:
        if is_taken:
            Module(guest, "parameters").load()
        else:
            guest.must_fail("insmod /parameters.ko", "Invalid argument")
            assert f"the boot parameter {cmdline.partition('=')[0]} does" in guest.console()
        assert ("7/99" in guest.run("chrt -m")) == is_taken
