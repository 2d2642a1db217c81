# SPDX-License-Identifier: GPL-2.0
"""What a scheduler module can do, and how it comes and goes."""

import pytest

from plugsched.kernel.vmlinux import Vmlinux
from scripts.kernel import build
from tools.testing import edits, measure, tiers
from tools.testing.measure import CGROUPS, make_cgroups, run_times, start, wait_until
from tools.testing.vm.machine import Machine

CPU1 = "/sys/devices/system/cpu/cpu1/online"


def witnessed(guest, kind):
    """The lines of one kind in /proc/witness, by their number."""
    rows = (line.split() for line in guest.run("cat /proc/witness").splitlines())
    return {int(row[1]): row[2:] for row in rows if row[0] == kind}


def exercise_everything(guest):
    guest.run(f"""chrt -f 10 usleep 1000
        load deadline 1 1 & load affinity 1 1 & load burst 4 1; wait
        echo 50 > {CGROUPS}/group/cpu.weight; echo 20000 > {CGROUPS}/group/cpu.max
        spawn {CGROUPS}/group hackbench -g 1 -l 10; echo 0 > {CPU1}; echo 1 > {CPU1}
        cat /sys/kernel/debug/sched/debug /proc/schedstat /proc/self/sched > /dev/null""")


def test_every_part_can_be_edited_and_no_old_code_runs(swap_guest):
    with swap_guest("witness") as (guest, witness):
        make_cgroups(guest, "group")
        witness.load("trap=1")
        assert witnessed(guest, "old")[0] == ["cccccccc"]
        exercise_everything(guest)
        hits = witnessed(guest, "site")
        assert [part for site, part in enumerate(edits.WITNESSED) if hits[site] == ["0"]] == []

        # cpu.max has flipped jump labels that lie beneath JMPs. They must come back flipped.
        witness.switch(False)
        witness.remove()
        guest.must_fail("ls /proc/witness", "No such file or directory")
        (ran,) = run_times(guest, [start(guest, "load spin 1", "group")], 2)
        assert 0.1 < ran / 2e9 < 0.3
        exercise_everything(guest)


def test_sysfs_files(swap_guest):
    with swap_guest("witness") as (guest, witness):
        witness.load("enable=0")
        assert (witness.read("enabled"), witness.report()) == ("0", {"result": "none"})
        assert "5/99" not in guest.run("chrt -m")
        guest.must_fail(f"echo 2 > {witness.path('enabled')}", "Invalid argument")

        for _ in range(2):  # asking again changes nothing
            witness.switch(True)
        assert witness.read("enabled") == "1"
        assert "5/99" in guest.run("chrt -m")
        assert witnessed(guest, "old")[0] != ["cccccccc"]
        guest.must_fail("rmmod witness", "Resource temporarily unavailable")

        report, functions = witness.report(), witness.read("functions").split()
        phases = [int(value) for name, value in report.items() if name.endswith("_ns")]
        assert (report["result"], report["direction"]) == ("done", "enable")
        assert all(phases) and sum(phases) == int(witness.read("pause_ns"))
        assert {"__schedule", "enqueue_task_fair", "try_to_wake_up"} <= set(functions)
        assert not {"schedule", "wake_up_process"} & set(functions)

        witness.switch(False)
        assert witness.read("enabled") == "0"
        assert "5/99" not in guest.run("chrt -m")
        witness.remove()


def test_state_for_tasks_and_groups_old_and_new(swap_guest):
    with swap_guest("witness") as (guest, witness):
        make_cgroups(guest, "old")
        old, asleep = start(guest, "load spin 1", "old"), start(guest, "load sleep 1")
        wait_until(guest, f"grep -q pause /proc/{asleep}/stack")
        witness.load()
        make_cgroups(guest, "new")
        new = start(guest, "load spin 1", "new")
        guest.run("sleep 1")
        ticks = {pid: list(map(int, row)) for pid, row in witnessed(guest, "task").items()}
        assert min(*ticks[old], *ticks[new]) > 20
        assert ticks[asleep][0] == 0
        assert all(-1 not in row for row in ticks.values())

        guest.run(f"kill {new}; load fork 2 1")
        wait_until(guest, f"rmdir {CGROUPS}/new")
        witness.switch(False)
        witness.switch(True)
        assert int(witnessed(guest, "task")[asleep][0]) == 0
        witness.switch(False)
        witness.remove()
        guest.run("load fork 2 1")  # any timer or callback left behind fires by now


def test_a_task_inside_blocks_and_is_named(swap_guest):
    with swap_guest("witness", "ring") as (guest, witness, ring):
        witness.load()
        guest.run("echo 300 > /sys/module/witness/parameters/timeout_ms")
        guest.run("sysctl -w kernel.sched_test=1")
        pid = start(guest, "chrt -m")
        wait_until(guest, f"grep -q witness_wait /proc/{pid}/stack")

        guest.must_fail(f"echo 0 > {witness.path('enabled')}", "Device or resource busy")
        report = witness.report()
        assert (report["result"], report["task"]) == ("busy", f"{pid} chrt")
        assert "witness_wait" in report["obstacle"]
        guest.must_fail("insmod /ring.ko timeout_ms=300", "Device or resource busy")
        assert f"task {pid} (chrt) inside plug.witness_wait" in guest.console()
        guest.must_fail("ls /sys/module/ring", "No such file or directory")
        assert witness.read("enabled") == guest.run("sysctl -n kernel.sched_test") == "1"

        guest.run("sysctl -w kernel.sched_test=0")
        ring.load()
        assert witness.read("enabled") == "0"


def test_from_one_module_to_another(swap_guest):
    with swap_guest("witness", "ring") as (guest, witness, ring):
        hackbench = measure.Hackbench.start(guest)
        witness.load("trap=1")
        ring.load("trap=1")
        assert "the built-in scheduler" not in guest.console()
        assert (witness.read("enabled"), ring.read("enabled")) == ("0", "1")
        assert guest.run("sysctl -n kernel.sched_test") == "42"
        witness.switch(True)
        assert guest.run("sysctl -n kernel.sched_test") == "0"
        ring.switch(True)
        witness.remove()
        hackbench.next_run()
        ring.switch(False)
        ring.remove()
        guest.must_fail("sysctl kernel.sched_test", "unknown key")

        guest.run("insmod /witness.ko & a=$!; insmod /ring.ko & wait $a; wait $!")
        assert sorted((witness.read("enabled"), ring.read("enabled"))) == ["0", "1"]
        hackbench.next_run()


@pytest.mark.slow
def test_hotplug(swap_guest):
    with swap_guest("ring") as (guest, ring):
        start(guest, "load burst 3")
        ring.load("enable=0")
        for enabled in (True, False):
            guest.run(f"echo 0 > {CPU1}")
            ring.switch(enabled)
            guest.run(f"echo 1 > {CPU1}; taskset 2 hackbench -g 1 -l 5")
        racer = start(guest, f"sh -c 'while :; do echo 0 > {CPU1}; echo 1 > {CPU1}; done'")
        for enabled in (True, False) * 2:
            ring.switch(enabled)
            assert ring.read("enabled") == f"{enabled:d}"
        guest.run(f"kill -0 {racer}")


def test_the_wrong_kernel_is_refused(boot, module, tmp_path, patched):
    # The same release built again differs in its build ID alone.
    build_id = bytes.fromhex(Vmlinux(build(patched) / "vmlinux").build_id)
    content = module(patched, "ring").read_bytes()
    assert content.count(build_id) == 1
    (tmp_path / "ring.ko").write_bytes(content.replace(build_id, build_id[::-1]))
    with boot(patched, files=[tmp_path / "ring.ko"]) as guest:
        guest.must_fail("insmod /ring.ko", "Invalid argument")
        assert f"but this is {build_id.hex()}" in guest.console()
        guest.must_fail("sysctl kernel.sched_test", "unknown key")


def test_signed_under_lockdown(boot, module, patched):
    signed = module(patched, "signed")
    # Moved lines are no change, although lockdep passes __LINE__ around.
    assert "Changed functions (0)" in signed.with_suffix(".txt").read_text()

    cmdline = "module.sig_enforce=1 lockdown=integrity"
    with boot(patched, files=[signed, module(patched, "ring")], cmdline=cmdline) as guest:
        assert "Kernel is locked down" in guest.console()
        guest.must_fail("insmod /ring.ko", "Key was rejected by service")
        measure.Module(guest, "signed").load()
        assert measure.Module(guest, "signed").read("enabled") == "1"


@pytest.mark.slow
@pytest.mark.parametrize("preempt", ["voluntary", "full"])
def test_switching_under_every_load(swap_guest, kernel, preempt):
    if preempt == "voluntary" and kernel in tiers.LINUX_7:
        preempt = "lazy"
    with swap_guest("ring", cmdline=f"preempt={preempt}") as (guest, ring):
        hackbench = measure.Hackbench.start(guest)
        loads = [start(guest, f"load {kind} 2") for kind in ("fork", "futex", "affinity", "yield")]
        ring.load("enable=0 trap=1")
        for enabled in (True, False) * 3:
            ring.switch(enabled)
            assert int(ring.report()["requeued"]) > 0
        ring.remove()
        assert all(run_times(guest, loads, 2))
        assert f"({preempt})" in guest.run("cat /sys/kernel/debug/sched/preempt")
        guest.run(f"kill {' '.join(map(str, loads))}")
        hackbench.next_run()


@pytest.mark.slow
def test_sleepers_are_not_inspected_in_the_pause(boot, module):
    with boot("stock", files=[module("stock", "ring")]) as guest:
        pid = start(guest, "load sleep 2000")
        wait_until(guest, f"grep -q 'Threads:.2000' /proc/{pid}/status")
        guest.run("sleep 1")
        ring = measure.Module(guest, "ring")
        ring.load()
        assert 0 < int(ring.report()["inspected"]) < 100


@pytest.mark.slow
def test_slow_cpus_are_waited_for(boot, module):
    """One emulator thread runs the CPUs in turn, so in every phase most of them stand still."""
    files = [module("stock", "ring")]
    with boot("stock", Machine(cores=4), files=files, accel="tcg-single") as guest:
        ring, spinner = measure.Module(guest, "ring"), start(guest, "load spin 5")
        ring.load("enable=0 trap=1")
        for enabled in (True, False) * 2:
            ring.switch(enabled)
            assert int(ring.report()["requeued"]) >= 5
            assert run_times(guest, [spinner], 1)[0] > 0


@pytest.mark.slow
def test_small_and_whole_modules_follow_each_other_in_one_pause(swap_guest):
    with swap_guest("fix", "ring", "comments") as (guest, fix, ring, whole):
        start(guest, "load spin 3")
        for module in (fix, ring, whole):
            module.load("enable=0 trap=1")
        assert len(fix.read("functions").split()) <= 2 < 500 < len(whole.read("functions").split())

        # Only a switch between two schedulers that leave the queues alone does so too.
        for module, rebuilds in (
            (fix, False),
            (ring, True),
            (fix, True),
            (whole, True),
            (fix, True),
        ):
            module.switch(True)
            assert (int(module.report()["requeued"]) > 0) == rebuilds
            assert ("7/99" in guest.run("chrt -m")) == (module is fix)
        fix.switch(False)
        assert (fix.report()["requeued"], guest.console().count("switched to")) == ("0", 6)
