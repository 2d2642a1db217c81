# SPDX-License-Identifier: GPL-2.0
"""Where the packages of one of Debian's kernels come from, and in which version."""

import os
import platform
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.kernel import apt, snapshot

# By the mark in a kernel's release, the Debian release that it was built on.
_CODENAMES = {
    r".*\+(deb12|bpo)(\D.*)?": "bookworm",
    r"6\.1\.0-\d+-((cloud|rt)-)?amd64": "bookworm",
    r".*\+deb13(\D.*)?": "trixie",
}
_NAME_THEM = "name the files with --kernel-build, --source and --vmlinux"
UPDATE = "Run 'apt-get update' as root and try again"


def archive_of(codename: str) -> apt.Archive:
    """What Debian offers for that release today, whatever the host's sources are."""
    mirror = (os.environ.get("SCHEDKIT_MIRROR") or "http://deb.debian.org").rstrip("/")
    suites = (codename, f"{codename}-updates", f"{codename}-backports")
    return apt.private(
        *(apt.source_line(f"{mirror}/debian", suite) for suite in suites),
        apt.source_line(f"{mirror}/debian-security", f"{codename}-security"),
    )


def entry(package: str, version: str) -> Path:
    """Where the cache keeps what was taken from a package."""
    return host.cache("debian") / f"{package}_{version.replace(':', '_')}"


def _cached_versions(package: str) -> list[str]:
    """The newest download comes last."""
    entries = (path for path in host.cache("debian").glob(f"{package}_*") if path.is_dir())
    return [p.name.partition("_")[2] for p in sorted(entries, key=lambda p: p.stat().st_mtime_ns)]


@dataclass(frozen=True)
class Origin:
    release: str

    @property
    def codename(self) -> str | None:
        return next((n for mark, n in _CODENAMES.items() if re.fullmatch(mark, self.release)), None)

    @property
    def is_foreign(self) -> bool:
        """Whether it is of a Debian release that this host does not run."""
        return self.codename not in (
            None,
            platform.freedesktop_os_release().get("VERSION_CODENAME"),
        )

    def version(self) -> str:
        """The network is asked only about a kernel that neither this host nor the cache knows."""
        headers, image = (f"linux-{kind}-{self.release}" for kind in ("headers", "image"))
        known = apt.installed(headers) or apt.installed(image) or apt.HOST.version(headers)
        if known := known or next(reversed(_cached_versions(headers)), None):
            return known
        past, causes = [], []
        if self.codename:
            current = archive_of(self.codename)
            if known := current.version(headers):
                return known
            causes.append(current.complaint)
            try:
                past = snapshot.versions(headers)
            except Error as error:
                causes.append(str(error))
        if len(past) == 1:
            return past[0]
        if past:
            raise Error(
                f"Debian has built {self.release} more than once ({', '.join(past)}). "
                f"Run this on a host that has that kernel installed, or {_NAME_THEM}."
            )
        cause = "".join(f" ({text})" for text in causes if text)
        raise Error(
            f"apt knows no package {headers}{cause}. Check the release against 'uname -r'. "
            f"{UPDATE}, or {_NAME_THEM}."
        )

    def _archives(self, package: str, version: str) -> Iterator[apt.Archive]:
        yield apt.HOST
        if self.codename:
            yield archive_of(self.codename)
            yield from snapshot.archives(package, version, self.codename)

    def unpack(self, package: str, version: str, target: Path, *members: str) -> str:
        """From the first archive that can deliver it. Returns its Depends field."""
        failures, doubts = [], []
        try:
            for archive in self._archives(package, version):
                doubts.append(archive.complaint)
                if archive.has(package, version):
                    try:
                        with archive.download(f"{package} {version}", {package: version}) as (deb,):
                            return apt.unpack(deb, target, *members)
                    except Error as error:
                        failures.append(str(error))
        except Error as error:
            failures.append(str(error))
        cause = "; ".join(dict.fromkeys(filter(None, failures or doubts))) or "no archive has it"
        raise Error(f"Cannot download {package} {version} ({cause}). {UPDATE}, or {_NAME_THEM}.")
