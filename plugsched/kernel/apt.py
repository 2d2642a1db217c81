# SPDX-License-Identifier: GPL-2.0
"""Ask apt for packages: through the host's own lists, or through lists in the cache.

Either way apt checks the archive's signature, and each package against its checksum.
"""

import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from plugsched.base import host
from plugsched.base.errors import Error

_HELPER = "/usr/lib/apt/apt-helper"
# The host's proxies, credentials and keys still count. Its sources, pins and hooks do not.
_SETTINGS = """
Dir::State::lists "{0}/lists"; Dir::State::status "{0}/status"; Dir::Cache "{0}";
Dir::State::extended_states "{0}/extended_states"; Dir::Log "{0}";
Dir::Cache::pkgcache "pkgcache.bin"; Dir::Cache::srcpkgcache "";
Dir::Etc::sourcelist "{0}/sources.list"; Dir::Etc::sourceparts "{0}/none";
Dir::Etc::preferences "{0}/status"; Dir::Etc::preferencesparts "{0}/none";
#clear APT::Default-Release;
#clear APT::Architectures;
#clear APT::Update;
#clear Acquire::IndexTargets::deb::DEP-11;
#clear Acquire::IndexTargets::deb::CNF;
APT::Architecture "amd64"; APT::Update::Error-Mode "any"; Acquire::Languages "none";
Acquire::AllowInsecureRepositories "false"; APT::Get::AllowUnauthenticated "false";
"""


def first_complaint(text: str) -> str:
    lines = (line for line in text.splitlines() if line.strip() and not line.startswith("W: "))
    return next(lines, "no reason given").strip()


def _fields(record: str) -> dict[str, str]:
    return dict(re.findall(r"^([\w-]+): (.*)", record.partition("\n\n")[0], re.MULTILINE))


def _ask(*command: str) -> dict[str, str]:
    """A host without Debian's tools knows no package."""
    return _fields(host.attempt(*command).stdout) if shutil.which(command[0]) else {}


def installed(package: str) -> str | None:
    """Its version on this host."""
    fields = _ask("dpkg-query", "--status", package)
    return fields["Version"] if fields.get("Status", "").endswith(" ok installed") else None


@dataclass(frozen=True)
class Archive:
    options: tuple[str, ...] = ()
    complaint: str = ""  # why its lists may be old, or missing

    def _record(self, package: str, version: str = "") -> dict[str, str]:
        wanted = (f"{package}={version}",) if version else ("--no-all-versions", package)
        fields = _ask("apt-cache", *self.options, "show", *wanted)
        # apt takes a name that it does not know for a pattern.
        return fields if fields.get("Package") == package else {}

    def version(self, package: str) -> str | None:
        return self._record(package).get("Version")

    def has(self, package: str, version: str) -> bool:
        """What is only installed has a record too, but no file."""
        return "Filename" in self._record(package, version)

    def names(self, prefix: str) -> list[str]:
        return host.run("apt-cache", *self.options, "pkgnames", prefix).split()

    def closure(self, requirements: str) -> dict[str, str]:
        """The packages, with their versions, that a Depends field needs and that are missing."""
        command = ("apt-get", *self.options, "--simulate", "--no-install-recommends", "satisfy")
        done = host.attempt(*command, requirements)
        if done.returncode:
            raise Error(self.complaint or first_complaint(done.stderr))
        return dict(re.findall(r"^Inst (\S+) \((\S+)", done.stdout, re.MULTILINE))

    @contextmanager
    def download(self, title: str, versions: Mapping[str, str]) -> Iterator[list[Path]]:
        """The packages' files, for a while. A transfer that broke off goes on where it stopped."""
        wanted = [f"{package}={version}" for package, version in versions.items()]
        place = host.cache("downloads") / host.digest(*wanted)
        # 'apt-get download' would start again from the first byte. apt's helper does not.
        asking = ("apt-get", *self.options, "-o", "Acquire::ForceHash=SHA256", "--print-uris")
        with host.scratch() as empty:
            listing = host.run(*asking, "download", *wanted, cwd=empty)
        files = re.findall(r"^'(\S+)' ([^\s/]+) (\d+) (SHA256:\w+)$", listing, re.MULTILINE)
        if len(files) != len(wanted):
            raise Error("apt's lists have no SHA-256 checksum for it")
        size = sum(int(size) for _, _, size, _ in files)
        command: list[str | Path] = [_HELPER, *self.options, "download-file"]
        for uri, name, _, checksum in files:
            command += re.sub("^file:", "copy:", uri), place / name, checksum
        # A password must not show in the list of processes.
        if any(urlsplit(uri).username for uri, *_ in files):
            command = ["apt-get", *self.options, "download", *wanted]

        def progress() -> str:
            done = sum(path.stat().st_size for path in place.glob("*.deb"))
            return f"{done >> 20} of {size >> 20} MiB"

        with host.locked(place):
            place.mkdir(exist_ok=True)
            with host.step(f"Fetching {title}", progress):
                fetched = host.attempt(*command, cwd=place)
            for wrong in place.glob("*.FAILED"):
                wrong.unlink()
            if fetched.returncode:
                raise Error(first_complaint(fetched.stderr))
            try:
                yield sorted(place.iterdir())
            finally:
                shutil.rmtree(place)


HOST = Archive()


def source_line(uri: str, suite: str, *options: str) -> str:
    if not re.fullmatch(r"(https?|file):[\w/.:%@+~-]+", uri, re.ASCII):
        raise Error(f"{uri!r} is no address of an archive. Give one like https://example.org.")
    return f"deb [{' '.join(('arch=amd64', *options))}] {uri} {suite} main\n"


@cache
def _updated(state: Path, sources: str) -> Archive:
    with host.locked(state):
        for directory in ("lists/partial", "archives/partial", "none"):
            (state / directory).mkdir(parents=True, exist_ok=True)
        (state / "status").touch()
        host.write_atomically(state / "sources.list", sources.encode())
        host.write_atomically(state / "apt.conf", _SETTINGS.format(state).encode())
        options = ("-c", str(state / "apt.conf"))
        done = host.attempt("apt-get", *options, "update")
    return Archive(options, first_complaint(done.stderr) if done.returncode else "")


def private(*lines: str) -> Archive:
    """These sources alone, with nothing installed. It needs no root, and changes no host file."""
    return _updated(host.cache("apt") / host.digest(*lines), "".join(lines))


def unpack(deb: Path, target: Path, *members: str) -> str:
    """Returns the package's Depends field."""
    with subprocess.Popen(("dpkg-deb", "--fsys-tarfile", deb), stdout=subprocess.PIPE) as dpkg:
        # With members given, stop at the last: the debug package has gigabytes more.
        only = ("--occurrence", *members) if members else ()
        options = ("--no-same-owner", "--keep-directory-symlink", *only)
        tar: tuple[str | Path, ...] = ("tar", "-x", "-C", target, *options)
        env = host.environment(inherit=False)
        done = subprocess.run(tar, stdin=dpkg.stdout, capture_output=True, text=True, env=env)
        dpkg.kill()
    if done.returncode:
        raise Error(f"Cannot unpack {deb.name} ({first_complaint(done.stderr)}). Try again.")
    return host.run("dpkg-deb", "--field", deb, "Depends").strip()
