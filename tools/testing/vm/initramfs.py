# SPDX-License-Identifier: GPL-2.0
"""The guest's root file system: busybox, hackbench, the test programs and a few files."""

import re
import shutil
import stat
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error

from . import programs

HERE = Path(__file__).resolve().parent


def _installed(name: str) -> Path:
    path = shutil.which(name)
    if not path:
        raise Error(f"{name} is not installed. Run 'make deps'.")
    return Path(path)


@cache
def _base_files() -> dict[str, Path]:
    binaries = [*map(_installed, ("busybox", "chrt", "hackbench")), *programs.compiled()]
    files = {"init": HERE / "init.sh", "serve": HERE / "serve.sh"}
    files |= {f"bin/{path.name}": path for path in binaries}
    for program in binaries:
        for library in re.findall(r"(/\S+) \(0x", host.attempt("ldd", program).stdout):
            files[library.lstrip("/")] = Path(library)
    return files


def _entry(name: str, mode: int, data: bytes = b"") -> bytes:
    """See Documentation/driver-api/early-userspace/buffer-format.rst in Linux."""
    path = name.encode() + b"\0"
    fields = (0, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(path), 0)
    head = b"070701" + b"".join(b"%08x" % field for field in fields) + path
    return head + bytes(-len(head) % 4) + data + bytes(-len(data) % 4)


def _entries(files: dict[str, Path]) -> Iterator[bytes]:
    for directory in sorted({parent for name in files for parent in Path(name).parents[:-1]}):
        yield _entry(str(directory), stat.S_IFDIR | 0o755)
    for name, source in files.items():
        yield _entry(name, stat.S_IFREG | 0o755, source.read_bytes())
    yield _entry("TRAILER!!!", 0)


def contents(extra: Iterable[Path]) -> dict[str, Path]:
    """Each of the `extra` files appears in the guest's / under its own name."""
    return _base_files() | {path.name: path for path in extra}


def write(target: Path, extra: Iterable[Path]) -> None:
    target.write_bytes(b"".join(_entries(contents(extra))))
