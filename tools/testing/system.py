# SPDX-License-Identifier: GPL-2.0
"""This machine's systemd in a guest, as PID 1 of a namespace, on a root that outlives the guest."""

import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from .measure import wait_until
from .vm.guest import Guest, Result

_TARGETS = ("sysinit", "basic", "multi-user", "shutdown", "umount", "final", "exit")


def prepare(root: Path) -> Path:
    """Its /usr is links to this machine's, but has no unit that starts anything."""
    units = root / "usr/lib/systemd/system"
    for name in (units, "usr/lib/kernel", "host", "dev", "proc", "sys", "run", "tmp", "etc", "var"):
        (root / name).mkdir(parents=True)
    for directory in (".", "lib", "lib/systemd"):
        for entry in Path("/usr", directory).iterdir():
            link = root / "usr" / directory / entry.name
            if not link.exists() and "plugsched" not in entry.name:
                link.symlink_to(Path("/host", directory, entry.name))
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    for name in (*(f"{target}.target" for target in _TARGETS), "systemd-exit.service"):
        shutil.copy(Path("/lib/systemd/system", name), units)
    (root / "etc/systemd/system").mkdir(parents=True)
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")
    # Or systemd would take this for a first boot, and enable every unit by itself.
    (root / "etc/machine-id").write_text(f"{1:032x}\n")
    return root


@dataclass(frozen=True)
class System:
    guest: Guest

    @classmethod
    def start(cls, guest: Guest) -> "System":
        """The guest has `host_usr`, and a prepared root as its `share`."""
        guest.run("""cd /share; mount --rbind /usr host; mount --rbind /dev dev
            mount --rbind /sys sys; mount -t tmpfs run run; mount -t tmpfs tmp tmp
            container=test unshare -pfm sh -c 'mount --move . /; exec chroot . /bin/sh -c \\
                "mount -t proc proc /proc; exec /lib/systemd/systemd --unit=multi-user.target"' \\
                >/tmp/systemd.log 2>&1 &""")
        wait_until(guest, "[ -S /share/run/systemd/private ]")
        system = cls(guest)
        wait_until(guest, system._inside("systemctl is-active multi-user.target"))
        return system

    def _inside(self, script: str) -> str:
        # A service goes by that name too, between its fork and its exec.
        enter = "/bin/nsenter -t $(pidof systemd | xargs -n 1 | sort -n | head -n 1) -m -p -r -w"
        return f"PATH=/usr/sbin:/usr/bin {enter} /bin/sh -ec {shlex.quote(script)}"

    def run(self, script: str) -> str:
        return self.guest.run(self._inside(script))

    def attempt(self, script: str) -> Result:
        return self.guest.attempt(self._inside(script))

    def shut_down(self) -> None:
        self.attempt("systemctl --no-block start exit.target")
        wait_until(self.guest, "! pidof systemd")
