# SPDX-License-Identifier: GPL-2.0
"""Write several files so that a full disk or an interruption leaves none of them."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class File:
    data: bytes
    mode: int = 0o644


@dataclass(frozen=True)
class Link:
    target: str


Tree = Mapping[str, File | Link]


def _write(path: Path, content: File | Link) -> None:
    if isinstance(content, Link):
        path.symlink_to(content.target)
        return
    with path.open("xb") as file:
        os.fchmod(file.fileno(), content.mode)
        file.write(content.data)
        file.flush()
        os.fsync(file.fileno())


def remove_empty(directories: Iterable[Path]) -> None:
    for directory in directories:
        with suppress(OSError):
            directory.rmdir()


def write(root: Path, tree: Tree) -> None:
    """All that takes room is written first. The files then appear in the order given."""
    staged: dict[Path, Path] = {}
    made: list[Path] = []
    try:
        for name, content in tree.items():
            path = root / name
            for parent in reversed(path.parents):
                if not parent.exists():
                    parent.mkdir()
                    made.append(parent)
                    parent.chmod(0o755)
            staged[path] = path.with_name(f".{path.name}.{os.getpid()}")
            try:
                _write(staged[path], content)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(path)) from None
        for path, partial in staged.items():
            partial.replace(path)
    finally:
        for partial in staged.values():
            partial.unlink(missing_ok=True)
        remove_empty(reversed(made))
