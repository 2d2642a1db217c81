# SPDX-License-Identifier: GPL-2.0
"""The kernels that modules were built for on this host."""

from pathlib import Path

from plugsched.base import host


def remember(build_id: str, kbuild: Path) -> None:
    """A module holds no path, or builds would differ. Its kernel's build ID leads to one."""
    host.write_atomically(host.cache("kernels") / build_id, bytes(kbuild))


def kbuild_of(build_id: str) -> Path | None:
    record = host.cache("kernels") / build_id
    return Path(record.read_text()) if record.is_file() else None
