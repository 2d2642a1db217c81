# SPDX-License-Identifier: GPL-2.0
"""The manual's recipes, as printed, with this machine's systemd, runc and QEMU in a guest."""

import json
import shutil

from plugsched.base import host
from scripts.linux import ROOT
from tools.testing import system
from tools.testing.measure import CGROUPS, tags_below
from tools.testing.recipes import recipe
from tools.testing.vm.machine import Machine

SERVICES = {"a": "work", "b": "work", "c": "blue", "d": "blue", "e": "by_hand"}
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


def test_recipes(boot, tmp_path):
    root = system.prepare(tmp_path / "root")
    (root / "bundle/rootfs").mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), root / "bundle/rootfs")
    (root / "bundle/config.json").write_text(json.dumps(BUNDLE))
    (root / "usr/local").unlink()
    host.run("make", "-C", ROOT / "tools/cpu-tag", "install", f"DESTDIR={root}")
    for name, place in SERVICES.items():
        unit = f"[Service]\nSlice={place}.slice\nExecStart=/bin/sleep 1d\n"
        (root / f"etc/systemd/system/{name}.service").write_text(unit)

    machine = Machine(cores=1, threads=2, node_megabytes=1024)
    with boot("default", machine, host_usr=True, share=root, accel="tcg") as guest:
        inside = system.System.start(guest)

        def tenant(cgroup):
            number = guest.run(f"cat {CGROUPS}/{cgroup}/cpu.tag.effective")
            assert tags_below(guest, cgroup) == {number}
            return number

        inside.run(recipe("tag-services"))
        inside.run(f"""systemctl start {" ".join(SERVICES)}
            echo 1 > {CGROUPS}/by_hand.slice/cpu.tag
            systemctl restart work.slice blue.slice by_hand.slice
            systemctl start {" ".join(SERVICES)}""")
        assert tenant("by_hand.slice") == "0"

        inside.run("cd /bundle; " + recipe("tag-a-container"))
        inside.run(recipe("tag-a-guest"))

        cgroups = ("work.slice/a.service", "work.slice/b.service", "blue.slice", "green", "red")
        assert len({"0", *map(tenant, cgroups)}) == 6
        assert int(guest.run(f"wc -l < {CGROUPS}/red/cgroup.threads")) > 2
