# SPDX-License-Identifier: GPL-2.0
"""A disk with Debian on it, for guests that boot as real hosts do."""

import platform
from pathlib import Path

from plugsched.base import host

PACKAGES = (
    *("systemd-sysv", "dbus", "libpam-systemd", "systemd-container", "kmod", "libbpf1", "udev"),
    *("containerd", "libvirt-daemon-system", "libvirt-clients", "qemu-system-x86"),
    *("openssh-server", "python3", "prometheus-node-exporter"),
)
# Each test starts the services that it needs.
_QUIET = 'rm -r "$1"/etc/systemd/system/*.wants "$1"/etc/init.d'
_SPARE_ROOM = "+256M"


def _image() -> Path:
    """This machine's Debian release, so that the programs compiled here run on it."""
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]

    def make(new: Path) -> None:
        with host.step(f"Installing Debian {release} on a disk for guests"):
            host.run(
                *("mmdebstrap", "--variant=apt", f"--include={','.join(PACKAGES)}"),
                *("--dpkgopt=force-unsafe-io", "--skip=cleanup/reproducible"),
                *("--dpkgopt=path-exclude=/usr/share/doc/*", f"--customize-hook={_QUIET}"),
                *(release, new / "disk.ext2"),
                failure="mmdebstrap failed. Without root, it needs a range in /etc/subuid.",
            )
        host.run("truncate", "-s", _SPARE_ROOM, new / "disk.ext2")
        host.run("resize2fs", "-f", new / "disk.ext2")

    key = host.digest(release, *PACKAGES, _QUIET)
    return host.cached(host.cache("test-disks") / key, make) / "disk.ext2"


def create(path: Path) -> Path:
    """A fresh one, which keeps what a guest writes to it."""
    host.run("cp", "--sparse=always", "--reflink=auto", _image(), path)
    return path
