# SPDX-License-Identifier: GPL-2.0
"""Workspaces and modules that the last release made, with today's plugsched and its modules."""

import json
import re

import pytest

from tools.testing import kernels, release
from tools.testing.kernels import plugsched
from tools.testing.measure import Hackbench, Module, wait_until

pytestmark = pytest.mark.slow

# The lowest real-time priority that each scheduler reports.
PRIORITIES = {"built-in": 1, release.MODULE_NAME: release.MODULE_PRIORITY, "new": 4}


@pytest.fixture(scope="module")
def old_file():
    return release.module(kernels.stock())


@pytest.fixture(scope="module")
def new_file(tmp_path_factory):
    """From today's 'build', in a workspace from the release's 'init'."""
    work = tmp_path_factory.mktemp("release")
    root = release.copy_workspace(kernels.stock(), work / "tree")
    release.set_lowest_priority(root, PRIORITIES["new"])
    plugsched("build", root, "-o", work / "new.ko")
    return work / "new.ko"


def info(file, run=plugsched):
    return json.loads(run("info", "--json", file))


def test_the_releases_workspace_builds(new_file):
    shown = info(new_file)
    assert shown["release"] == kernels.stock().name
    assert "__x64_sys_sched_get_priority_min" in shown["changed"]


def test_the_releases_module_is_read(old_file):
    shown = info(old_file)
    assert (shown["name"], shown["release"]) == (release.MODULE_NAME, kernels.stock().name)
    assert shown["patches"] == ["Round robin in place of EEVDF"]
    assert shown.items() >= info(old_file, release.plugsched).items()


def assert_runs(guest, name):
    """Both by what the modules say, and by what the kernel does."""
    enabled = guest.run("grep -lsx 1 /sys/module/*/plugsched/enabled || true").split()
    assert ([path.split("/")[3] for path in enabled] or ["built-in"]) == [name]
    lowest = re.search(r"SCHED_FIFO.*: (\d+)/", guest.run("chrt -m")).group(1)
    assert int(lowest) == PRIORITIES[name]


def switches(guest, since):
    """Which module has logged a switch, and whether to "this" or "the built-in" scheduler."""
    return re.findall(r"(\w+): switched to (.*) scheduler", guest.console()[since:])


def test_switches_between_the_releases_module_and_a_new_one(boot, old_file, new_file):
    with boot("stock", files=[old_file, new_file]) as guest:
        old, new = Module(guest, old_file.stem), Module(guest, new_file.stem)
        hackbench = Hackbench.start(guest)
        assert_runs(guest, "built-in")

        # Each in turn is the one that finds the other running when it is loaded.
        for first, second in ((old, new), (new, old)):
            earlier = len(guest.console())
            for module in (first, second):
                module.load("trap=1")
                assert_runs(guest, module.name)
            first.switch(True)
            assert_runs(guest, first.name)
            direct = [(module.name, "this") for module in (first, second, first)]
            assert switches(guest, earlier) == direct

            earlier = len(guest.console())
            guest.run(f"echo 1 > {second.path('trial')}")
            wait_until(guest, f"grep -qx 1 {first.path('enabled')}")
            trial = second.trial()
            assert (trial["state"], trial["fallback"]) == ("expired", first.name)
            assert_runs(guest, first.name)
            assert switches(guest, earlier)[0] == (second.name, "this")

            second.remove()
            hackbench.next_run()
            first.switch(False)
            wait_until(guest, f"rmmod {first.name}")
            assert_runs(guest, "built-in")
