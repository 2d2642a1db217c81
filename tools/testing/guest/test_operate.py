# SPDX-License-Identifier: GPL-2.0
"""The operators' commands in a guest, from the plugsched package that 'make packages' builds."""

import json
from contextlib import contextmanager

import pytest

from plugsched.base import host
from plugsched.kernel.vmlinux import Vmlinux
from plugsched.operate import modfile, package
from scripts import packages
from scripts.kernel import build
from tools.testing.measure import Module, start, wait_until


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tools")
    host.run("dpkg-deb", "-x", package.deb(packages.plugsched_package(), directory), directory)
    return directory / "usr/lib/plugsched-python"


@pytest.fixture
def operate(boot, tools, patched):
    """Yields the guest, and a function that runs plugsched there and expects a status."""

    @contextmanager
    def booted(files, cmdline=""):
        with boot(patched, files=files, host_usr=True, share=tools, cmdline=cmdline) as guest:
            guest.run("mkdir /run")

            def plugsched(arguments, status=0):
                python = "LD_LIBRARY_PATH=$(echo /usr/lib/*-gnu) PYTHONPATH=/share /usr/bin/python3"
                done = guest.attempt(f"{python} -m plugsched {arguments}")
                assert done.status == status, done.output
                return done.output

            yield guest, plugsched

    return booted


def test_load_confirm_and_unload(operate, module, patched):
    with operate([module(patched, "witness"), module(patched, "ring")]) as (guest, plugsched):
        assert "Switched to witness" in plugsched("load /witness.ko --trial 600")
        guest.run("echo confirm > /sys/module/witness/plugsched/trial")
        assert "running already" in plugsched("load /witness.ko")

        guest.run("sysctl -w kernel.sched_test=1")
        pid = start(guest, "chrt -m")
        wait_until(guest, f"grep -q witness_wait /proc/{pid}/stack")
        assert f"task {pid} chrt" in plugsched("load /ring.ko --timeout 0", status=75)
        guest.must_fail("ls /sys/module/ring", "No such file or directory")
        assert f"task {pid} chrt" in plugsched("unload --timeout 0", status=75)
        assert f"last switch busy: task {pid} chrt" in plugsched("status")
        guest.run("sysctl -w kernel.sched_test=0")

        plugsched("load /ring.ko --trial 5")
        wait_until(guest, "grep -qx 1 /sys/module/witness/plugsched/enabled")
        assert "Too late: ring" in plugsched("confirm", status=1)

        assert "on trial" in plugsched("load /ring.ko --trial 600")
        assert "Confirmed" in plugsched("confirm")
        status = json.loads(plugsched("status --json"))
        assert (status["format"], status["scheduler"]) == (1, "ring")
        assert [(m["name"], m["trial"]["state"]) for m in status["loaded"]] == [
            ("ring", "confirmed")
        ]

        assert "to the built-in scheduler" in plugsched("unload")
        assert "running already" in plugsched("unload")
        assert guest.run("cat /proc/modules") == ""


def kinds(plugsched, file, status=1):
    found = json.loads(plugsched(f"check --json {file}", status))["obstacles"]
    return {obstacle["kind"] for obstacle in found if obstacle["certain"]}


@pytest.mark.slow
@pytest.mark.parametrize("patched", ["lockdep"])
def test_check_finds_each_obstacle(operate, module, tmp_path):
    witness = module("lockdep", "witness")
    build_id = bytes.fromhex(Vmlinux(build("lockdep") / "vmlinux").build_id)
    (tmp_path / "other.ko").write_bytes(witness.read_bytes().replace(build_id, build_id[::-1]))
    files = [witness, tmp_path / "other.ko", module("lockdep", "livepatch")]
    with operate(files) as (guest, plugsched):
        events = "/sys/kernel/tracing/kprobe_events"
        # Neither a probe at an entry nor a livepatch of an unchanged function is in the way.
        guest.run(f"echo p:entry update_curr > {events}")
        assert kinds(plugsched, "/witness.ko", status=0) == set()
        assert "another build of Linux" in plugsched("load /other.ko", status=1)

        guest.run(f"""insmod /livepatch.ko function=__x64_sys_sched_get_priority_min
            for n in $(seq 16 40); do echo p:deep update_curr+$n >> {events} && break; done""")
        assert kinds(plugsched, "/witness.ko") == {"kprobe", "livepatch"}

        guest.run(f": > {events}; echo 1 > /sys/module/module/parameters/sig_enforce")
        assert kinds(plugsched, "/other.ko") == {"kernel", "signature", "livepatch"}
        assert guest.run("cut -d' ' -f1 /proc/modules") == "livepatch"


@pytest.mark.slow
@pytest.mark.parametrize("patched", ["lockdep"])
def test_lockdown_and_signers(operate, module, tmp_path):
    signed = module("lockdep", "signed")
    issuer = modfile.read(signed).signer.encode()
    (tmp_path / "stranger.ko").write_bytes(signed.read_bytes().replace(issuer, issuer[::-1]))
    files = [signed, tmp_path / "stranger.ko", module("lockdep", "ring")]
    with operate(files, "lockdown=integrity") as (guest, plugsched):
        assert "Lockdown (integrity)" in plugsched("load /ring.ko", status=1)
        assert kinds(plugsched, "/stranger.ko") == {"lockdown"}
        guest.must_fail("insmod /stranger.ko", "Operation not permitted")

        assert kinds(plugsched, "/signed.ko", status=0) == set()
        plugsched("load /signed.ko")
        assert Module(guest, "signed").read("enabled") == "1"


@pytest.mark.slow
@pytest.mark.parametrize("patched", ["lockdep"])
def test_a_full_disk_leaves_nothing(operate, module):
    with operate([module("lockdep", "ring")]) as (guest, plugsched):
        guest.run("mkdir /small; mount -t tmpfs -o size=200k small /small")
        (line,) = plugsched("install /ring.ko --root /small", status=1).splitlines()
        assert "ring.ko: No space left on device" in line
        assert guest.run("ls -A /small") == ""
