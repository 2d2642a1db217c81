# SPDX-License-Identifier: GPL-2.0
"""Debian's other kernels, beside the one that most tests run on."""

import pytest

from plugsched.base import host
from plugsched.kernel import debian, profile
from tools.testing import kernels, sections, tiers
from tools.testing.measure import (
    CGROUPS,
    TRACING,
    Hackbench,
    Module,
    make_cgroups,
    run_times,
    start,
    wait_until,
)

pytestmark = pytest.mark.slow


def swap_under_load(guest):
    witness, load = Module(guest, "witness"), Hackbench.start(guest)
    witness.load("trap=1")
    for is_on in (False, True) * 5:
        witness.switch(is_on)
        assert ("5/99" in guest.run("chrt -m")) == is_on
    load.next_run()


@pytest.mark.parametrize("kernel", [name for name in kernels.STOCK if name != "stock"])
def test_swaps_under_load(boot, module, kernel):
    with boot(kernel, files=[module(kernel, "witness")]) as guest:
        swap_under_load(guest)


@pytest.mark.parametrize("kernel", ["stock", *tiers.OTHER_SERIES])
def test_a_thousand_swaps_under_load(boot, module, kernel):
    with boot(kernel, files=[module(kernel, "ring")]) as guest:
        make_cgroups(guest, "limited", "limited/a", "free")
        guest.run(f"echo 20000 100000 > {CGROUPS}/limited/cpu.max")
        places = {
            "spin 1": "limited/a",
            "burst 2": "limited/a",
            "fork 1": "free",
            "futex 2": "free",
        }
        loads = [start(guest, f"load {load}", group) for load, group in places.items()]
        loads.append(start(guest, "load deadline 1"))
        # With two probes there already, a switch's own one patches no text, which QEMU may botch.
        guest.run(f"""cd {TRACING}; mkdir instances/second
            for at in . instances/second; do
                echo 0 > $at/tracing_on; echo 1 > $at/events/sched/sched_switch/enable; done""")
        ring = Module(guest, "ring")
        ring.load("enable=0 trap=1")
        enabled = ring.path("enabled")
        for _ in range(50):
            guest.run(f"for i in $(seq 10); do echo 1 > {enabled}; echo 0 > {enabled}; done")
        ring.remove()
        assert guest.console().count("ring: switched to") == 1000
        assert all(run_times(guest, loads, 2))


def test_the_limit_on_real_time_tasks_is_no_starvation(boot, module):
    """Linux 6.1 has that limit in the place of the fair server."""
    with boot("linux6.1", files=[module("linux6.1", "starve")]) as guest:
        guest.run("sysctl -w kernel.sched_rt_period_us=4000000 kernel.sched_rt_runtime_us=2000000")
        starve = Module(guest, "starve")
        starve.load("trial=600 starve_ms=1000")
        for policy in ("-b 0", "-f 50"):
            start(guest, f"taskset 2 chrt {policy} load spin 1")
        guest.run("sleep 9")
        assert starve.trial()["state"] == "running"

        guest.run("chrt -m")
        wait_until(guest, f"grep -qx 0 {starve.path('enabled')}")
        assert starve.trial()["state"] == "starved"


@pytest.mark.parametrize("kernel", tiers.OTHER_SERIES)
def test_try(module, kernel):
    script = "cat /sys/module/ring/plugsched/enabled; uname -r"
    shown = kernels.plugsched("try", module(kernel, "ring"), "--", "sh", "-c", script)
    assert shown.split() == ["1", kernels.named(kernel).name]


@pytest.mark.parametrize("kernel", tiers.OTHER_SERIES)
def test_each_section_of_the_series_is_handled_or_refused(kernel, tmp_path):
    release, tree = kernels.named(kernel).name, tmp_path
    if kernel in kernels.TREES:
        tree = kernels.named(kernel).output / "source"
    else:
        members = ("--strip-components=1", "--wildcards", *(f"*/{name}" for name in sections.FILES))
        host.run("tar", "-xf", debian.source(release), "-C", tree, *members)
    for known in (sections.of_the_linker, sections.of_the_loader):
        found = known(lambda file: (tree / file).read_text())
        assert "__jump_table" in found
        assert sorted(name for name in found if not profile.of(release).section(name)) == []


def test_a_kernel_with_frame_pointers_register_zeroing_and_ubsan(boot, module):
    """Ubuntu's has these."""
    built = module("hardened", "comments")
    assert "Changed functions (0)" in built.with_suffix(".txt").read_text()
    with boot("hardened", files=[module("hardened", "witness")]) as guest:
        swap_under_load(guest)
