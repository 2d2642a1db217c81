# SPDX-License-Identifier: GPL-2.0
"""Which part of Linux is compiled."""

from dataclasses import dataclass
from pathlib import Path

SCHED = Path("kernel/sched")


@dataclass(frozen=True)
class Scope:
    directory: Path  # from the top of Linux; its Makefile lists the units
    private_headers: tuple[str, ...] = ()  # which it includes, and headers packages leave out

    def holds(self, file: str) -> bool:
        return file.startswith(f"{self.directory}/")

    def __str__(self) -> str:
        return str(self.directory)
