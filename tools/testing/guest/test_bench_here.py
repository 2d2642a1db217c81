# SPDX-License-Identifier: GPL-2.0
"""'make bench HERE=1', with a guest for the host."""

import json
import shutil
import sysconfig
from contextlib import contextmanager

import pytest

from plugsched.base import host
from scripts.linux import ROOT
from tools.testing.measure import CGROUPS, FEATURES, make_tenants
from tools.testing.vm import programs
from tools.testing.vm.machine import Machine

PYTHON = (
    "/usr/bin/env -C /share PATH=/usr/sbin:/usr/bin:/bin PYTHONPATH=/share/site "
    "SCHEDKIT_CACHE=/tmp/cache HERE=1 python3"
)
BENCH, ENTER = f"{PYTHON} -m tools.bench", f"{PYTHON} interrupted.py"
STATE = f"""cat {FEATURES} /sys/kernel/debug/sched/*_ns /proc/sys/kernel/sched_* /proc/modules
    cat /sys/devices/system/cpu/online /sys/devices/system/cpu/smt/control
    cat {CGROUPS}/cgroup.subtree_control; find {CGROUPS} -type d; ls /tmp/cache/tmp
    cut -d' ' -f2 /proc/mounts; pidof load dmesg serve | wc -w"""
INTERRUPTED = """
import os, pathlib
from plugsched.base.errors import reported
from tools.bench import here
with reported(), here.entered("x", [pathlib.Path("/witness.ko")]) as guest:
    guest.run('''insmod /witness.ko; cd /sys/fs/cgroup; mkdir a
        echo +cpu > cgroup.subtree_control; echo 1 > a/cpu.tag; spawn a load spin 1 &
        sysctl -w kernel.sched_core_kernel_protection=off kernel.sched_steal=0
        echo 0 > /sys/kernel/debug/sched/migration_cost_ns
        echo off > /sys/devices/system/cpu/smt/control''')
    os.kill(os.getpid(), 15)
    guest.run("sleep 100")
"""


@pytest.fixture(scope="module")
def checkout():
    """This one, with the Python libraries and the compiled programs."""
    programs.compiled()
    with host.scratch() as share:
        for name in ("plugsched", "scripts", "tools"):
            shutil.copytree(ROOT / name, share / name)
        for name, source in (
            ("site", sysconfig.get_path("purelib")),
            ("programs", host.cache("programs")),
        ):
            host.run("cp", "-al", source, share / name)
        (share / "interrupted.py").write_text(INTERRUPTED)
        yield share


@pytest.fixture
def machine(boot, checkout):
    @contextmanager
    def booted(kernel, **options):
        smt = Machine(cores=1, threads=2, node_megabytes=1024)
        with boot(kernel, smt, host_usr=True, share=checkout, **options) as guest:
            guest.run("ln -s /usr/bin/bash /bin/bash; mkdir -p /tmp/cache/tmp")
            guest.run("mkdir /tmp/cache/programs; ln -s /share/programs/* /tmp/cache/programs")
            guest.run("rm -f /tmp/cache/programs/*.lock")
            yield guest

    return booted


@pytest.mark.slow
def test_it_measures_and_leaves_the_host_as_it_was(machine):
    with machine("default") as guest:
        guest.run(f"echo NI_SKIP > {FEATURES}; echo NO_STEAL > {FEATURES}")  # the run flips both
        before = guest.run(STATE)
        guest.run(f"{BENCH} features", timeout=600)
        assert guest.run(STATE) == before
        run = json.loads(guest.run("cat /share/build/bench/*.json"))
        assert run["kernel"] == guest.run("uname -r")
        assert run["accelerator"].endswith("qemu") == guest.emulated
        assert "Thread(s) per core: 2" in run["guests"]["features"][0]
        assert any(f["name"] == "NI_SKIP: steal" for f in run["results"]["features"])

        make_tenants(guest, "customer")
        refused = guest.attempt(ENTER)
        assert refused.status == 1 and "customer is a tenant" in refused.output


@pytest.mark.slow
def test_an_interrupted_run_leaves_nothing(machine, module):
    with machine("lockdep", files=[module("lockdep", "witness")]) as guest:
        before = guest.run(STATE)
        assert guest.attempt(ENTER, timeout=600).status == 128 + 15
        assert "switched to this" in guest.console()
        assert guest.run(STATE) == before


@pytest.mark.slow
def test_another_kernel_is_refused(machine):
    with machine("unpatched") as guest:
        refused = guest.attempt(ENTER)
        assert refused.status == 1 and "does not run the patched kernel" in refused.output
