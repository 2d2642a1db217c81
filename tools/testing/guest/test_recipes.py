# SPDX-License-Identifier: GPL-2.0
"""The manual's recipes, as printed, with this machine's systemd, runc and QEMU in a guest."""

import json
import re
import shlex
import textwrap

from scripts.linux import ROOT
from tools.testing.measure import CGROUPS, wait_until
from tools.testing.vm.machine import Machine

MANUAL = ROOT / "Documentation/admin-guide/hw-vuln/core-tagging.rst"
BUNDLE = {
    "ociVersion": "1.0.0",
    "process": {"args": ["/busybox", "sleep", "1d"], "cwd": "/", "env": ["HOME=/"]},
    "root": {"path": "rootfs"},
    "mounts": [
        {"destination": "/proc", "type": "proc", "source": "proc"},
        {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
    ],
    "linux": {"namespaces": [{"type": "pid"}, {"type": "mount"}], "cgroupsPath": "/green"},
}
# A root file system with nothing but /usr, on which systemd starts no unit of its own.
SYSTEM = f"""mkdir /system; mount -t tmpfs system /system; cd /system
    mkdir -p usr dev proc sys run tmp etc/systemd/system bundle/rootfs
    for name in bin sbin lib lib64; do ln -s usr/$name .; done
    for name in usr dev sys; do mount --rbind /$name $name; done
    mount -t tmpfs run run
    echo root:x:0:0::/:/bin/sh > etc/passwd
    echo '[Unit]' | tee etc/systemd/system/sysinit.target > etc/systemd/system/basic.target
    for name in sysinit basic; do
        for unit in $(ls usr/lib/systemd/system/$name.target.wants || true); do
            ln -s /dev/null etc/systemd/system/$unit
        done
    done
    cp /bin/busybox bundle/rootfs; echo '{json.dumps(BUNDLE)}' > bundle/config.json
    container=test unshare -pfm sh -c 'mount --move . /; exec chroot . /bin/sh -c \\
        "mount -t proc proc /proc; exec /lib/systemd/systemd --unit=basic.target"' \\
        >/tmp/systemd.log 2>&1 &"""


def recipe(name):
    block = re.search(rf":name: {name}\n\n((?:   .*\n)+)", MANUAL.read_text()).group(1)
    return textwrap.dedent(block)


def test_recipes(boot):
    machine = Machine(cores=1, threads=2, node_megabytes=1024)
    with boot("default", machine, host_usr=True, accel="tcg") as guest:
        guest.run(SYSTEM)
        wait_until(guest, "[ -S /system/run/systemd/private ]")
        inside = "PATH=/usr/sbin:/usr/bin /bin/nsenter -t $(pidof systemd) -m -p -r -w /bin/sh -ec"

        def tags(cgroup):
            threads = f"$(find {CGROUPS}/{cgroup} -name cgroup.threads | xargs cat)"
            show = "awk '$1 == \"core_tag\" { print $3 }' /proc/$thread/sched"
            return guest.run(f"for thread in {threads}; do {show}; done").split()

        def tenant(cgroup):
            number = guest.run(f"cat {CGROUPS}/{cgroup}/cpu.tag.effective")
            assert set(tags(cgroup)) == {number}
            return number

        guest.run(f"{inside} {shlex.quote(recipe('tag-a-slice'))}")
        guest.run(f"{inside} 'systemctl daemon-reload; systemctl restart work.service'")
        # This kernel cannot filter devices, which runc forgives only when it is rootless.
        prepare = 'cd /bundle; runc() { command runc --rootless=true "$@"; }; '
        guest.run(f"{inside} {shlex.quote(prepare + recipe('tag-a-container'))}")
        guest.run(f"{inside} {shlex.quote(recipe('tag-a-guest'))}")

        assert len({"0", tenant("blue.slice"), tenant("green"), tenant("red")}) == 4
        assert len(tags("red")) > 2
