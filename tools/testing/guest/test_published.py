# SPDX-License-Identifier: GPL-2.0
"""A patch for a rebuilt kernel goes live unchanged: headers, fields, values, options, initcalls."""

import json

import pytest

from tools.testing import edits, tiers
from tools.testing.kernels import plugsched, try_plugsched
from tools.testing.measure import CGROUPS, FEATURES, Module, make_cgroups, start, wait_until
from tools.testing.measure import shown_of_task as task
from tools.testing.state import DEBUG
from tools.testing.vm import guest as vm

HELLO = "/sys/kernel/debug/published/hello"


def counter(guest, name):
    return int(guest.run(f"sysctl -n kernel.sched_published_{name}"))


def defaults(guest):
    features = guest.run(f"cat {FEATURES}").split()
    return {
        "features": [name for name in features if name.endswith(("PUBLISHED", "NEXT_BUDDY"))],
        "base slice": guest.run(f"cat {DEBUG}/base_slice_ns"),
        "bandwidth slice": guest.run("sysctl -n kernel.sched_cfs_bandwidth_slice_us"),
        "weight": int(task(guest, "$(cat /tmp/nice)")["se.load.weight"]) >> 10,
        "files": guest.run(f"cat {HELLO} /proc/sys/kernel/sched_published_limit 2>&- || true"),
    }


UNEDITED = {
    "features": ["NO_NEXT_BUDDY"],
    "base slice": "1400000",
    "bandwidth slice": "5000",
    "weight": 335,
    "files": "",
}
EDITED = {
    "features": ["PUBLISHED", "NEXT_BUDDY"],
    "base slice": "800000",
    "bandwidth slice": "3000",
    "weight": 336,
    "files": "hello\n7",
}


def start_sleeper(guest):
    pid = start(guest, "sleep 100000")
    guest.run(f"renice 5 {pid}; echo {pid} > /tmp/nice")
    return pid


def check_fields(guest):
    """What holds in a rebuilt kernel too."""
    parent = "sh -c 'load spin 1 1; cat /proc/$$/sched > /tmp/parent; \"$@\"; true' -"
    child = task(guest, prefix=parent)
    before = int(guest.run("awk '/^generation/ { print $3 }' /tmp/parent"))
    assert int(child["generation"]) == int(child["last"]) == before + 1
    assert (int(child["is_odd"]), child["cleared"]) == ((before + 1) % 2, "0")

    freed = counter(guest, "freed")
    make_cgroups(guest, "new")
    serial = int(task(guest, prefix=f"spawn {CGROUPS}/new")["serial"])
    assert (
        0 < serial == int(guest.run(f"cat {CGROUPS}/new/cpu.serial")) <= counter(guest, "serials")
    )
    checks = counter(guest, "checks")
    guest.run(f"spawn {CGROUPS}/new taskset 1 load spin 3 1")
    assert (counter(guest, "checks") > checks, counter(guest, "errors")) == (True, 0)
    assert int(task(guest, prefix="taskset 1")["ticks"]) > 0
    wait_until(guest, "grep -q '^domain .* 21$' /proc/self/sched")
    assert task(guest)["mark"] == "3"
    wait_until(guest, f"rmdir {CGROUPS}/new 2>&-")
    wait_until(guest, f"[ $(sysctl -n kernel.sched_published_freed) -ge {freed + serial} ]")


@pytest.mark.parametrize("kernel", tiers.LINUX_6_12)
def test_before_during_and_after(boot, module, kernel):
    with boot(kernel, files=[module(kernel, "published")]) as guest:
        edit, sleeper = Module(guest, "published"), start_sleeper(guest)
        make_cgroups(guest, "old")
        start(guest, "load burst 2", "old")
        guest.run(f"echo 123456 > {DEBUG}/migration_cost_ns; echo NO_PLACE_LAG > {FEATURES}")
        assert defaults(guest) == UNEDITED and "generation" not in task(guest)

        edit.load("trap=1")
        assert defaults(guest) == EDITED
        assert task(guest, sleeper)["generation"] == "0"
        assert task(guest, prefix=f"spawn {CGROUPS}/old")["serial"] == "0"
        check_fields(guest)

        # What the operator sets stays, in both directions.
        assert guest.run(f"cat {DEBUG}/migration_cost_ns") == "123456"
        guest.run(f"grep -qw NO_PLACE_LAG {FEATURES}; echo NO_RUN_TO_PARITY > {FEATURES}")
        reader = start(guest, f"sleep 100000 < {HELLO}")
        wait_until(guest, f"[ /proc/{reader}/fd/0 -ef {HELLO} ]")
        edit.switch(False)
        assert defaults(guest) == UNEDITED
        guest.run(f"grep -w NO_PLACE_LAG {FEATURES} | grep -qw NO_RUN_TO_PARITY")
        guest.must_fail("rmmod published", "")
        guest.run(f"kill {reader}")

        edit.switch(True)
        assert guest.run("cat /sys/kernel/debug/published_booted") == "2"
        assert task(guest, "1")["generation"] == "0"
        guest.run("sysctl -qw kernel.sched_cfs_bandwidth_slice_us=4321")
        edit.switch(False)
        edit.remove()
        assert defaults(guest) == UNEDITED | {"bandwidth slice": "4321"}
        guest.run(f"[ ! -e /sys/kernel/debug/published_booted -a ! -e {CGROUPS}/old/cpu.serial ]")
        guest.must_fail("sysctl kernel.sched_published_serials", "unknown key")


@pytest.mark.slow
@pytest.mark.parametrize("kernel", tiers.OTHER_SERIES)
def test_fields_features_and_initcalls_on_other_series(boot, module, kernel):
    with boot(kernel, files=[module(kernel, "grown")]) as guest:
        edit, shown = Module(guest, "grown"), f"cat {HELLO} {FEATURES} 2>&- || true"
        before = guest.run(shown)
        assert "generation" not in task(guest)
        edit.load("trap=1")
        assert {"hello", "PUBLISHED"} <= set(guest.run(shown).split())
        check_fields(guest)
        edit.switch(False)
        edit.remove()
        assert guest.run(shown) == before
        guest.must_fail("sysctl kernel.sched_published_serials", "unknown key")


@pytest.mark.slow
def test_the_slice_follows_the_edit_after_a_cpu_has_gone_offline(boot, module):
    with boot("stock", files=[module("stock", "published")]) as guest:
        edit, read = Module(guest, "published"), f"cat {DEBUG}/base_slice_ns"
        guest.run("echo 0 > /sys/devices/system/cpu/cpu1/online")
        before = int(guest.run(read))
        edit.load()
        assert int(guest.run(read)) == before * 4 // 7
        edit.switch(False)
        assert int(guest.run(read)) == before


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["lockdep", "linux6.1"])
def test_admission_follows_a_new_limit_on_real_time_tasks(boot, module, kernel):
    with boot(kernel, files=[module(kernel, "less_real_time")]) as guest:
        edit = Module(guest, "less_real_time")

        def share():
            return int(guest.run(f"grep -m1 'dl_bw->bw' {DEBUG}/debug").split()[-1]) / 2**20

        edit.load()
        assert share() == 0.75
        edit.switch(False)
        assert share() == pytest.approx(0.95)


@pytest.mark.slow
def test_a_rebuilt_kernel_gives_the_same_observations(workspace):
    with vm.boot(workspace("default").rebuilt(edits.published), name="rebuilt") as guest:
        start_sleeper(guest)
        assert defaults(guest) == EDITED
        check_fields(guest)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["lockdep", "torture"])
def test_two_such_modules_take_turns_under_churn(boot, module, kernel):
    names = ("published", "republished")
    with boot(kernel, files=[module(kernel, name) for name in names]) as guest:
        first, second = (Module(guest, name) for name in names)
        start_sleeper(guest)
        make_cgroups(guest, "churn")
        group, online = f"{CGROUPS}/churn/it", "/sys/devices/system/cpu/cpu1/online"
        guest.run(f"echo +cpu > {CGROUPS}/churn/cgroup.subtree_control")
        loops = (
            "hackbench -g 1 -l 2; usleep 200000",
            f"mkdir {group}; spawn {group} true; rmdir {group}; usleep 50000",
            f"echo 0 > {online}; usleep 500000; echo 1 > {online}; sleep 2",
        )
        for loop in loops:
            start(guest, f"sh -c 'until [ -e /tmp/stop ]; do {loop}; done; echo >> /tmp/stop'")
        for edit in (first, second):
            edit.load("enable=0")

        def switch(edit, enabled):
            wait_until(guest, f"echo {enabled:d} > {edit.path('enabled')}")

        for _ in range(4):
            for edit, value in ((first, "3000"), (second, "2000")):
                switch(edit, True)
                guest.run("sleep 1")
                assert counter(guest, "errors") == 0
                assert guest.run("sysctl -n kernel.sched_cfs_bandwidth_slice_us") == value
            switch(second, False)

        switch(first, True)
        guest.run(": > /tmp/stop")
        wait_until(guest, f"[ $(wc -l < /tmp/stop) = {len(loops)} ]")
        check_fields(guest)
        switch(first, False)
        assert defaults(guest) == UNEDITED
        for edit in (first, second):
            edit.remove()
        assert "share their new fields" not in guest.console()


@pytest.mark.slow
def test_without_memory_the_switch_is_refused(boot, module):
    with boot("lockdep", files=[module("lockdep", "published")]) as guest:
        edit = Module(guest, "published")
        edit.load("enable=0")
        sleepers = start(guest, "load sleep 3000")
        wait_until(guest, f"[ $(ls /proc/{sleepers}/task | wc -l) -ge 3000 ]")
        # The sleepers' new fields take 24 MiB.
        guest.run("""mkdir /full; mount -t tmpfs -o size=100% full /full
            free=$(awk '/MemAvailable/ { print int($2 / 1024) }' /proc/meminfo)
            fallocate -l $((free - 6))M /full/file""")
        guest.must_fail(f"echo 1 > {edit.path('enabled')}", "allocate memory")
        assert edit.read("enabled") == "0" and "new fields" in edit.read("report")
        guest.run("rm /full/file")
        edit.switch(True)
        assert task(guest, sleepers)["generation"] == "0"


@pytest.mark.slow
def test_kconfig_options(workspace, tmp_path):
    work = workspace("stock")

    def refusal(*settings, more=""):
        with work.edited() as source:
            edits.published(source)
            source.append("../../init/Kconfig", more)
            options = (f"--config={setting}" for setting in settings)
            done = try_plugsched("build", work.path, "-o", tmp_path / "out.ko", *options)
        assert done.returncode == 1
        return done.stderr

    assert "--config HZ: the edit adds no such option" in refusal("CONFIG_HZ=1")
    assert "Kconfig makes it 7" in refusal("SCHED_PUBLISHED_LIMIT=many")
    assert "is no setting" in refusal("SCHED_PUBLISHED")
    selecting = "config SCHED_MORE\n\tdef_bool y\n\tselect SCHED_CORE"
    assert "CONFIG_SCHED_CORE would go from n to y" in refusal(more=selecting)


@pytest.mark.slow
def test_what_the_build_was_given_takes_effect_and_is_recorded(workspace, boot):
    word = 'a "$(b)" \\ c'
    settings = ("SCHED_PUBLISHED_LIMIT=-3", f"SCHED_PUBLISHED_WORD={word}")
    options = (*(f"--config={setting}" for setting in settings), "--without=kernel/fork.c")
    built = workspace("stock").build("chosen", edits.published, *options)
    shown = json.loads(plugsched("info", "--json", built))
    assert (shown["without"], shown["config"][0]) == (["kernel/fork.c"], settings[0])
    assert "copy_process" not in shown["functions"]
    with boot("stock", files=[built]) as guest:
        start_sleeper(guest)
        Module(guest, "chosen").load()
        assert defaults(guest)["files"] == f"{word}\n-3"
        assert task(guest)["generation"] == "0"
