# SPDX-License-Identifier: GPL-2.0
"""Linux's own selftests notice neither the series nor an unedited scheduler module."""

import re
import shutil
from functools import cache

import pytest

from plugsched.base import host
from plugsched.kernel.target import Target
from scripts.linux import locate
from tools.testing import kernels
from tools.testing.measure import Module
from tools.testing.vm.guest import boot
from tools.testing.vm.machine import COUNTING, ONE_CORE, TWO_CORES


def sched(guest):
    return {"cs_prctl_test": "SUCCESS" in guest.attempt("cs_prctl_test").output}


def cgroup_cpu(guest):
    output = guest.attempt("/share/test_cpu", timeout=1800).output
    found = re.findall(r"^(ok|not ok) \d+ (.*)", output, re.MULTILINE)
    assert f"\n1..{len(found)}\n" in output
    return {name: verdict == "ok" for verdict, name in found}


def livepatch(guest):
    guest.run("cd /usr/bin; ln -sf $PWD/bash $PWD/kmod $PWD/stat /bin; ln -s /proc/self/fd /dev/fd")
    environment = "PATH=/usr/sbin:/usr/bin:/bin KDIR=/share"
    results = {}
    for script in guest.run("cd /share/livepatch; ls test-*.sh").split():
        done = guest.attempt(f"cd /share/livepatch; {environment} ./{script}", timeout=1200)
        print(done.output)
        results[script] = done.status == 0
    return results


SUITES = {
    sched: {"machine": ONE_CORE},
    # Its limits are a few milliseconds, and a guest is charged for any wait for the host.
    cgroup_cpu: {"machine": TWO_CORES, "accel": COUNTING},
    livepatch: {"machine": ONE_CORE},
}


def compile_selftests(kernel, share):
    """cs_prctl_test is in every guest already."""
    source = locate().pristine / "tools/testing/selftests"
    shutil.copytree(source / "livepatch", share / "livepatch")
    getpid = share / "livepatch/test_klp-call_getpid"
    for program, *files in (
        (share / "test_cpu", source / "cgroup/test_cpu.c", source / "cgroup/cgroup_util.c"),
        (getpid, f"{getpid}.c"),
    ):
        host.run("gcc", "-pthread", "-D_GNU_SOURCE=", "-o", program, *files)
    Target(kernel.output, kernel.output / "vmlinux").make_modules(
        share / "livepatch/test_modules", failure="The livepatch modules do not build."
    )
    return share


@pytest.fixture(scope="module")
def results():
    with host.scratch() as work:
        share = cache(lambda flavour: compile_selftests(kernels.patched(flavour), work / flavour))
        tree = kernels.Workspace.create(kernels.patched(), work / "tree")
        files = [tree.build("unedited", lambda source: None)]

        def run(suite, flavour, swapped=False):
            options = {"files": files, "host_usr": True, "share": share(flavour)}
            image = kernels.patched(flavour).image
            with boot(image, name=suite.__name__, **SUITES[suite], **options) as guest:
                if swapped:
                    Module(guest, "unedited").load()
                found = suite(guest)
                assert not swapped or Module(guest, "unedited").read("enabled") == "1"
            print(flavour, "with the module" * swapped, found)
            return found

        yield run


@pytest.mark.parametrize("suite", SUITES)
def test_the_results_are_the_unpatched_kernels(results, suite):
    expected = results(suite, "unpatched")
    assert sum(expected.values()) > len(expected) / 2, "too few pass here to compare"
    assert results(suite, "default") == expected
    assert results(suite, "default", swapped=True) == expected
