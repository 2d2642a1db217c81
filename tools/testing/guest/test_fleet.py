# SPDX-License-Identifier: GPL-2.0
"""The manual's way from a fix to a fleet and back, with Ansible and three guests on two kernels."""

import json
import os
import shutil
import signal
from contextlib import ExitStack

import pytest

from plugsched.base import host
from plugsched.kernel import apt
from plugsched.operate import package
from scripts import packages
from tools.testing import edits, kernels, promtool
from tools.testing.fleet import Controller, Host, changes
from tools.testing.measure import wait_until
from tools.testing.recipes import recipe

pytestmark = pytest.mark.slow
KERNELS = {"a": "stock", "b": "stock", "c": "linux6.1"}
SUBJECT = 'Batch {{ 6 * 7 }} $(id) "quoted" %post'
ROLLOUT = "ansible-playbook schedkit.plugsched.rollout -i hosts -e plugsched_soak=1"
REVERT = "ansible-playbook schedkit.plugsched.revert -i hosts"


@pytest.fixture(scope="module")
def controller(tmp_path_factory, workspace):
    """It has the manual's release, and one for the first kernel that starves after 'chrt -m'."""
    made = Controller(top := tmp_path_factory.mktemp("c"))
    releases = sorted({kernels.stock(name).name for name in KERNELS.values()})
    (top / "fleet.toml").write_text(f"format = 1\nkernels = {json.dumps(releases)}\n")
    (top / "fixes").mkdir()
    _, _, fix = (kernels.EXAMPLES / "batch.patch").read_text().partition("\n\n")
    (top / "fixes/0001.patch").write_text(f"Subject: {SUBJECT}\n\n{fix}")
    table = made.run(recipe("fleet-release"))
    assert table.count(" applied") == table.count("built and tested") == 2, table

    with workspace("stock").edited() as source:
        edits.starve(source)
        (top / "bad.patch").write_text(host.git(workspace("stock").path, "diff"))
    bad = f"--kernel {kernels.stock().name} --patch bad.patch --name bad"
    table = made.run(
        f"plugsched release {bad} --kernel 5.4.0 --watchdog --starve-after 3 -o bad", False
    )
    assert "Linux 5.4.0 is not supported" in table
    packages.collection(top)
    return made


@pytest.fixture(scope="module")
def hosts(controller, tmp_path_factory):
    top = tmp_path_factory.mktemp("hosts")
    host.run("dpkg-deb", "-x", package.deb(packages.plugsched_package(), top), top / "root")
    (top / "root/root/.ssh").mkdir(parents=True)
    shutil.copy(controller.directory / "key.pub", top / "root/root/.ssh/authorized_keys")
    host.run(
        "tar", "-C", top / "root", "--owner=0", "--group=0", "-cf", top / "files.tar", "usr", "root"
    )

    found = [Host(name, kernel, top, top / "files.tar") for name, kernel in KERNELS.items()]
    controller.write_inventory(found)
    with ExitStack() as stack:
        for one in found:
            stack.callback(one.close)
            one.start()
        yield found


def states(hosts):
    return [(one.scheduler(), one.at_boot()) for one in hosts]


def test_the_release_is_an_apt_repository(controller):
    release = controller.directory / "fixes_1"
    archive = apt.private(f"deb [trusted=yes] file:{release} ./\n")
    name = f"plugsched-fixes-1-{kernels.stock().name}"
    with archive.download(name, {name: archive.version(name)}) as (deb,):
        assert f"* {SUBJECT}" in host.run("dpkg-deb", "--field", deb, "Description")
    manifest = json.loads((release / "release.json").read_text())
    assert [patch["subject"] for k in manifest["kernels"] for patch in k["patches"]] == [
        SUBJECT
    ] * 2


def test_a_module_that_fails_its_test_is_not_released(controller):
    stall = (controller.directory / "bad.patch").read_text()
    always = stall.replace("if (starving) return", "if (starving || rq->nr_running > 2) return")
    (controller.directory / "worse.patch").write_text(always)
    options = f"--kernel {kernels.stock().name} --patch worse.patch --name worse --deb --test"
    assert "failed its test" in controller.run(f"plugsched release {options} -o worse", False)
    assert not list((controller.directory / "worse").rglob("*worse*"))


def test_there_and_back(controller, hosts):
    a, b, c = hosts
    untouched, done = [("built-in", "built-in")] * 3, [("fixes_1", "fixes_1")] * 3
    controller.run("ansible-galaxy collection install schedkit-plugsched-*.tar.gz")
    good = f"{ROLLOUT} -e plugsched_release=fixes_1 -e plugsched_health_check=true"
    bad = f"{ROLLOUT} -e plugsched_release=bad"

    assert all(changes(controller.run(f"{good} --check")).values())
    assert states(hosts) == untouched
    a.guest.run("[ ! -e /var/lib/plugsched-rollout ]")

    # Nobody stands in for a canary that does not answer.
    (controller.directory / "lost").write_text(
        "gone ansible_connection=local plugsched_canary=true plugsched_command=false\n"
    )
    assert "A canary has failed" in controller.run(f"{good} -i lost", succeeds=False)
    assert states(hosts) == untouched

    # The controller dies during the first canary's trial.
    times = "-e plugsched_soak=15 -e plugsched_health_timeout=1 -e plugsched_trial=17"
    with controller.start(f"{good} {times}") as playbook:
        wait_until(a.guest, "grep -qsx 1 /sys/module/fixes_1/plugsched/enabled", 300)
        os.killpg(playbook.pid, signal.SIGKILL)
    wait_until(a.guest, "grep -qx 0 /sys/module/fixes_1/plugsched/enabled")
    assert states(hosts) == untouched

    output = controller.run(recipe("fleet-rollout"))
    assert states(hosts) == done
    # The other kernel's canary goes before the rest.
    assert output.rindex("changed: [c]") < output.index("changed: [b]")
    assert changes(controller.run(good)) == dict.fromkeys(KERNELS, 0)

    c.reboot()
    assert c.scheduler() == "fixes_1"
    assert c.guest.run("cat /sys/module/fixes_1/parameters/watchdog") == "Y"
    assert SUBJECT in c.guest.run("plugsched info fixes_1")
    metrics = c.guest.run(recipe("fleet-metrics") + "cat plugsched.prom")
    promtool.check_metrics(metrics)
    assert 'subject="Batch {{ 6 * 7 }} $(id) \\"quoted\\" %post"} 1' in metrics

    # A canary that is unwell, and one that starves, return to the release before.
    for check, state in (("false", "rejected"), ("'chrt -m'", "starved")):
        output = controller.run(f'{bad} -e "plugsched_health_check={check}"', succeeds=False)
        assert states(hosts) == done and "changed: [b]" not in output
        assert f"state: {state}" in a.guest.run("cat /sys/module/bad/plugsched/trial")
        a.guest.run("rmmod bad")

    # It goes bad only after its confirmation. And one host has no module.
    output = controller.run(f"{bad} -e plugsched_health_check=true -l b,c", succeeds=False)
    assert f"no module for Linux {kernels.stock('linux6.1').name}" in output
    assert states([b, c]) == [("bad", "bad"), done[0]]
    b.guest.run("chrt -m")
    wait_until(b.guest, "ls /var/lib/plugsched/rolled-back/*.bad")
    assert "rolled back by the watchdog" in b.guest.run("plugsched status")
    b.reboot()
    assert b.scheduler() == "built-in"
    assert "has rolled bad back" in b.guest.run("journalctl -b -u plugsched")
    b.guest.run("plugsched load bad --trial 60; plugsched reject")
    assert "left out at boot" in b.guest.run("plugsched status")
    b.guest.run("systemctl is-failed plugsched; systemctl restart plugsched")
    assert b.scheduler() == "bad"
    b.guest.run("echo X > /proc/sysrq-trigger")
    wait_until(b.guest, "ls /var/lib/plugsched/rolled-back/*.bad")

    controller.run(f"{REVERT} -e plugsched_release=bad")
    assert states(hosts) == done
    controller.run(recipe("fleet-revert"))
    assert states(hosts) == untouched
    assert changes(controller.run(recipe("fleet-revert"))) == dict.fromkeys(KERNELS, 0)
