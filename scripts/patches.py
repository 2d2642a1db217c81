# SPDX-License-Identifier: GPL-2.0
"""The series as this repository stores it: messages, hunks, and the names of new files."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from plugsched.base import host
from plugsched.base.errors import Error

PATCHES = Path("kernel/patches")
_NEW_FILE = "New-file: "
_SERIES_HEADER = "# SPDX-License-Identifier: GPL-2.0\n# Written by 'make refresh'.\n"


@dataclass(frozen=True)
class Patch:
    subject: str
    body: str
    new_files: tuple[str, ...]  # paths in Linux
    diff: str  # hunks to files that Linux has

    @property
    def name(self) -> str:
        return re.sub(r"[^a-z0-9]+", "-", self.subject.lower()).strip("-")[:70] + ".patch"

    @property
    def message(self) -> str:
        return f"{self.subject}\n\n{self.body}\n"

    @property
    def edited_files(self) -> list[str]:
        return re.findall(r"^diff --git a/(\S+) ", self.diff, re.MULTILINE)

    def text(self) -> str:
        names = "".join(f"{_NEW_FILE}{path}\n" for path in self.new_files)
        return f"Subject: {self.message}---\n{names}\n{self.diff}"


def parse(text: str, origin: str) -> Patch:
    match = re.fullmatch(
        rf"Subject: ([^\n]+)\n\n(.*?)\n---\n((?:{_NEW_FILE}\S+\n)*)\n(diff --git .*|)",
        text,
        re.DOTALL,
    )
    if not match:
        raise Error(
            f"{origin} is not a patch of the series. Restore it with git, then edit the series "
            "through 'make apply' and 'make refresh'."
        )
    subject, body, names, diff = match.groups()
    patch = Patch(subject, body, tuple(names.replace(_NEW_FILE, "").split()), diff)
    for path in map(PurePosixPath, (*patch.new_files, *patch.edited_files)):
        if path.is_absolute() or ".." in path.parts:
            raise Error(f"{origin} names {path}, which is outside Linux. Use a relative path.")
    return patch


def stored_at(root: Path, linux_path: str) -> Path:
    """Where the repository keeps a file that the series adds to Linux."""
    return root / ("Kconfig" if linux_path == "kernel/sched/Kconfig" else linux_path)


def load(root: Path) -> list[Patch]:
    lines = (root / PATCHES / "series").read_text().splitlines()
    names = [line.strip() for line in lines if line.strip() and not line.startswith("#")]
    series = [parse((root / PATCHES / name).read_text(), str(PATCHES / name)) for name in names]
    owners: dict[str, Patch] = {}
    for patch in series:
        for path in patch.new_files:
            if owners.setdefault(path, patch) is not patch:
                raise Error(f"{owners[path].name} and {patch.name} both add {path}. Keep one.")
    return series


def store(root: Path, series: list[Patch], new_files: dict[str, Path]) -> None:
    """Replace the stored series. `new_files` says where to copy each new file from."""
    names = [patch.name for patch in series]
    if len(set(names)) != len(names):
        raise Error("Two commits have the same subject. Reword one and refresh again.")
    old = load(root)
    stale = {root / PATCHES / patch.name for patch in old if patch.name not in names}
    stale |= {stored_at(root, p) for patch in old for p in patch.new_files if p not in new_files}

    for path, source in new_files.items():
        target = stored_at(root, path)
        target.parent.mkdir(parents=True, exist_ok=True)
        host.write_atomically(target, source.read_bytes())
        target.chmod(source.stat().st_mode)
    for patch in series:
        host.write_atomically(root / PATCHES / patch.name, patch.text().encode())
    listing = _SERIES_HEADER + "".join(f"{name}\n" for name in names)
    host.write_atomically(root / PATCHES / "series", listing.encode())
    for file in stale:
        file.unlink(missing_ok=True)


def fingerprint(root: Path) -> str:
    series = load(root)
    files = (stored_at(root, path).read_bytes() for patch in series for path in patch.new_files)
    return host.digest(*(patch.text() for patch in series), *files)
