# SPDX-License-Identifier: GPL-2.0
"""What the benchmarks of one run share, and where they run."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from ..testing import kernels
from ..testing.vm.guest import Guest, boot
from ..testing.vm.machine import Machine, accelerator
from . import here


@cache
def _workspace(kernel: kernels.Kernel, directory: Path) -> kernels.Workspace:
    return kernels.Workspace.create(kernel, directory / kernel.name)


@cache
def _unedited(workspace: kernels.Workspace) -> Path:
    return workspace.build("unedited", lambda source: None)


@dataclass
class Bench:
    """Runs in guests. A kernel is named 'stock', or by its flavour."""

    directory: Path
    guests: list[str] = field(default_factory=list)  # of the current benchmark

    def kernel(self, name: str) -> kernels.Kernel:
        return kernels.named(name)

    def accelerator(self, kernel: str = "stock") -> str:
        return accelerator(self.kernel(kernel).image)

    @contextmanager
    def boot(self, kernel: str, machine: Machine | None = None, **options: Any) -> Iterator[Guest]:
        """Boot a guest, and keep a record of it."""
        machine = machine or Machine()
        with boot(self.kernel(kernel).image, machine, **options) as guest:
            accel = options.get("accel") or self.accelerator(kernel)
            self.guests.append(f"Linux {guest.run('uname -r')} under {accel}, {machine}")
            yield guest

    def workspace(self, kernel: str = "stock") -> kernels.Workspace:
        return _workspace(self.kernel(kernel), self.directory)

    def unedited(self, kernel: str = "stock") -> Path:
        return _unedited(self.workspace(kernel))


class HostBench(Bench):
    """Runs on this host, whichever kernel and machine a benchmark asks for."""

    def kernel(self, name: str) -> kernels.Kernel:
        release, tree = platform.release(), here.kernel_build()
        options = ("--kernel-build", tree) if tree else ()
        return kernels.Kernel(release, Path(f"/boot/vmlinuz-{release}"), options)

    def accelerator(self, kernel: str = "stock") -> str:
        return f"host, hypervisor {here.hypervisor()}"

    @contextmanager
    def boot(self, kernel: str, machine: Machine | None = None, **options: Any) -> Iterator[Guest]:
        with here.entered(options["name"], options.get("files", ())) as guest:
            release = guest.run("uname -r")
            self.guests.append(f"Linux {release} on the {self.accelerator()}, {here.topology()}")
            yield guest
