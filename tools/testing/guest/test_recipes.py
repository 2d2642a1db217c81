# SPDX-License-Identifier: GPL-2.0
"""The manual's recipes, as printed, with this machine's systemd, runc and QEMU in a guest."""

import json
import re
import shutil
import textwrap

from scripts.linux import ROOT
from tools.testing import system
from tools.testing.measure import CGROUPS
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


def recipe(name):
    block = re.search(rf":name: {name}\n\n((?:   .*\n)+)", MANUAL.read_text()).group(1)
    return textwrap.dedent(block)


def test_recipes(boot, tmp_path):
    root = system.prepare(tmp_path / "root")
    (root / "bundle/rootfs").mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), root / "bundle/rootfs")
    (root / "bundle/config.json").write_text(json.dumps(BUNDLE))
    machine = Machine(cores=1, threads=2, node_megabytes=1024)
    with boot("default", machine, host_usr=True, share=root, accel="tcg") as guest:
        inside = system.System.start(guest)

        def tags(cgroup):
            threads = f"$(find {CGROUPS}/{cgroup} -name cgroup.threads | xargs cat)"
            show = "awk '$1 == \"core_tag\" { print $3 }' /proc/$thread/sched"
            return guest.run(f"for thread in {threads}; do {show}; done").split()

        def tenant(cgroup):
            number = guest.run(f"cat {CGROUPS}/{cgroup}/cpu.tag.effective")
            assert set(tags(cgroup)) == {number}
            return number

        inside.run(recipe("tag-a-slice"))
        inside.run("systemctl daemon-reload; systemctl restart work.service")
        # This kernel cannot filter devices, which runc forgives only when it is rootless.
        prepare = 'cd /bundle; runc() { command runc --rootless=true "$@"; }; '
        inside.run(prepare + recipe("tag-a-container"))
        inside.run(recipe("tag-a-guest"))

        assert len({"0", tenant("blue.slice"), tenant("green"), tenant("red")}) == 4
        assert len(tags("red")) > 2
