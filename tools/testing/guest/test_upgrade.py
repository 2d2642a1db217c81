# SPDX-License-Identifier: GPL-2.0
"""The scheduler of Debian's newest 6.12 goes live on its oldest, as one module."""

import difflib
from functools import partial

import pytest

from plugsched.edit.linux import Linux
from plugsched.kernel import debian
from tools.testing import kernels
from tools.testing.measure import CGROUPS, Hackbench, Module
from tools.testing.state import DEBUG
from tools.testing.vm import guest as vm

pytestmark = pytest.mark.slow

WHOLE = (
    *("kernel/sched/*", "include/linux/psi*.h", "include/linux/sched.h"),
    *(f"include/linux/sched/{name}.h" for name in ("deadline", "ext", "rt", "topology")),
)
PRESSURE = "kernel/cgroup/cgroup.c"  # of which only the pressure files are the scheduler's
OFFLINE_WRITE = f"""echo 0 > /sys/devices/system/cpu/cpu1/online
    cd {DEBUG}/fair_server/cpu1; echo $(cat runtime) > runtime"""


def diff(old, new, name):
    sides = [tree / name for tree in (old, new)]
    texts = (path.read_text().splitlines(True) if path.exists() else [] for path in sides)
    return "".join(difflib.unified_diff(*texts, f"a/{name}", f"b/{name}"))


def scheduler_changes(old, new):
    paths = ((tree, path) for tree in (old, new) for glob in WHOLE for path in tree.glob(glob))
    names = sorted({str(path.relative_to(tree)) for tree, path in paths})
    head, *hunks = diff(old, new, PRESSURE).split("\n@@ ")
    pressure = [hunk.removesuffix("\n") for hunk in hunks if "psi_" in hunk]
    ending = "\n@@ ".join([head, *pressure]) + "\n" if pressure else ""
    return "".join(diff(old, new, name) for name in names) + ending


@pytest.fixture(scope="module")
def upgrade(tmp_path_factory):
    """The old kernel, and the module."""
    old, *later = debian.releases("cloud-amd64")
    if not later:
        pytest.skip(f"apt offers only {old} with its debug package")
    work = tmp_path_factory.mktemp("upgrade")
    trees = (Linux(partial(debian.source, release)).tree for release in (old, later[-1]))
    (work / "upgrade.patch").write_text(scheduler_changes(*trees))
    kernel = kernels.Kernel(old, debian.signed_image(old), ("--kernel", old))
    tree = kernels.Workspace.from_cache(kernel, work / "tree")
    return kernel, tree.build("upgrade", lambda source: None, "--patch", work / "upgrade.patch")


def test_it_runs_under_load_and_rolls_back(upgrade):
    kernel, built = upgrade
    with vm.boot(kernel.image, files=[built], name="upgrade") as guest:
        module, load = Module(guest, "upgrade"), Hackbench.start(guest)
        for _ in range(3):
            module.load("trap=1")
            load.next_run()
            # This takes the path whose signature has changed, from outside kernel/sched.
            guest.run(f"printf 'some 100000 1000000\\0' > {CGROUPS}/hackbench/cpu.pressure")
            guest.run("chrt -f 1 load spin 1 1")
            module.switch(False)
            module.remove()
            load.next_run()


def test_it_mends_the_fair_servers_division_by_zero(upgrade):
    kernel, built = upgrade
    if "sched_fair_server_write" not in built.with_suffix(".txt").read_text():
        pytest.skip(f"{kernel.name} has that fix already")
    with vm.boot(kernel.image, files=[built], name="upgrade") as guest:
        Module(guest, "upgrade").load()
        guest.must_fail(OFFLINE_WRITE, "busy")
        Module(guest, "upgrade").switch(False)

    with (
        pytest.raises(vm.Panicked, match="divide error"),
        vm.boot(kernel.image, name="unmended") as guest,
    ):
        guest.attempt(OFFLINE_WRITE)
