# SPDX-License-Identifier: GPL-2.0
"""What the running kernel says about itself and its scheduler modules. Nothing is cached."""

import errno
import platform
from dataclasses import dataclass
from pathlib import Path

from plugsched.base import elf
from plugsched.base.errors import printable

MODULES = Path("/sys/module")


def read(path: str | Path) -> str | None:
    """None if the file is absent or closed to us."""
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return None


def _build_id(notes: Path) -> str:
    return elf.find_build_id(notes.read_bytes()) if notes.exists() else ""


def release() -> str:
    return platform.release()


def kernel_build_id() -> str:
    return _build_id(Path("/sys/kernel/notes"))


@dataclass(frozen=True)
class Loaded:
    """A scheduler module in the kernel."""

    name: str

    def path(self, file: str) -> Path:
        return MODULES / self.name / "plugsched" / file

    def _fields(self, file: str) -> dict[str, str]:
        lines = (line.partition(": ") for line in (read(self.path(file)) or "").split("\n"))
        return {name: printable(value) for name, _, value in lines if name}

    @property
    def exists(self) -> bool:
        return self.path("enabled").exists()

    @property
    def enabled(self) -> bool:
        return read(self.path("enabled")) == "1"

    @property
    def build_id(self) -> str:
        return _build_id(MODULES / self.name / "notes/.note.gnu.build-id")

    @property
    def pause_ns(self) -> int:
        return int(read(self.path("pause_ns")) or 0)

    @property
    def report(self) -> dict[str, str]:
        return self._fields("report")

    @property
    def trial(self) -> dict[str, str]:
        """A module from before trials has no such file."""
        return {"state": "none"} | self._fields("trial")

    @property
    def watchdog(self) -> bool:
        return read(self.path("../parameters/watchdog")) == "Y"

    @property
    def rollbacks(self) -> int:
        """Those that nobody asked for through `enabled`. An older module tells only its last."""
        failed = self.trial["state"] in ("expired", "starved")
        return int(read(self.path("rollbacks")) or failed)

    @property
    def patches(self) -> list[str] | None:
        """None if the module is too old to say."""
        text = read(self.path("patches"))
        return None if text is None else [printable(line) for line in text.split("\n") if line]

    def write(self, file: str, value: str | int) -> int:
        """Returns the kernel's errno, or 0."""
        try:
            with self.path(file).open("wb", buffering=0) as stream:
                stream.write(str(value).encode())
        except OSError as error:
            return error.errno or errno.EIO
        return 0


def loaded() -> list[Loaded]:
    return [Loaded(path.parent.name) for path in sorted(MODULES.glob("*/plugsched"))]


def running() -> Loaded | None:
    return next((module for module in loaded() if module.enabled), None)
