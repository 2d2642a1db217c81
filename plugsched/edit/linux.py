# SPDX-License-Identifier: GPL-2.0
"""The whole source of the kernel, from which an edit takes the files that it needs."""

import json
import posixpath
import re
import shutil
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error

TOP_DIRECTORIES = (
    *("arch", "block", "certs", "crypto", "drivers", "fs", "include", "init", "io_uring", "ipc"),
    *("kernel", "lib", "mm", "net", "rust", "samples", "scripts", "security", "sound", "tools"),
    "virt",
)
SEARCHED_DIRECTORIES = tuple(d for d in TOP_DIRECTORIES if d not in ("samples", "scripts", "tools"))
# In a bundle's source: the files that it lacks, each with the headers' words that it is the first
# of them to use.
LEFT_OUT = "left-out.json"
_PLAIN = re.compile(r"[\w+-][\w.+-]*(/[\w+-][\w.+-]*)*", re.ASCII)
_QUOTED_INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)


class Linux:
    def __init__(self, locate: Callable[[], Path]) -> None:
        """`locate` gives a tree or a tarball. Most edits never need it."""
        self._locate = locate

    @cached_property
    def tree(self) -> Path:
        source = self._locate()

        def unpack(target: Path) -> None:
            options = ("--strip-components=1", "--no-same-owner")
            failure = f"{source} is not a tarball of Linux."
            with host.step(f"Unpacking {source}"):
                host.run(
                    "tar", "-xf", source, "-C", target, *options, failure=failure, inherit=False
                )

        if not source.exists():
            raise Error(
                f"The edit needs more of the kernel's source, but {source} is gone. "
                "Restore it, or run 'plugsched init' on a new directory."
            )
        if source.is_dir():
            return source
        stat = source.stat()
        key = host.digest(str(source), str(stat.st_size), str(stat.st_mtime_ns))
        return host.cached(host.cache("whole-source") / key, unpack)

    @cached_property
    def left_out(self) -> dict[str, list[str]]:
        index = self.tree / LEFT_OUT
        return dict(json.loads(index.read_bytes())) if index.exists() else {}

    def has(self, name: str) -> bool:
        is_plain = bool(_PLAIN.fullmatch(name))
        return is_plain and ((self.tree / name).is_file() or name in self.left_out)

    def find(self, written: str) -> str | None:
        """The name from the top of Linux that a path means. The file itself may be new."""
        parts = posixpath.normpath(written).split("/")
        tails = ("/".join(parts[n:]) for n, part in enumerate(parts) if part in TOP_DIRECTORIES)
        names = [name for name in tails if "/" in name and _PLAIN.fullmatch(name)]
        beside = (name for name in names if (self.tree / name).parent.is_dir())
        found = [*filter(self.has, names), *beside, *names[-1:]]
        return found[0] if found else None

    def supply(self, name: str, root: Path) -> None:
        """Copy a file to its place under `root`, unless that has it or Linux has not."""
        if not (root / name).exists() and self.has(name):
            if name in self.left_out:
                raise Error(
                    f"The bundle does not hold {name}, since an edit to it cannot go live. "
                    f"Leave it out with --without {name}."
                )
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.tree / name, root / name)

    def supply_neighbours(self, names: Iterable[str], root: Path) -> None:
        """Also the files that those under `root` include by a relative path, and so on."""
        queue = list(names)
        for name in queue:
            text = (root / name).read_text(errors="replace") if (root / name).is_file() else ""
            for included in _QUOTED_INCLUDE.findall(text):
                found = posixpath.normpath(posixpath.join(posixpath.dirname(name), included))
                if found not in queue and _PLAIN.fullmatch(found):
                    self.supply(found, root)
                    queue.append(found)

    def mentions(self, words: Iterable[str]) -> dict[str, set[str]]:
        """For each identifier, the C files and headers of the kernel that have it."""
        found: dict[str, set[str]] = {word: set() for word in words}
        if not found:
            return found
        options = ("-rowF", "--include=*.[chS]", "--file=-")
        directories = (name for name in SEARCHED_DIRECTORIES if (self.tree / name).is_dir())
        done = host.attempt("grep", *options, *directories, cwd=self.tree, stdin="\n".join(found))
        if done.returncode > 1:
            raise Error(f"Cannot search {self.tree}:\n{host.tail(done.stderr)}")
        for file, _, word in (line.rpartition(":") for line in done.stdout.splitlines()):
            found[word].add(file)
        for file, words in self.left_out.items():
            for word in found.keys() & words:
                found[word].add(file)
        return found
