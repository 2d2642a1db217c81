# SPDX-License-Identifier: GPL-2.0
"""From what the user says of a kernel to its files."""

import platform
import re
from pathlib import Path

from plugsched.base.errors import Error
from plugsched.kernel import debian
from plugsched.kernel.target import Target, make_variable, require_supported


def kernel(
    release: str | None,
    kbuild: Path | None = None,
    source: Path | None = None,
    vmlinux: Path | None = None,
    variables: tuple[str, ...] = (),
) -> tuple[Target, Path]:
    """With its source. With neither a release nor a tree, it is the running one."""
    variables = tuple(map(make_variable, variables))
    if not kbuild:
        release = platform.release() if release is None else release
        require_supported(release)
        if not re.fullmatch(r"[\w.+~-]+", release):
            raise Error(f"{release!r} is not a kernel release. Give it as 'uname -r' prints it.")
        kbuild = debian.headers(release)
        Target(kbuild, Path()).check()  # before the large downloads
        # After 'make modules_install', the release leads to a whole build tree.
        if not (kbuild / "vmlinux.o").exists():
            vmlinux, source = vmlinux or debian.vmlinux(release), source or debian.source(release)
    source = source or (kbuild / "source" if (kbuild / "source").exists() else kbuild)
    return Target(kbuild.resolve(), (vmlinux or kbuild / "vmlinux").resolve(), variables), source
