# SPDX-License-Identifier: GPL-2.0
import re

import pytest

from tools.testing.measure import (
    CGROUPS,
    TRACING,
    audit,
    make_cgroups,
    make_tenants,
    overlap,
    start,
    wait_until,
)
from tools.testing.vm.machine import ONE_CORE, TWO_CORES

SHARED, APART = 0.1, 0.001
TAG_OF = "awk '$1 == \"core_tag\" { print $3 }'"


def tag(guest, cgroup, value=1, root=CGROUPS):
    guest.run(f"echo {value} > {root}/{cgroup}/cpu.tag")


def effective(guest, cgroup):
    return guest.run(f"cat {CGROUPS}/{cgroup}/cpu.tag.effective")


def task_tag(guest, pid):
    return guest.run(f"{TAG_OF} /proc/{pid}/sched")


def core_scheduling_is_on(guest):
    """Whether the core-wide pick runs, which alone calls this function."""
    return (
        guest.run("""cd /sys/kernel/tracing; : > trace
        echo sched_steal_set_forced_idle > set_ftrace_filter; echo function > current_tracer
        usleep 100000; grep -c forced_idle trace || true; echo nop > current_tracer""")
        != "0"
    )


def test_cgroup_v1(boot):
    with boot("default", ONE_CORE) as guest:
        guest.run("mkdir /v1; mount -t cgroup -o cpu cpu /v1; mkdir /v1/a /v1/b")
        guest.must_fail("ls /v1/cpu.tag", "No such file or directory")
        assert overlap(guest, "a", "b", "/v1") > SHARED
        tag(guest, "a", root="/v1")
        assert overlap(guest, "a", "b", "/v1") < APART
        tag(guest, "a", 0, root="/v1")
        assert overlap(guest, "a", "b", "/v1") > SHARED


def test_a_tenant_is_its_nearest_tagged_ancestor(boot, patched):
    with boot(patched, ONE_CORE) as guest:
        make_cgroups(guest, "pod", "pod/a", "pod/b")
        tag(guest, "pod")
        assert effective(guest, "pod/a") == effective(guest, "pod") != "0"
        assert overlap(guest, "pod/a", "pod/b") > SHARED
        assert overlap(guest, "pod/a", ".") < APART
        # A cookie splits a tenant.
        assert overlap(guest, "pod/a+", "pod/b") < APART
        tag(guest, "pod/b")
        assert overlap(guest, "pod/a", "pod/b") < APART


def test_the_tag_follows_the_cgroup(boot, patched):
    with boot(patched, ONE_CORE) as guest:
        make_cgroups(guest, "a", "b")
        pid = start(guest, "load spin 1", "a")
        assert task_tag(guest, pid) == "0"
        tag(guest, "a")
        tag(guest, "b")
        assert task_tag(guest, pid) == effective(guest, "a") != effective(guest, "b")
        guest.run(f"echo {pid} > {CGROUPS}/b/cgroup.procs")
        assert task_tag(guest, pid) == effective(guest, "b")

        for cgroup, expected in (("a", effective(guest, "a")), (".", "0")):
            born = f"spawn {CGROUPS}/b spawn {CGROUPS}/{cgroup} {TAG_OF} /proc/self/sched"
            assert guest.run(born) == expected

        for bad in ("2", "-1", "yes", "1 1"):
            guest.must_fail(f"echo {bad} > {CGROUPS}/a/cpu.tag", "Invalid argument")
        assert guest.run(f"cat {CGROUPS}/a/cpu.tag") == "1"
        guest.must_fail(f"ls {CGROUPS}/cpu.tag", "No such file or directory")

        assert "cpu.tag is lost" not in guest.console()
        guest.run(f"echo -cpu > {CGROUPS}/cgroup.subtree_control")
        assert task_tag(guest, pid) == "0"
        wait_until(guest, "dmesg | grep -q 'cpu.tag is lost.* /b$'")


@pytest.mark.slow
def test_a_tag_written_without_smt_applies_later(boot):
    with boot("lockdep", ONE_CORE, cmdline="nosmt") as guest:
        make_cgroups(guest, "a", "b")
        tag(guest, "a")
        guest.run("echo on > /sys/devices/system/cpu/smt/control")
        assert overlap(guest, "a", "b") < APART
        tag(guest, "a", 0)
        assert overlap(guest, "a", "b") > SHARED


@pytest.mark.slow
def test_tagging_a_group_that_forks(boot):
    with boot("lockdep", ONE_CORE) as guest:
        make_cgroups(guest, "a")
        assert not core_scheduling_is_on(guest)
        start(guest, "load fork 2", "a")
        start(guest, "sh -c 'while :; do sleep 2 & usleep 100000; done'", "a")
        for value in (1, 0) * 3 + (1,):
            tag(guest, "a", value)
            files = f"$(sed 's|.*|/proc/&/sched|' {CGROUPS}/a/cgroup.threads)"
            tags = guest.run(f"cat {files} 2>/dev/null | {TAG_OF}").split()
            assert set(tags) == {effective(guest, "a")}
        assert core_scheduling_is_on(guest)

        # Removing the last tagged group ends core scheduling, as clearing its tag does.
        guest.run(f"echo 1 > {CGROUPS}/a/cgroup.kill")
        wait_until(guest, f"rmdir {CGROUPS}/a")
        assert any(not core_scheduling_is_on(guest) for _ in range(30))
        assert "cpu.tag is lost" not in guest.console()


@pytest.mark.slow
def test_a_write_reaches_a_task_that_moves_within_the_tenant(boot):
    """The cpu controller stops at the tenant, so it is not told of these moves."""
    with boot("lockdep", ONE_CORE) as guest:
        make_cgroups(guest, "a")
        for name in "xy":
            guest.run(f"mkdir {CGROUPS}/a/{name}")
            start(guest, "load sleep 1000", f"a/{name}")
        hops = "while :; do echo 0 > x/cgroup.procs; echo 0 > y/cgroup.procs; done"
        pid = start(guest, f"sh -c 'cd {CGROUPS}/a; {hops}'", "a/x")
        for value in (1, 0) * 15:
            seen = guest.run(f"echo {value} > {CGROUPS}/a/cpu.tag; {TAG_OF} /proc/{pid}/sched")
            assert seen == effective(guest, "a")

        # Removing a cgroup waits for those who write to its files.
        start(guest, f"sh -c 'cd {CGROUPS}; while :; do mkdir b; usleep 20000; rmdir b; done'")
        writes = f"for i in $(seq 100); do echo $((i % 2)) > {CGROUPS}/b/cpu.tag && echo; done"
        assert int(guest.run(f"{writes} 2>/dev/null | wc -l")) > 0


def test_a_write_visits_only_the_cgroups_own_threads(boot):
    with boot("default", ONE_CORE) as guest:
        make_cgroups(guest, "small", "large")
        for cgroup, threads in (("small", 5), ("large", 500)):
            start(guest, f"load sleep {threads}", cgroup)
            wait_until(guest, f"[ $(wc -l < {CGROUPS}/{cgroup}/cgroup.threads) = {threads} ]")

        for cgroup, threads in (("small", 5), ("large", 500)):
            steps = guest.run(f"""cd {TRACING}; echo css_task_iter_next > set_ftrace_filter
                echo function > current_tracer; echo 1 > {CGROUPS}/{cgroup}/cpu.tag
                grep -c css_task_iter_next trace; echo nop > current_tracer""")
            assert int(steps) == threads + 1


def test_selftests(boot, patched):
    with boot(patched, ONE_CORE) as guest:
        assert "fail:0 xfail:0 xpass:0 skip:0" in guest.run("cpu_tag_test")
        assert "SUCCESS" in guest.run("cs_prctl_test")
        # Neither the tag nor the cookie gives an address away.
        make_tenants(guest, "a")
        shown = guest.run(f"spawn {CGROUPS}/a cookie grep core_ /proc/self/sched")
        assert 0 < int(re.search(r"core_tag\s*:\s*(\d+)", shown).group(1)) < 1000


@pytest.mark.slow
def test_tags_hold_beside_everything_else(boot):
    """schedaudit judges. Each tenant has to run, too."""
    with boot("lockdep", TWO_CORES) as guest:
        make_tenants(guest, "heavy", "quota", "idle", "set", "fifo", "deadline", "forks")
        guest.run(f"""cd {CGROUPS}; echo +cpuset > cgroup.subtree_control
            echo 300 > heavy/cpu.weight; echo 5000 20000 > quota/cpu.max
            echo 1 > idle/cpu.idle; echo 1-2 > set/cpuset.cpus""")
        loads = {
            "heavy": "load burst 2",
            "quota": "load spin 2",
            "idle": "load spin 1",
            "set": "load futex 2",
            "fifo": "chrt -f 1 load burst 1",
            "deadline": "load deadline 1",
            "forks": "setsid load fork 1",
            "": "setsid load burst 1",  # an autogroup
        }
        guest.run(f"""cat > /churn <<'END'
            cd {CGROUPS}
            for round in 1 2; do
                for group in heavy idle . forks; do echo $1 > $group/cgroup.procs; done
                echo 0 > forks/cpu.tag; echo 1 > forks/cpu.tag
                echo 0 > /sys/devices/system/cpu/cpu2/online
                echo 1 > /sys/devices/system/cpu/cpu2/online
            done
            echo off > /sys/devices/system/cpu/smt/control
            echo on > /sys/devices/system/cpu/smt/control
            sleep 1\nEND""")
        starts = "".join(f"spawn {CGROUPS}/{group} {load} & " for group, load in loads.items())
        report = audit(guest, f"-- sh -ec '{starts} setsid load spin 1 & sh -e /churn $!'")

        assert report["verdict"] == "clean", report
        ran = {t["tenant"] for core in report["cores"] for t in core["tenants"] if t["ran_ns"]}
        assert ran == {f"/{group}" if group else "(host)" for group in loads}
