# SPDX-License-Identifier: GPL-2.0
"""Find the unpatched Linux source that the series applies to."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error

ROOT = Path(__file__).resolve().parent.parent
DEBIAN_SOURCE = Path("/usr/src/linux-source-6.12.tar.xz")

# What a build inside the user's own tree leaves there. Kbuild refuses O= beside it.
_NOT_SOURCE = (
    "/.git",
    "/.config",
    "/include/config",
    "/include/generated",
    "/arch/*/include/generated",
    "*.o",
    "*.a",
    ".*.cmd",
    "/vmlinux*",
)


@dataclass(frozen=True)
class Linux:
    pristine: Path  # never written to
    cache: Path  # holds everything that is built from it

    def fingerprint(self) -> str:
        """Changes when the source does. An unpacked tarball never does."""
        if self.pristine.parent == self.cache:
            return self.cache.name
        listing = host.run(
            "find",
            self.pristine,
            "-name",
            ".git",
            "-prune",
            "-o",
            "-type",
            "f",
            "-printf",
            r"%P %s %T@\n",
        )
        return host.digest(*sorted(listing.splitlines()))

    def copy_to(self, target: Path, *options: str) -> None:
        excludes = (f"--exclude={pattern}" for pattern in _NOT_SOURCE)
        host.run("rsync", "-a", *excludes, *options, f"{self.pristine}/", target)


def locate() -> Linux:
    """The source that LINUX names, unpacked if it is a tarball."""
    path = Path(os.environ.get("LINUX") or DEBIAN_SOURCE).expanduser().resolve()
    if path.is_dir():
        _check_version(path, path)
        return Linux(path, host.cache("linux", host.digest(str(path))))
    if not path.exists():
        raise Error(f"{path} does not exist. Set LINUX to a Linux 6.12.y tree or tarball.")

    def unpack(target: Path) -> None:
        with host.step(f"Unpacking {path}"):
            host.run(
                "tar",
                "-xf",
                path,
                "-C",
                target,
                "--strip-components=1",
                "--no-same-owner",
                failure=f"Cannot unpack {path}. Set LINUX to a whole tarball.",
            )
        _check_version(target, path)

    stat = path.stat()
    cache = host.cache("linux", host.digest(str(path), str(stat.st_size), str(stat.st_mtime_ns)))
    return Linux(host.cached(cache / "pristine", unpack), cache)


def series_of(tree: Path) -> str:
    """Such as '6.12'. Empty if that is no Linux source tree."""
    makefile = tree / "Makefile"
    text = makefile.read_text(errors="replace") if makefile.is_file() else ""
    return ".".join(re.findall(r"^(?:VERSION|PATCHLEVEL) = (\d+)", text, re.MULTILINE))


def _check_version(tree: Path, origin: Path) -> None:
    if (version := series_of(tree)) != "6.12":
        found = f"Linux {version}" if version else "not a Linux source tree"
        raise Error(f"{origin} is {found}. Set LINUX to a Linux 6.12.y tree or tarball.")


def link(name: str, target: Path) -> Path:
    """Make build/NAME lead to a directory of the cache."""
    path = ROOT / "build" / name
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)
    return path
