# SPDX-License-Identifier: GPL-2.0
"""Debian guests that Ansible reaches over SSH, on loopback, and their controller."""

import os
import re
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from plugsched.base import host
from scripts.linux import ROOT

from . import debian_host
from .vm import disk
from .vm.guest import Guest, Panicked
from .vm.machine import Machine


class Host:
    guest: Guest

    def __init__(self, name: str, kernel: str, directory: Path, archive: Path) -> None:
        """`archive` has the files to put on its disk."""
        self.name, self.kernel, self.archive = name, kernel, archive
        self.disk, self._power = disk.create(directory / f"{name}.disk"), ExitStack()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def start(self) -> None:
        network = f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{self.port}-:22"
        devices = ("-netdev", network, "-device", "virtio-net-pci,netdev=net,romfile=")
        machine, name = Machine(cores=1, node_megabytes=1024), f"fleet-{self.name}"
        powered = debian_host.powered_on(
            self.kernel, self.disk, machine, name, (self.archive,), devices
        )
        self.guest = self._power.enter_context(powered).start()
        self.guest.run(
            "ip link set eth0 up; ip addr add 10.0.2.15/24 dev eth0; systemctl start ssh"
        )

    def reboot(self) -> None:
        """QEMU ends where the machine would be reset."""
        with suppress(Panicked), self._power:
            self.guest.run("systemctl reboot; sleep 600", timeout=600)
        assert "reboot: Restarting system" in self.guest.console()
        self.start()

    def close(self) -> None:
        self._power.close()
        self.disk.unlink()

    def scheduler(self) -> str:
        found = self.guest.run("grep -lsx 1 /sys/module/*/plugsched/enabled || true")
        return found.split("/")[3] if found else "built-in"

    def at_boot(self) -> str:
        link = self.guest.run("readlink /var/lib/plugsched/$(uname -r)/default || true")
        return link.removesuffix(".ko") or "built-in"


class Controller:
    """A directory in which the operator's commands run, with no settings from this machine."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        host.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / "key")
        (directory / "ansible.cfg").write_text("[ssh_connection]\npipelining = true\n")
        ssh = f"-F /dev/null -o UserKnownHostsFile={directory}/known -o IdentitiesOnly=yes"
        self.env = host.environment(
            {
                "PATH": f"{ROOT}/build/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
                "LC_ALL": "C.UTF-8",
                "ANSIBLE_HOME": str(directory / "home"),
                "ANSIBLE_CONFIG": str(directory / "ansible.cfg"),
                "ANSIBLE_TIMEOUT": "120",
                "ANSIBLE_SSH_CONTROL_PATH_DIR": str(directory),
                "ANSIBLE_SSH_COMMON_ARGS": f"{ssh} -o StrictHostKeyChecking=accept-new",
            }
        )

    def write_inventory(self, hosts: list[Host]) -> None:
        common = (
            "ansible_host=127.0.0.1 ansible_user=root ansible_python_interpreter=/usr/bin/python3"
        )
        key = f"ansible_ssh_private_key_file={shlex.quote(str(self.directory / 'key'))}"
        lines = (f"{one.name} ansible_port={one.port} {common} {key}\n" for one in hosts)
        (self.directory / "hosts").write_text("".join(lines))

    def start(self, script: str) -> subprocess.Popen[str]:
        """In a process group of its own."""
        return subprocess.Popen(
            ("sh", "-ec", script),
            cwd=self.directory,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, script: str, succeeds: bool = True) -> str:
        process = self.start(script)
        output, _ = process.communicate()
        assert (process.returncode == 0) == succeeds, output
        return output


def changes(output: str) -> dict[str, int]:
    """From the recap of a playbook."""
    found = re.findall(r"^(\S+) +: ok=\d+ +changed=(\d+)", output, re.MULTILINE)
    return {name: int(count) for name, count in found}
