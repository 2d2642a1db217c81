# SPDX-License-Identifier: GPL-2.0
import random
from contextlib import contextmanager

import pytest

from scripts import kernel
from tools.testing.measure import (
    CGROUPS,
    Module,
    allow_solo,
    audit,
    cpu_stat,
    make_cgroups,
    make_tenants,
    protect,
    protection_stats,
    run_times,
    start,
    wait_until,
)
from tools.testing.vm.machine import LEAKY, ONE_CORE

ENTRIES = ("syscall", "exception", "irq", "idle-irq", "idle-softirq", "worker", "vm-exit")
ROUNDS = 30
SYSCTL = "/proc/sys/kernel/sched_core_kernel_protection"
TENANT = f"spawn {CGROUPS}/a"


@pytest.fixture
def boot(boot):
    """A solo core has no pauses to observe. test_solo.py is about those cores."""

    @contextmanager
    def booted(*arguments, **options):
        with boot(*arguments, **options) as guest:
            allow_solo(guest, False)
            yield guest

    return booted


def moved(guest, mode, entry, spinner="user", prefix=TENANT):
    """The share of kernel entries in whose first and second half the sibling ran."""
    protect(guest, mode)
    counts = guest.run(f"{prefix} linger {entry} {spinner} {ROUNDS}").split()
    return [int(count) / ROUNDS for count in counts]


def check_pauses(guest, entry, spinner):
    # Only the control is repeated: the host may be running both CPUs on one core.
    assert any(moved(guest, "off", entry, spinner)[1] > 0.3 for _ in range(3)), entry
    # The host may hold the kick up, as hardware would not.
    assert moved(guest, "on", entry, spinner)[1] <= 0.1, entry
    assert moved(guest, "strict", entry, spinner) == [0, 0], entry


def need_nested_kvm(guest):
    if guest.attempt("test -e /dev/kvm").status:
        pytest.skip("needs AMD's nested virtualisation: set SCHEDKIT_ACCEL=tcg")


def growth(guest, command):
    before = protection_stats(guest)
    guest.run(command)
    return {name: value - before[name] for name, value in protection_stats(guest).items()}


@pytest.mark.parametrize("spinner", ["user", pytest.param("guest", marks=pytest.mark.slow)])
def test_a_spinner_stands_still_beside_the_kernel(boot, spinner):
    with boot("default", ONE_CORE) as guest:
        need_nested_kvm(guest)
        make_tenants(guest, "a")
        for entry in ENTRIES:
            check_pauses(guest, entry, spinner)
        assert protection_stats(guest)["timeouts"] == 0


def test_a_task_that_wakes_up_beside_a_system_call_waits_for_its_end(boot):
    """The caller had the core to itself when it entered, so it has not said that it did."""
    with boot("default", ONE_CORE) as guest:
        make_tenants(guest, "a")
        check_pauses(guest, "lone-syscall", "napper")


@pytest.mark.slow
def test_kvm_fast_path_and_time_outs(boot, module):
    with boot("lockdep", ONE_CORE, files=[module("lockdep", "hardware")]) as guest:
        need_nested_kvm(guest)
        make_tenants(guest, "a")
        guest.run("insmod /hardware.ko fast_path=1")
        check_pauses(guest, "syscall", "exits")
        assert int(guest.run("cat /sys/module/hardware/parameters/reentries")) > 100

        guest.run(f"{TENANT} nested contended")

        # A sibling that stays in the kernel, unlike one that stays idle, is a reason to flush.
        flush = "cat /sys/module/hardware/parameters/flush"
        assert {guest.run(f"taskset 1 {flush}") for _ in range(5)} == {"1"}
        assert "0" in {guest.run(f"taskset 2 {flush}") for _ in range(5)}

        protect(guest, "syscall,strict")
        start(guest, "taskset 2 load spin 1", "a")
        assert protection_stats(guest)["timeouts"] == 0
        nmi = "echo 1 > /sys/module/hardware/parameters/long_nmi; usleep 350000"
        assert growth(guest, f"{TENANT} taskset 1 sh -c '{nmi}'")["timeouts"] > 0
        assert "CPU 1 did not pause" in guest.run("dmesg")


@pytest.mark.slow
def test_who_is_paused_and_for_what(boot):
    with boot("default", ONE_CORE) as guest:
        need_nested_kvm(guest)
        make_tenants(guest, "a")
        for mode, entry, spinner, prefix, is_paused in (
            ("strict", "syscall", "user", "", False),
            ("strict", "syscall", "guest", "", False),
            ("strict", "syscall", "user", "cookie", True),
            ("syscall,strict", "syscall", "user", TENANT, True),
            ("syscall,strict", "worker", "user", TENANT, True),
            ("syscall,strict", "irq", "user", TENANT, False),
            ("syscall,strict", "syscall", "guest", TENANT, False),
            ("syscall,kvm,strict", "syscall", "guest", TENANT, True),
            ("irq,strict", "idle-irq", "user", TENANT, True),
            ("irq,strict", "syscall", "user", TENANT, False),
            ("kvm,strict", "vm-exit", "user", TENANT, True),
        ):
            late = moved(guest, mode, entry, spinner, prefix)[1]
            assert late == 0 if is_paused else late > 0.3, (mode, entry, spinner, prefix)


@pytest.mark.slow
def test_a_tenant_starts_only_when_the_last_user_of_its_core_has_stopped(boot, module):
    with boot("lockdep", ONE_CORE, files=[module("lockdep", "hardware")]) as guest:
        guest.run("insmod /hardware.ko slow_ipi=1")
        make_tenants(guest, "a", "b")

        def overlaps(mode, first, second):
            protect(guest, mode)
            return int(guest.run(f"handover 200 {CGROUPS}/{first} {CGROUPS}/{second}"))

        assert overlaps("off", ".", "a") > 20
        for mode, first, second in (("on", *".a"), *(("strict", *p) for p in (".a", "a.", "ab"))):
            assert overlaps(mode, first, second) == 0, (mode, first, second)


@pytest.mark.parametrize(("accel", "leaks"), [("tcg", False), (LEAKY, True)])
def test_auto_follows_the_flaws_of_the_cpu(boot, accel, leaks):
    cmdline = "sched_core_kernel_protection=auto"
    with boot("default", ONE_CORE, cmdline=cmdline, accel=accel) as guest:
        flaw = guest.run("cat /sys/devices/system/cpu/vulnerabilities/mds")
        assert (flaw != "Not affected") == leaks
        assert f"kernel protection is {'on' if leaks else 'off'}, as" in guest.console()
        make_tenants(guest, "a")
        start(guest, "taskset 2 load spin 1", "a")
        assert (growth(guest, f"{TENANT} taskset 1 load syscall 1 1")["kicks"] > 0) == leaks


@pytest.mark.slow
@pytest.mark.parametrize("mds", ["full", "off"])
def test_a_cpu_clears_its_buffers_to_idle_or_pause(boot, mds):
    with boot("lockdep", ONE_CORE, cmdline=f"mds={mds}", accel=LEAKY) as guest:
        make_tenants(guest, "a")
        naps = growth(guest, "for i in $(seq 100); do usleep 2000; done")
        start(guest, "taskset 2 load spin 1", "a")
        storm = growth(guest, f"{TENANT} taskset 1 load syscall 1 1")
        assert storm["pauses"] > 100
        if mds == "full":
            assert naps["clears"] >= 100
            assert storm["clears"] >= storm["pauses"] - 10
        else:
            assert naps["clears"] == storm["clears"] == 0


def expected_reading(text):
    ways, words = ["syscall", "irq", "kvm"], text.strip().split(",")
    if words in (["0"], ["off"]):
        return "off"
    if words == ["auto"]:
        return "auto"
    if words in (["1"], ["on"]) or set(words) == set(ways):
        return "on"
    if len(text) > 62 or not set(words) <= {*ways, "strict"}:
        return None
    if set(words) == {*ways, "strict"}:
        return "strict"
    return ",".join(word for word in (*ways, "strict") if word in words)


def test_any_value_is_understood_or_changes_nothing(boot):
    rng = random.Random(1)
    words = ["syscall", "irq", "kvm", "strict"] * 4
    words += ["on", "off", "auto", "0", "1", "2", "", "IRQ", "s"]
    texts = [
        rng.choice(",,,,,; ").join(rng.choices(words, k=rng.randint(1, 4))) for _ in range(150)
    ]
    texts += ["0", "1", "off", "on", "auto", "strict", "irq," * 40 + "bogus"]
    with boot("default", ONE_CORE, cmdline="sched_core_kernel_protection=kvm,irq") as guest:
        reading = guest.run(f"cat {SYSCTL}")
        assert reading == "irq,kvm"
        script = "".join(
            f"echo '{text}' 2>/dev/null > {SYSCTL} && r=ok || r=no; echo $r $(cat {SYSCTL})\n"
            for text in texts
        )
        for text, line in zip(texts, guest.run(script).splitlines(), strict=True):
            reading = expected_reading(text) or reading
            assert line == f"{'ok' if expected_reading(text) else 'no'} {reading}", text

    with boot("default", ONE_CORE, cmdline="sched_core_kernel_protection=banana") as guest:
        assert guest.run(f"cat {SYSCTL}") == "on"
        assert "ignoring sched_core_kernel_protection=banana" in guest.console()


@pytest.mark.slow
def test_only_a_running_untrusted_sibling_is_kicked(boot):
    storm = "taskset 1 load syscall 1 1"
    with boot("default", ONE_CORE) as guest:
        make_tenants(guest, "a")
        # Besides the shell's own comings and goings, which are a few dozen.
        assert growth(guest, f"{TENANT} {storm}")["kicks"] < 100
        assert growth(guest, f"taskset 2 load spin 1 1 & {storm}; wait")["kicks"] == 0

        start(guest, "taskset 2 load spin 1", "a")
        assert growth(guest, f"{TENANT} {storm}")["kicks"] > 2000

        # Once the load is over, only the two ticks are left to cause any.
        spinner = start(guest, "taskset 1 load spin 1", "a")
        assert growth(guest, "sleep 1")["kicks"] < 1000

        start(guest, "load poll 1", "a")
        guest.run(f"kill {spinner}; usleep 500000")
        assert growth(guest, "sleep 1")["kicks"] < 100


def test_a_pause_is_accounted_traced_and_audited(boot):
    with boot("default", ONE_CORE) as guest:
        make_cgroups(guest, "pods")
        make_tenants(guest, "pods/a", "pods/b")
        start(guest, "taskset 2 load spin 1", "pods/a")
        tracing = "/sys/kernel/tracing"
        guest.run(f"for e in {tracing}/events/sched/sched_core_*; do echo 1 > $e/enable; done")

        def beside_kernel(mode):
            protect(guest, mode)
            report = audit(guest, f"--kernel -- spawn {CGROUPS}/pods/a load poll 1 1")
            tenants = report["cores"][0]["tenants"]
            return sum(tenant["beside_kernel_ns"] for tenant in tenants) / 1e9

        assert beside_kernel("off") > 0.5
        before = cpu_stat(guest, "pods/a")["core_sched.paused_usec"]
        guest.run(f": > {tracing}/trace")
        assert beside_kernel("on") < 0.05

        protect(guest, "off")
        paused = cpu_stat(guest, "pods/a")["core_sched.paused_usec"]
        assert paused - before > 500_000
        assert cpu_stat(guest, "pods")["core_sched.paused_usec"] == paused
        assert cpu_stat(guest, "pods/b")["core_sched.paused_usec"] == 0
        assert protection_stats(guest)["paused_usec"] == pytest.approx(paused, abs=2)
        for event in ("pause", "resume", "kick"):
            guest.run(f"grep -q sched_core_{event} {tracing}/trace")


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["on", "strict"])
def test_nothing_hangs(boot, module, mode):
    """The console is watched for lockdep's reports and for RCU stalls throughout."""
    cmdline = (
        f"sched_core_kernel_protection={mode} rcupdate.rcu_cpu_stall_timeout=3 "
        f"{'nohz_full=1' if mode == 'strict' else ''}"
    )
    with boot("lockdep", ONE_CORE, cmdline=cmdline, files=[module("lockdep", "comments")]) as guest:
        make_tenants(guest, "a")
        scheduler = Module(guest, "comments")

        # Paused for good: such tasks are still preempted, stopped and killed, and can be swapped.
        poller = start(guest, "load poll 1", "a")
        paused = [start(guest, f"taskset 2 {c}", "a") for c in ("load spin 1", "nested spin")]
        assert min(run_times(guest, paused, 4)) > 1e9
        assert cpu_stat(guest, "a")["core_sched.paused_usec"] > 2e6
        scheduler.load()
        scheduler.switch(False)
        guest.run(f"kill -STOP {paused[0]}; kill {paused[1]}")
        wait_until(guest, f"grep -q 'State:.T' /proc/{paused[0]}/status", 10)
        wait_until(guest, f"[ ! -s /proc/{paused[1]}/cmdline -a ! -e /proc/{paused[1]}/exe ]", 10)
        guest.run(f"kill -9 {paused[0]} {poller}")
        scheduler.remove()  # the poller itself would hold up Tasks RCU

        # Storms on both siblings get on, also while everything is being switched.
        for load in ("syscall", "loopback"):
            storms = f"taskset 1 load {load} 1 1 & taskset 2 load {load} 1 1; wait $!"
            assert growth(guest, f"{TENANT} sh -c '{storms}'")["pauses"] > 100
        for command in ("load syscall 2", "load loopback 2", "nested exits", "nested exits"):
            start(guest, command, "a")
        guest.run(f"""cd /sys/devices/system/cpu
            for other in irq kvm,strict off; do
                echo $other > {SYSCTL}; usleep 100000; echo {mode} > {SYSCTL}
            done
            echo 0 > cpu1/online; echo 1 > cpu1/online
            echo off > smt/control; echo on > smt/control
            echo 1 > {CGROUPS}/a/cgroup.kill""")
        wait_until(guest, f"grep -q 'populated 0' {CGROUPS}/a/cgroup.events")
        assert moved(guest, "strict", "syscall") == [0, 0]


@pytest.mark.slow
def test_entry_code_passes_objtool():
    output = kernel.build("lockdep")
    assert "CONFIG_NOINSTR_VALIDATION=y" in (output / ".config").read_text()
    assert "objtool:" not in (output / "build.log").read_text()
