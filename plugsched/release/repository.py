# SPDX-License-Identifier: GPL-2.0
"""Index a directory of .deb files as a flat apt repository."""

import gzip
import os
import shutil
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error


def _clearsign(key: str, text: str) -> str:
    failure = f"gpg cannot sign with {key!r}. Give --gpg-key a key from 'gpg --list-secret-keys'."
    command = ("gpg", "--batch", "--digest-algo=SHA256", f"--local-user={key}", "--clearsign")
    return host.run(*command, stdin=text, failure=failure)


def require_tools(key: str | None) -> None:
    if not shutil.which("apt-ftparchive"):
        raise Error("The repository's index needs apt-ftparchive. Install apt-utils.")
    if key:
        _clearsign(key, "A try, before the builds.\n")


def index(directory: Path, key: str | None) -> None:
    packages = os.fsencode(host.run("apt-ftparchive", "packages", ".", cwd=directory))
    (directory / "Packages").write_bytes(packages)
    (directory / "Packages.gz").write_bytes(gzip.compress(packages, mtime=0))
    release = host.run("apt-ftparchive", "release", ".", cwd=directory)
    (directory / "Release").write_text(release)
    if key:
        (directory / "InRelease").write_text(_clearsign(key, release))
