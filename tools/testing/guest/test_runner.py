# SPDX-License-Identifier: GPL-2.0
"""The guest runner tells the outcomes apart, and builds the topology that it is asked for."""

import subprocess
import sys

import pytest

from scripts import kernel
from scripts.linux import ROOT
from tools.testing.vm.guest import EmulatorFault, Failed, Panicked, Reported, TimedOut
from tools.testing.vm.machine import Machine


def test_pass_failure_and_time_out(boot):
    with pytest.raises(TimedOut, match="in: sleep 100\n"), boot("default") as guest:
        assert guest.run("printf 'a\\nexit 7\\n'") == "a\nexit 7"
        assert guest.attempt("exit 3").status == 3
        with pytest.raises(Failed, match="oh no"):
            guest.run("echo oh no; false; true")
        guest.must_fail("echo oh no; false", "oh no")
        for script in ("echo oh no", "echo oh yes; false"):
            with pytest.raises(Failed, match="expected a failure with 'oh no'"):
                guest.must_fail(script, "oh no")
        guest.run("sleep 100", timeout=1)
    assert "Linux version 6.12" in guest.console()


def test_panic(boot):
    with pytest.raises(Panicked, match="sysrq triggered crash") as caught, boot("default") as guest:
        guest.run("echo c > /proc/sysrq-trigger")
    assert not isinstance(caught.value, EmulatorFault)


def test_kernel_report_fails_a_command_that_succeeds(boot):
    with pytest.raises(Reported, match="somewhere"), boot("default") as guest:
        guest.run("echo '<4>WARNING: CPU: 0 PID: 1 at somewhere' > /dev/kmsg")


@pytest.mark.slow
def test_topology(boot):
    with boot("default", Machine(nodes=2, caches=2, cores=2, threads=2)) as guest:
        files = ("topology/thread_siblings_list", "cache/index3/shared_cpu_list", "node1/cpulist")
        seen = guest.run(f"cd /sys/devices/system/cpu/cpu9; cat {' '.join(files)}")
    assert seen.split() == ["8-9", "8-11", "8-15"]


@pytest.mark.slow
def test_make_run_gives_a_shell():
    command = [sys.executable, "-m", "tools.testing.vm", "--cores", "1"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["timeout", "1800", *command], cwd=ROOT, text=True, **pipes) as run:
        assert any("powers it off" in line for line in run.stdout)
        output, _ = run.communicate("echo $((6 * 7)) CPUs=$(nproc); exit\n")
    assert "42 CPUs=2" in output
    assert run.returncode == 0


def test_a_kernel_is_not_built_twice(capsys):
    stamp = (kernel.build() / "vmlinux").stat().st_mtime_ns
    capsys.readouterr()
    assert (kernel.build() / "vmlinux").stat().st_mtime_ns == stamp
    assert "Building" not in capsys.readouterr().err
