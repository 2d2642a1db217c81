# SPDX-License-Identifier: GPL-2.0
"""What the benchmarks of one run share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ..testing import kernels
from ..testing.vm.guest import Guest, boot
from ..testing.vm.machine import Machine, accelerator


@dataclass
class Bench:
    directory: Path
    guests: list[str] = field(default_factory=list)  # of the current benchmark

    @contextmanager
    def boot(self, image: Path, machine: Machine | None = None, **options: Any) -> Iterator[Guest]:
        """Boot a guest, and keep a record of it."""
        machine = machine or Machine()
        with boot(image, machine, **options) as guest:
            accel = options.get("accel") or accelerator(image)
            self.guests.append(f"Linux {guest.run('uname -r')} under {accel}, {machine}")
            yield guest

    @cached_property
    def workspace(self) -> kernels.Workspace:
        return kernels.Workspace.create(kernels.stock(), self.directory / "tree")

    @cached_property
    def module(self) -> Path:
        return self.workspace.build("unedited", lambda source: None)
