# SPDX-License-Identifier: GPL-2.0
"""Find out whether QEMU can use KVM here."""

import os
import subprocess
from pathlib import Path

from plugsched.base import host

QEMU = "qemu-system-x86_64"
BARE = ("-nodefaults", "-no-user-config", "-display", "none", "-no-reboot")
KVM = ("-accel", "kvm", "-cpu", "host,topoext=on")


def _boots_under_kvm(kernel: Path) -> bool:
    machine = ("-smp", "2", "-m", "512M", "-serial", "stdio")
    try:
        console = subprocess.run(
            [QEMU, *BARE, *KVM, *machine, "-kernel", kernel, "-append", "console=ttyS0 panic=-1"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=10,
        ).stdout
    except subprocess.TimeoutExpired:
        return False
    # With no root file system, this is as far as a healthy kernel gets.
    return b"No working init" in console or b"Unable to mount root" in console


def kvm_works(kernel: Path) -> bool:
    """Some hosts offer a /dev/kvm that cannot run Linux, so only a boot tells."""
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text()
    verdict = host.cache("accelerator") / host.digest(boot_id, host.run(QEMU, "--version"))
    if not verdict.exists():
        with host.step("Checking whether KVM works"):
            host.write_atomically(verdict, b"kvm" if _boots_under_kvm(kernel) else b"tcg")
    return verdict.read_text() == "kvm"
