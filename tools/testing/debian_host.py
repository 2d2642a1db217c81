# SPDX-License-Identifier: GPL-2.0
"""A guest that boots Debian from a disk, with systemd as its PID 1."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from plugsched.base import host
from plugsched.guest import images
from scripts.linux import ROOT

from . import kernels
from .vm import guest as vm
from .vm import programs
from .vm.machine import Machine

PROGRAMS = "/opt/test"  # all that the initramfs has
_SERVER = f"""[Unit]
After=multi-user.target
[Service]
Environment=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:{PROGRAMS}/bin
ExecStart=/bin/sh -c 'exec <>/dev/ttyS1 >&0; stty raw -echo; exec {PROGRAMS}/serve'
[Install]
WantedBy=multi-user.target
"""
# No device needs udev's attention, and a guest is slow enough without that.
_MASKED = ("systemd-udev-trigger.service", "getty.target", "ssh.socket")
_DRIVERS = ("virtio_pci", "virtio_blk", "virtio_net", "ext4")


def _drivers(kernel: str) -> list[Path]:
    """The modules that one of Debian's kernels needs here, in the order of loading."""
    if kernel not in kernels.STOCK:
        return []
    release = kernels.stock(kernel).name
    root = images.from_debian(release).path.parents[1]
    shown = host.run("modprobe", "-a", "--show-depends", "-d", root, "-S", release, *_DRIVERS)
    lines = map(str.split, shown.splitlines())
    return list(dict.fromkeys(Path(words[1]) for words in lines if words[0] == "insmod"))


def tools(directory: Path) -> Path:
    """A tar file of schedaudit and the units for systemd, as 'make install' lays them out."""
    root, built = directory / "tools", programs.compiled()[-1].parent
    host.run("make", "-C", ROOT / "tools/cpu-tag", "install", f"DESTDIR={root}")
    schedaudit = ("-C", ROOT / "tools/schedaudit", f"O={built}", f"--old-file={built}/schedaudit")
    host.run("make", *schedaudit, "install", f"DESTDIR={root}")
    host.run("tar", "--owner=0", "--group=0", "-cf", directory / "tools.tar", "-C", root, "usr")
    return directory / "tools.tar"


@dataclass(frozen=True)
class Unbooted:
    guest: vm.Guest

    def run(self, script: str) -> str:
        """On the disk, before systemd starts."""
        return self.guest.run(f"chroot /disk /usr/bin/env -i /bin/sh -ec {shlex.quote(script)}")

    def start(self) -> vm.Guest:
        """The answer comes from the server that systemd starts in the place of this one."""
        self.guest.run("kill $PPID", timeout=600)
        return self.guest


@contextmanager
def powered_on(
    kernel: str,
    disk: Path,
    machine: Machine,
    name: str,
    archives: tuple[Path, ...] = (),
    devices: tuple[str, ...] = (),
) -> Iterator[Unbooted]:
    """`disk` is from vm.disk.create(). The tar files in `archives` are unpacked on it."""
    drivers = _drivers(kernel)
    drive = ("-drive", f"file={str(disk).replace(',', ',,')},format=raw,if=virtio,cache=unsafe")
    with vm.boot(
        kernels.named(kernel).image,
        machine,
        name=name,
        cmdline=" ".join(("net.ifnames=0", *(f"systemd.mask={unit}" for unit in _MASKED))),
        files=[*drivers, *archives],
        devices=(*drive, *devices),
    ) as guest:
        guest.run("".join(f"insmod /{module.name}; " for module in drivers) + "true")
        guest.run(f"""mkdir /disk; mount /dev/vda /disk
            rm -rf /disk{PROGRAMS}; mkdir -p /disk{PROGRAMS}
            cp -a /bin /lib /lib64 /serve /disk{PROGRAMS}
            cp /bin/busybox /disk/usr/bin
            printf %s {shlex.quote(_SERVER)} > /disk/etc/systemd/system/serve.service
            for tar in {" ".join(path.name for path in archives)}; do tar -xf /$tar -C /disk; done
            mount -o remount,nsdelegate /sys/fs/cgroup
            for mount in dev proc sys; do mount -o rbind /$mount /disk/$mount; done""")
        unbooted = Unbooted(guest)
        unbooted.run("systemctl -q enable serve")
        yield unbooted
