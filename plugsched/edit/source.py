# SPDX-License-Identifier: GPL-2.0
"""Take the scope's source out of a Linux tree or tarball."""

import re
import shutil
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.edit.linux import TOP_DIRECTORIES
from plugsched.edit.patching import is_harmless
from plugsched.kernel.scope import Scope

_SOURCE = re.compile(r"[\w./+-]*(\.[chS]|/Makefile|/Kbuild|/Kconfig(\.(?!orig|rej)\w+)?)")
_BUILD_PRODUCTS = shutil.ignore_patterns("*.o", "*.a", "*.json", ".*", "*.order", "*.orig", "*~")


def copy(scope: Scope, tree: Path, headers: Path, target: Path) -> None:
    """Its directory comes from `tree`, and its private headers from the tree `headers`."""
    directory = scope.directory
    if dangling := [path for path in (tree / directory).rglob("[!.]*") if not path.exists()]:
        raise Error(f"{dangling[0]} is a link to a file that does not exist. Mend or remove it.")
    shutil.copytree(
        tree / directory, target / directory, ignore=_BUILD_PRODUCTS, copy_function=shutil.copyfile
    )
    for name in scope.private_headers:
        (target / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(headers / name, target / name)


def elsewhere(scope: Scope, root: Path) -> list[str]:
    """The source files that a workspace has in other directories of Linux."""
    paths = (path for top in TOP_DIRECTORIES for path in (root / top).rglob("[!.]*"))
    names = (str(path.relative_to(root)) for path in paths if path.is_file())
    outside = (name for name in names if not scope.is_home(name) and not is_harmless(name))
    return sorted(filter(_SOURCE.fullmatch, outside))


def tree_of(scope: Scope, source: Path) -> Path:
    """A tree with the scheduler's source. Of a tarball, only that is unpacked."""

    def unpack(target: Path) -> None:
        members = (f"*/{name}" for name in (scope.directory, *scope.private_headers))
        with host.step(f"Unpacking {scope} from {source}"):
            host.run(
                "tar",
                "-xf",
                source,
                "-C",
                target,
                "--strip-components=1",
                "--no-same-owner",
                "--wildcards",
                "--no-wildcards-match-slash",
                *members,
                failure=f"{source} is not a tarball of Linux. Check --source.",
                inherit=False,
            )

    tree = source
    if source.is_file():
        stat = source.stat()
        key = host.digest(str(source), str(stat.st_size), str(stat.st_mtime_ns), repr(scope))
        tree = host.cached(host.cache("scheduler-source") / key, unpack)
    for name in (f"{scope}/core.c", *scope.private_headers):
        if not (tree / name).is_file():
            raise Error(f"{source} has no {name}. Give --source the kernel's source or tarball.")
    return tree
