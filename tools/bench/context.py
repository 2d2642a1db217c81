# SPDX-License-Identifier: GPL-2.0
"""What the benchmarks of one run share."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..testing import kernels


@dataclass
class Bench:
    directory: Path

    @cached_property
    def workspace(self) -> kernels.Workspace:
        return kernels.Workspace.create(kernels.stock(), self.directory / "tree")

    @cached_property
    def module(self) -> Path:
        return self.workspace.build("unedited", lambda source: None)
