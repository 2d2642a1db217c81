# SPDX-License-Identifier: GPL-2.0
"""List and prune what plugsched keeps in the cache."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from plugsched.author.bundle.transfer import manifest_of
from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.kernel.debian import COMPILER_LINK

FORMAT = 1
# plugsched can make these again from the kernels' files, or does without them.
_DERIVED = (
    *("apt", "downloads", "plugin", "runtime", "scheduler-source", "tmp", "unedited"),
    "whole-source",
)
_PARTS = {
    r"linux-headers-(.+)": "headers",
    r"linux-image-(.+)-dbg": "vmlinux",
    r"linux-image-(.+)-whole": "modules",
    r"linux-image-(.+)": "image",
}


@dataclass(frozen=True)
class Kernel:
    release: str  # or the name of a source package that no cached kernel goes with
    version: str  # of its packages, or the checksum of its bundle
    parts: dict[str, Path]  # two kernels may share their source and their compiler


def size(paths: Iterable[Path]) -> int:
    found = [str(path) for path in paths if path.exists()]
    total = host.attempt("du", "-scB1", *found).stdout.splitlines()[-1] if found else "0"
    return int(total.split()[0])


def derived() -> list[Path]:
    return [host.cache() / name for name in _DERIVED]


def kernels() -> list[Kernel]:
    found: dict[tuple[str, str], dict[str, Path]] = defaultdict(dict)
    sources = {}
    for path in filter(Path.is_dir, sorted(host.cache("debian").iterdir())):
        package, _, version = path.name.partition("_")
        if package.startswith("linux-source-"):
            sources[package, version] = path
        for pattern, part in _PARTS.items():
            if match := re.fullmatch(pattern, package):
                found[match.group(1), version][part] = path
                if (path / COMPILER_LINK).is_symlink():
                    found[match.group(1), version]["compiler"] = (path / COMPILER_LINK).readlink()
                break
    for (package, version), path in sources.items():
        users = [parts for (_, used), parts in found.items() if used == version]
        for parts in users or [found[package, version]]:
            parts["source"] = path
    for path in filter(Path.is_dir, sorted(host.cache("bundles").iterdir())):
        found[manifest_of(path).release, path.name]["bundle"] = path
    return [Kernel(release, version, parts) for (release, version), parts in sorted(found.items())]


def prune(releases: Sequence[str]) -> int:
    """Remove all that can be made again, and these kernels. Returns the bytes freed."""
    with host.cache_to_ourselves():
        listed = kernels()
        if unknown := sorted(set(releases) - {kernel.release for kernel in listed}):
            raise Error(f"The cache has no kernel {unknown[0]}. 'plugsched cache' lists them.")
        needed = {path for k in listed if k.release not in releases for path in k.parts.values()}
        named = [path for k in listed for path in k.parts.values() if path not in needed]
        # Headers go before their compiler, so that an interruption leaves none that lack it.
        named.sort(key=lambda path: path.parent.name == "compilers")
        doomed = [path for path in (*named, *derived()) if path.is_relative_to(host.cache())]
        freed, trash = size(doomed), host.cache("tmp")
        for number, path in enumerate(dict.fromkeys(doomed)):
            # An entry that exists counts as whole, so it has to vanish in one step.
            if path.exists() and path != trash:
                shutil.rmtree(trash / f"pruned-{number}", ignore_errors=True)
                path.rename(trash / f"pruned-{number}")
        shutil.rmtree(trash)
    return freed
