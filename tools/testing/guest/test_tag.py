# SPDX-License-Identifier: GPL-2.0
import re

import pytest

from tools.testing.measure import (
    CGROUPS,
    TRACING,
    audit,
    cpu_stat,
    make_cgroups,
    make_tenants,
    overlap,
    require_isolation,
    start,
    start_load,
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


def test_controllers_come_and_go_and_no_tag_changes(boot, patched):
    with boot(patched, ONE_CORE) as guest:
        guest.run(f"cd {CGROUPS}; mkdir a b; [ ! -e a/cpu.weight ]")
        flips = "for c in +cpu +cpuset -cpu -cpuset; do echo $c > cgroup.subtree_control; done"
        start(guest, f"sh -c 'cd {CGROUPS}; while usleep 100000; do {flips}; done'")
        assert overlap(guest, "a", "b") > SHARED
        tag(guest, "a")
        assert overlap(guest, "a", "b") < APART

        # Nothing so much as derives a tag again, although the task changes its group.
        pid = start_load(guest, "load burst 1", "a")
        guest.run(f"""cd {TRACING}; echo function > current_tracer
            echo sched_core_tag_update sched_move_task > set_ftrace_filter; : > trace""")
        wait_until(guest, f"grep -q sched_move_task {TRACING}/trace")
        calls = guest.run(f"cd {TRACING}; sleep 1; cat trace; echo nop > current_tracer")
        assert "sched_move_task" in calls and "sched_core_tag_update" not in calls
        assert task_tag(guest, pid) == effective(guest, "a") != "0"


@pytest.mark.slow
def test_times_need_neither_schedstats_nor_the_controller(boot):
    with boot("default", ONE_CORE) as guest:
        guest.run(f"cd {CGROUPS}; mkdir pods pods/a pods/b pods/unused")
        guest.run(f"echo 1 > {CGROUPS}/pods/cpu.tag.children")
        assert guest.run("sysctl -n kernel.sched_schedstats") == "0"
        overlap(guest, "pods/a", "pods/b")
        guest.run(f"spawn {CGROUPS}/pods/a load poll 1 1")

        before = cpu_stat(guest, "pods/a")
        assert before["core_sched.force_idle_usec"] > 500_000
        assert before["core_sched.paused_usec"] > 0
        assert not any(cpu_stat(guest, "pods/unused").values())
        for change in ("+cpu", "-cpu"):
            guest.run(f"echo {change} > {CGROUPS}/cgroup.subtree_control")
            whole = cpu_stat(guest, "pods")
            assert whole["core_sched.paused_usec"] >= before["core_sched.paused_usec"]


@pytest.mark.slow
def test_tenants_of_both_cgroup_versions_are_kept_apart(boot):
    with boot("default", ONE_CORE) as guest:
        guest.run("mkdir /v1; mount -t cgroup -o cpu cpu /v1; mkdir -p /v1/p/a /v1/p/b")
        guest.run(f"mkdir {CGROUPS}/x {CGROUPS}/y; echo 1 > /v1/p/cpu.tag.children")
        guest.run("echo $PPID > /v1/p/a/cgroup.procs")
        assert overlap(guest, "x", "y") > SHARED
        tag(guest, "x")
        assert overlap(guest, "x", "y") < APART

        guest.run(f"echo $PPID > {CGROUPS}/x/cgroup.procs")
        assert overlap(guest, "p/a", "p/b", "/v1") < APART
        assert int(guest.run("awk '/force_idle/ { print $2 }' /v1/p/b/cpu.stat")) > 0
        for options, tenant in (("", "/p/a"), (f"-H {CGROUPS}", "/x")):
            assert tenant in str(require_isolation(audit(guest, f"{options} -d 0.5")))
        assert "renamed" in audit(guest, "-e 'p/*' -- mv /v1/p/b /v1/p/c")["reason"]


@pytest.mark.slow
def test_ten_thousand_tenants_leave_nothing_behind(boot):
    with boot("default", ONE_CORE) as guest:
        guest.run(f"mkdir {CGROUPS}/pods; echo 1 > {CGROUPS}/pods/cpu.tag.children")

        def after(tenants):
            """The kernel's memory and schedaudit's, in KiB."""
            guest.run(f"repeat tenant {tenants} 3< {CGROUPS}/pods", timeout=1200)
            stat = f"{CGROUPS}/pods/cgroup.stat"
            wait_until(guest, f"grep -qx 'nr_dying_descendants 0' {stat}")
            guest.run("echo 2 > /proc/sys/vm/drop_caches; sleep 2")
            kernel = "awk '/^(Slab|Percpu):/ { sum += $2 } END { print sum }' /proc/meminfo"
            own = f"awk '/^RssAnon:/ {{ print $2 }}' /proc/{auditor}/status"
            return int(guest.run(kernel)), int(guest.run(own))

        auditor = start(guest, "schedaudit -e 'pods/*' -p /tmp/audit.prom")
        wait_until(guest, "[ -e /tmp/audit.prom ]")
        (kernel, own), (kernel_later, own_later) = after(2000), after(10000)
        # A leak of as little as 100 bytes for each would show.
        assert kernel_later - kernel < 1000 and own_later - own < 100

        guest.run(f"kill {auditor}")
        wait_until(guest, f"[ ! -e /proc/{auditor} ]")
        metrics = guest.run("cat /tmp/audit.prom")
        assert 'verdict="clean"} 1' in metrics and "/pods/" not in metrics

        assert core_scheduling_is_on(guest)
        guest.run(f"rmdir {CGROUPS}/pods")
        assert any(not core_scheduling_is_on(guest) for _ in range(30))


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


@pytest.mark.slow
def test_a_write_reaches_a_task_that_moves_within_the_tenant(boot):
    """A walk over the cgroups' tasks could miss one that moves behind it."""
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
        assert 0 < int(re.search(r"core_tag\s*:\s*(\d+)", shown).group(1)) < 100_000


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
