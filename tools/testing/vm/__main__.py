# SPDX-License-Identifier: GPL-2.0
"""make run: a shell in a guest."""

import subprocess
import sys
from pathlib import Path

import click

from plugsched.base import host
from plugsched.base.errors import reported
from scripts import kernel

from . import initramfs
from .machine import Machine, accelerator, command

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.option("--nodes", default=1, help="NUMA nodes.")
@click.option("--caches", default=1, help="Last-level caches in each node.")
@click.option("--cores", default=2, help="Cores in each cache.")
@click.option("--threads", default=2, help="SMT threads in each core.")
@click.option("--append", default="", help="More kernel parameters.")
@click.option("--file", "files", type=_FILE, multiple=True, help="Copy a file to the guest's /.")
def main(append: str, files: tuple[Path, ...], **topology: int) -> None:
    """Boot the patched kernel to a shell. Ctrl-A X ends a guest that hangs."""
    machine = Machine(**topology)
    image = kernel.build_as_asked() / "arch/x86/boot/bzImage"
    with host.scratch() as work:
        initramfs.write(work / "initramfs", files)
        qemu = command(machine, accelerator(image), image, f"quiet interactive=1 {append}")
        sys.exit(subprocess.call([*qemu, "-initrd", work / "initramfs", "-serial", "mon:stdio"]))


with reported():
    main()
