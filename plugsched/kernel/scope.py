# SPDX-License-Identifier: GPL-2.0
"""Which part of Linux is compiled."""

from dataclasses import dataclass
from pathlib import Path

SCHED = Path("kernel/sched")


@dataclass(frozen=True)
class Scope:
    directory: Path  # from the top of Linux; its Makefile lists the units
    private_headers: tuple[str, ...] = ()  # which it includes, and headers packages leave out
    files: tuple[str, ...] = ()  # elsewhere in Linux, for one edit: headers, and further units

    def holds(self, file: str) -> bool:
        return self.is_home(file) or file in self.files

    def is_home(self, file: str) -> bool:
        return file.startswith(f"{self.directory}/")

    @property
    def further_units(self) -> list[str]:
        return [file.removesuffix(".c") for file in self.files if file.endswith(".c")]

    def unit_of(self, source: str) -> str:
        """A unit's name: "fair" in the directory, and "kernel/fork" elsewhere."""
        return Path(source).stem if self.is_home(source) else source.removesuffix(".c")

    def source_of(self, unit: str) -> str:
        return f"{unit}.c" if "/" in unit else f"{self.directory}/{unit}.c"

    def __str__(self) -> str:
        return str(self.directory)
