# SPDX-License-Identifier: GPL-2.0
"""Each repair of an upstream fault, as a module for the unpatched kernel."""

import pytest

from plugsched.base import host
from scripts import kernel
from tools.testing import kernels
from tools.testing.measure import Module, keep_core_scheduling_on
from tools.testing.vm.guest import Panicked, Reported, boot
from tools.testing.vm.machine import TWO_CORES

# The reproducer, and the patches that it takes, by their number in the series.
FIXES = {
    "absent_task_is_not_charged": [1],
    "forced_idle_ends_with_its_cause": [2],
    "fair_server_runs_beside_real_time": [2, 3],
    "weights_1_to_3_with_naps": [2, 3, 4],
    "fair_server_runs_beside_a_substitute": [2, 3, 4, 6],
    "lone_hog_gives_way": [2, 3, 4, 7],
    "throttled_deadline_task_survives_offline": [8],
    "wakeups_avoid_a_stranger": [9],
}


@pytest.fixture(scope="module")
def workspace():
    with host.scratch() as work:
        kernels.plugsched("init", work / "tree", "--kernel-build", kernel.unpatched_kbuild(work))
        yield kernels.Workspace(work / "tree")


def passes(test, module=None):
    cmdline = "schedstats=enable" + " nohz_full=2-3" * (test == "lone_hog_gives_way")
    image, files = kernels.patched("unpatched").image, [module] if module else []
    with boot(image, TWO_CORES, name=test, cmdline=cmdline, files=files) as guest:
        keep_core_scheduling_on(guest)
        if module:
            Module(guest, module.stem).load()
        output = guest.attempt(f"core_pick_test -t {test}").output
        assert f"ok 1 pick.{test}\n" in output, output  # it ran, and was not skipped
        return f"\nok 1 pick.{test}\n" in output


@pytest.mark.parametrize("test", FIXES)
def test_the_reproducer_fails_until_the_module_is_loaded(workspace, exported, test):
    options = [word for number in FIXES[test] for word in ("--patch", exported[number - 1])]
    module = workspace.build("fix", lambda source: None, *options)
    if "deadline" in test:
        with pytest.raises((Reported, Panicked), match="psi: task underflow"):
            passes(test)
    else:
        assert not passes(test)
    assert passes(test, module)


def test_removing_fields_is_refused(workspace, exported, tmp_path):
    """The fifth patch only clears away what the fourth has left unused."""
    options = [word for patch in exported[:5] for word in ("--patch", patch)]
    done = kernels.try_plugsched("build", workspace.path, "-o", tmp_path / "x.ko", *options)
    assert done.returncode == 1 and "has lost the field" in done.stderr, done.stderr
