# SPDX-License-Identifier: GPL-2.0
import json
from itertools import pairwise

import pytest

from tools.testing import promtool, tiers
from tools.testing.measure import (
    CGROUPS,
    audit,
    make_cgroups,
    make_tenants,
    require_isolation,
    start,
    wait_until,
)
from tools.testing.vm.machine import LEAKY, ONE_CORE


def tenants(report):
    (core,) = report["cores"]
    return {tenant["tenant"]: tenant for tenant in core["tenants"]}


def spinners(root, first, second, seconds=1, kind="spin"):
    """A command that starts them once the audit runs, which they would slow down before."""
    spin = "(echo 0 > {}/{}/cgroup.procs; exec taskset {} load {} 1 {})"
    return "-- sh -c '{} & {}; wait'".format(
        spin.format(root, first, 1, "spin", seconds), spin.format(root, second, 2, kind, seconds)
    )


@pytest.mark.timing
@pytest.mark.parametrize("kernel", ["stock", *map(tiers.slow, tiers.OTHER_SERIES)])
def test_a_stock_kernel_is_found_to_share(boot, kernel):
    # Older series do not see the threads of the emulator's AMD CPU.
    with boot(kernel, ONE_CORE, accel=LEAKY if kernel in tiers.BEFORE_6_12 else None) as guest:
        make_cgroups(guest, "a", "b", "a/x", "a/y")
        report = audit(guest, spinners(CGROUPS, "a/x", "b"))
        assert (report["verdict"], report["tenancy"]) == ("violation", "top-level")
        shared = tenants(report)["/a"]["shared"]
        assert 0.7e9 < shared["total_ns"] < 1.5e9
        assert 1e7 < shared["longest_ns"] <= shared["total_ns"]

        report = audit(guest, f"-t a/x -t {CGROUPS}/a/y {spinners(CGROUPS, 'a/x', 'a/y')}")
        assert tenants(report)["/a/y"]["shared"]["total_ns"] > 0.7e9

        report = audit(guest, f"-e 'a/*' -- spawn {CGROUPS}/a/x true")
        assert [stray["cgroup"] for stray in report["untagged"]] == ["/a/x"]


def test_globs_cover_cgroups_that_come_later(boot):
    with boot("default", ONE_CORE) as guest:
        guest.run(f"""mkdir {CGROUPS}/pods; cat > /brief <<'END'
            cd {CGROUPS}/pods; mkdir "$1" "$1/app"; spawn "$1/app" true
            rmdir "$1/app" "$1"\nEND""")
        name = "machine-qemu\\x2d1.scope"

        # It is gone before user space could have looked for it.
        report = audit(guest, f"-e 'pods/machine-qemu\\x2d*' -- sh -e /brief '{name}'")
        assert report["verdict"] == "violation"
        assert [stray["cgroup"] for stray in report["untagged"]] == [f"/pods/{name}"]

        guest.run(f"echo 1 > {CGROUPS}/pods/cpu.tag.children")
        require_isolation(audit(guest, f"-e '{CGROUPS}/pods/*/' -- sh -e /brief x"))
        assert "matched no cgroup" in audit(guest, "-e 'pod/*' -- sh -e /brief x")["reason"]
        assert audit(guest, "-e 'pods/*/*' -- sh -e /brief x")["verdict"] == "violation"

        # The two are one tenant to the kernel, and two by the glob.
        guest.run(f"mkdir {CGROUPS}/pods/p")
        pair = spinners(CGROUPS, "pods/p/$1", "pods/p/$2").replace(
            "-c '", f"-c 'cd {CGROUPS}/pods/p; mkdir $1 $2; "
        )
        report = audit(guest, f"-t 'pods/p/t?' {pair} - t1 t2")
        assert tenants(report)["/pods/p/t1"]["shared"]["count"] > 0
        require_isolation(audit(guest, f"-t 'pods/?' {pair} - u1 u2"))


@pytest.mark.slow
def test_metrics_are_kept_up_to_date(boot):
    with boot("default", ONE_CORE) as guest:
        # The second name is the first one's escaped form.
        guest.run(f"""cd {CGROUPS}; mkdir pods; cd pods; echo 1 > cpu.tag.children
            mkdir "$(printf '\\377')" '\\xff' 'a"}} 1 #'""")
        auditor = start(guest, "schedaudit -k -e 'pods/*' -p /tmp/audit.prom")
        wait_until(guest, "[ -e /tmp/audit.prom ]")
        visit = f'for pod in {CGROUPS}/pods/*/; do spawn "$pod" usleep 1000; done'
        guest.run(visit)
        wait_until(guest, "grep -q 'clean.} 1' /tmp/audit.prom")
        guest.run(f"echo 0 > {CGROUPS}/pods/cpu.tag.children; {visit}; kill {auditor}")
        wait_until(guest, f"[ ! -e /proc/{auditor} ]")

        text = guest.run("cat /tmp/audit.prom")
        promtool.check_metrics(text)
        series = [line.rpartition(" ")[0] for line in text.splitlines() if line[0] != "#"]
        assert len(set(series)) == len(series)
        assert sum(name.startswith("schedaudit_cgroup_untagged_total") for name in series) == 3
        assert 'tenant="/pods/a\\"} 1 #"}' in text and 'verdict="violation"} 1' in text


@pytest.mark.timing
def test_tagged_tenants_are_clean(boot):
    with boot("default", ONE_CORE) as guest:
        assert "no tenant ran" in audit(guest, "-d 0.1")["reason"]

        make_tenants(guest, "a", "b")
        guest.run(f"echo 1 > /proc/sys/kernel/sched_schedstats; mkdir {CGROUPS}/a/x")
        a = tenants(require_isolation(audit(guest, spinners(CGROUPS, "a/x", "b"))))["/a"]
        assert a["shared"] == {"count": 0, "total_ns": 0, "longest_ns": 0}
        kernels = int(guest.run(f"awk '/force_idle/ {{ print $2 }}' {CGROUPS}/a/cpu.stat")) * 1000
        assert 0.8 < a["forced_idle_ns"] / kernels < 1.2

        # A waker takes the core from a running tenant.
        waker = spinners(CGROUPS, "a/x", "b", kind="burst")
        a = tenants(require_isolation(audit(guest, f"-o /trace.json {waker}")))["/a"]
        assert (a["shared"]["count"], a["handover"]["count"] > 20) == (0, True)
        assert a["handover"]["total_ns"] < 0.2 * a["ran_ns"]

        events = json.loads(guest.run("cat /trace.json"))["traceEvents"]
        slices = [event for event in events if event["ph"] == "X"]
        assert {event["name"] for event in slices} >= {"/a", "/b", "forced idle", "hand-over"}
        assert round(sum(e["dur"] for e in slices if e["name"] == "/a")) == round(a["ran_ns"] / 1e3)
        for track in {event["tid"] for event in slices}:
            own = [event for event in slices if event["tid"] == track]
            assert all(x["ts"] + x["dur"] <= y["ts"] + 0.01 for x, y in pairwise(own))

        live = guest.run(f"schedaudit --live {spinners(CGROUPS, 'a/x', 'b', 2)}").split("\033[J")
        assert len(live) >= 3
        assert all("FORCED-IDLE" in frame and " /b\n" in frame for frame in live[1:])


@pytest.mark.slow
def test_a_task_with_the_wrong_tag_is_caught(boot, module):
    """The scheduler's own view is in order here: both tasks have one tag."""
    with boot("lockdep", ONE_CORE, files=[module("lockdep", "mistag")]) as guest:
        guest.run("mkdir /v1; mount -t cgroup -o cpu cpu /v1; cd /v1; mkdir a b")
        guest.run("echo 1 > /v1/a/cpu.tag; echo 1 > /v1/b/cpu.tag")
        guest.run("""cat > /mistag <<'END'
            (echo 0 > /v1/a/cgroup.procs; exec taskset 1 load spin 1) & a=$!
            (echo 0 > /v1/b/cgroup.procs; exec taskset 2 sh -c 'sleep 2; usleep 1') & b=$!
            sleep 1; insmod /mistag.ko pid=$b like=$a; wait $b; kill $a\nEND""")
        report = audit(guest, "-- sh -e /mistag")
        assert report["verdict"] == "violation"
        assert tenants(report)["/b"]["shared"]["count"] > 0


@pytest.mark.slow
def test_losses_failures_and_odd_names(boot):
    with boot("default", ONE_CORE) as guest:
        name = 'é "\\x\033'
        guest.run(f"""cd {CGROUPS}; echo +cpu > cgroup.subtree_control
            mkdir '{name}'$(printf '\\377'); echo 1 > "$(echo é*)/cpu.tag"; ln -s $PWD/é* /odd""")
        start(guest, "spawn /odd load burst 2")
        report = audit(guest, "--buffer 4 -d 0.5")
        assert (report["verdict"], report["cores"][0]["lost_events"] > 0) == ("inconclusive", True)
        assert '/é "\\x\\x1b\\xff' in tenants(report)
        assert "command failed" in audit(guest, "-- false")["reason"]

        for arguments, complaint in {
            "-d nan": "Give a number",
            "-d 1s": "Give a number",
            "-b 5": "power of two",
            "-t missing": "is not a cgroup",
            "-t /etc": "is not a cgroup",
            "-t ''": "is the root",
            "-e /": "is the root",
            "-H /tmp": "Give the mount point",
            "-p /missing/audit.prom": "can be written",
            "-l -j": "either --live or --json",
            "--bogus": "--help",
        }.items():
            result = guest.attempt(f"schedaudit {arguments}")
            assert (result.status, complaint in result.output) == (2, True), result
