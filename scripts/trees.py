# SPDX-License-Identifier: GPL-2.0
"""Kernels of the series that Debian does not serve, built from trees that the user names."""

import os
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error

from . import kernel
from .linux import ROOT, Linux, series_of

_FRAGMENTS = ("default.config", "lockdep.config", "tree.config")


def find(series: str) -> Path | None:
    """The directory of that series among those in TREES."""
    trees = [
        Path(name).expanduser().resolve() for name in os.environ.get("TREES", "").split(":") if name
    ]
    if strays := [tree for tree in trees if not series_of(tree)]:
        raise Error(f"{strays[0]} is not a Linux source tree. Correct TREES.")
    return next((tree for tree in trees if series_of(tree) == series), None)


def build(tree: Path) -> Path:
    """Its Kbuild output, unpatched and with lockdep. Options that the series lacks are left out."""
    linux = Linux(tree, host.cache("linux", host.digest(str(tree))))
    fragments = "".join((ROOT / "kernel/configs" / name).read_text() for name in _FRAGMENTS)
    output = linux.cache / "tree"
    with host.locked(output):
        key, stamp = host.digest(linux.fingerprint(), fragments), output / "inputs"
        if not stamp.exists() or stamp.read_text() != key:
            output.mkdir(exist_ok=True)
            stamp.unlink(missing_ok=True)
            make = kernel.make_command(tree, output)
            kernel.configure_from_nothing(make, output, fragments)
            kernel.compile_all(make, output)
            stamp.write_text(key)
    return output
