# SPDX-License-Identifier: GPL-2.0
"""Installed modules, across boots of a guest with real systemd."""

from contextlib import contextmanager

import pytest

from plugsched.base import host
from tools.testing import system
from tools.testing.kernels import plugsched
from tools.testing.vm.guest import Panicked


@pytest.fixture
def root(tmp_path):
    return system.prepare(tmp_path / "root")


@pytest.fixture
def booted(boot, root, patched):
    @contextmanager
    def started(cmdline=""):
        with boot(patched, host_usr=True, share=root, cmdline=cmdline) as guest:
            yield system.System.start(guest)

    return started


def schedulers(machine):
    found = machine.guest.run("grep -lsx 1 /sys/module/*/plugsched/enabled || true")
    return [path.split("/")[3] for path in found.split()]


def test_an_installed_module_is_loaded_unless_the_last_load_crashed(booted, root, module, patched):
    plugsched("install", module(patched, "ring"), "--root", root)
    with booted() as machine:
        assert schedulers(machine) == ["ring"]
        machine.shut_down()

    with pytest.raises(Panicked, match="sysrq"), booted() as machine:
        assert schedulers(machine) == ["ring"]
        machine.guest.run("echo c > /proc/sysrq-trigger")

    with booted() as machine:
        assert schedulers(machine) == []
        machine.run("systemctl is-failed plugsched; systemctl restart plugsched")
        assert schedulers(machine) == ["ring"]


@pytest.mark.slow
@pytest.mark.parametrize("patched", ["lockdep"])
def test_packages_and_the_kernel_command_line(booted, root, module, tmp_path):
    for kernel in ("lockdep", "stock"):
        built = plugsched("package", module(kernel, "witness"), "--deb", "-o", tmp_path).strip()
        host.run("dpkg", f"--root={root}", "--force-not-root", "--log=/dev/null", "-i", built)
    with booted("plugsched.enable=0") as machine:
        assert schedulers(machine) == []
        assert machine.run("systemctl list-units --plain --legend=no 'plugsched*'").count(" active")
    with booted() as machine:
        assert schedulers(machine) == ["witness"]
