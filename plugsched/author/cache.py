# SPDX-License-Identifier: GPL-2.0
"""List and prune what plugsched keeps in the cache."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from plugsched.author.bundle.transfer import manifest_of
from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.kernel.debian import COMPILER_LINK, SOURCE_USER

FORMAT = 1
# plugsched can make these again from the kernels' files, or does without them.
_DERIVED = (
    *("apt", "downloads", "plugin", "runtime", "scheduler-source", "tmp", "unedited"),
    *("whole-source", "workspaces"),
)
# The cache may be a directory that holds other things too.
_OURS = re.compile(r"[0-9a-f]{12}(\.lock)?|schedkit-\w{8}")
_PARTS = {
    r"linux-headers-(.+?)(-foreign)?": "headers",
    r"linux-image-(.+)-dbg": "vmlinux",
    r"linux-image-(.+)-whole": "modules",
    r"linux-image-(.+)": "image",
    f"{SOURCE_USER}(.+)": "source",
}


@dataclass(frozen=True)
class Kernel:
    release: str  # or the name of a source package that no cached kernel goes with
    version: str  # of its packages, or the checksum of its bundle
    entries: dict[Path, str]  # each with its part; kernels may share a source and a compiler

    @property
    def parts(self) -> list[str]:
        return sorted(set(self.entries.values()))


def size(paths: Iterable[Path]) -> int:
    found = [str(path) for path in paths if path.exists()]
    total = host.attempt("du", "-scB1", *found).stdout.splitlines()[-1] if found else "0"
    return int(total.split()[0])


def derived() -> list[Path]:
    paths = (path for name in _DERIVED for path in (host.cache() / name).glob("*"))
    return [path for path in paths if _OURS.fullmatch(path.name)]


def _release_of(bundle: Path) -> str:
    try:
        return manifest_of(bundle).release
    except (OSError, ValueError):
        return "damaged"


def kernels() -> list[Kernel]:
    found: dict[tuple[str, str], dict[Path, str]] = defaultdict(dict)
    sources = {}
    for path in filter(Path.is_dir, sorted(host.cache("debian").iterdir())):
        package, _, version = path.name.partition("_")
        if package.startswith("linux-source-"):
            sources[package, version] = path
        for pattern, part in _PARTS.items():
            if match := re.fullmatch(pattern, package):
                entries = found[match.group(1), version]
                entries[path] = part
                if (path / COMPILER_LINK).is_symlink():
                    entries[(path / COMPILER_LINK).readlink()] = "compiler"
                break
    for (package, version), path in sources.items():
        users = [entries for (_, used), entries in found.items() if used == version]
        for entries in users or [found[package, version]]:
            entries[path] = "source"
    for path in host.cache("bundles").iterdir():
        if path.is_dir() and _OURS.fullmatch(path.name):
            found[_release_of(path), path.name][path] = "bundle"
    return [Kernel(*name, entries) for name, entries in sorted(found.items())]


def _remove(path: Path) -> None:
    if path.is_dir():
        # An entry that exists counts as whole, so it has to vanish in one step.
        with host.scratch() as trash:
            path.rename(trash / "pruned")
    else:
        path.unlink(missing_ok=True)


def prune(releases: Sequence[str]) -> int:
    """Remove all that can be made again, and these kernels. Returns the bytes freed."""
    with host.cache_to_ourselves():
        listed = kernels()
        if unknown := sorted(set(releases) - {kernel.release for kernel in listed}):
            raise Error(f"The cache has no kernel {unknown[0]}. 'plugsched cache' lists them.")
        needed = {path for k in listed if k.release not in releases for path in k.entries}
        parts = {path: part for k in listed for path, part in k.entries.items()}
        named = (path for path in parts.keys() - needed if path.is_relative_to(host.cache()))
        # Headers go before their compiler, so that an interruption leaves none that lack it.
        doomed = [*sorted(named, key=lambda path: parts[path] == "compiler"), *derived()]
        freed = size(doomed)
        for path in doomed:
            _remove(path)
    return freed
