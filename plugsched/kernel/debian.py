# SPDX-License-Identifier: GPL-2.0
"""Find a distribution kernel's headers, source and vmlinux, fetching Debian's without root."""

import re
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.kernel import profile

_UPDATE = "Run 'apt-get update' as root and try again"


def _field(package: str, name: str) -> str:
    """A field of the package as it is installed, or else as apt would install it."""
    installed = host.attempt("dpkg-query", "--status", package).stdout
    record = installed if "Status: install ok installed" in installed else ""
    record = record or host.attempt("apt-cache", "show", "--no-all-versions", package).stdout
    match = re.search(rf"^{name}: (.*)", record, re.MULTILINE)
    if not match or not record.startswith(f"Package: {package}\n"):
        raise Error(
            f"apt knows no package {package}. Check the release against 'uname -r'. {_UPDATE}, "
            "or name the files with --kernel-build, --source and --vmlinux."
        )
    return match.group(1)


def _first_complaint(text: str) -> str:
    lines = (line for line in text.splitlines() if line.strip() and not line.startswith("W: "))
    return next(lines, "no reason given").strip()


def _unpack(package: str, version: str, target: Path, *members: str) -> None:
    with host.scratch() as work, host.step(f"Fetching {package} {version}"):
        # apt checks the size and the checksum, so a broken transfer ends here.
        fetched = host.attempt("apt-get", "download", f"{package}={version}", cwd=work)
        if fetched.returncode:
            cause = _first_complaint(fetched.stderr)
            raise Error(
                f"Cannot download {package} {version} ({cause}). {_UPDATE}. "
                "Debian drops old versions: name such files with --kernel-build, --source and "
                "--vmlinux."
            )
        (deb,) = work.iterdir()
        with subprocess.Popen(("dpkg-deb", "--fsys-tarfile", deb), stdout=subprocess.PIPE) as dpkg:
            # With members given, stop at the last: the debug package has gigabytes more.
            only = ("--occurrence", *members) if members else ()
            env = host.environment(inherit=False)
            tar: tuple[str | Path, ...] = ("tar", "-x", "--no-same-owner", "-C", target, *only)
            done = subprocess.run(tar, stdin=dpkg.stdout, capture_output=True, text=True, env=env)
            dpkg.kill()
        if done.returncode:
            raise Error(f"Cannot unpack {deb.name} ({_first_complaint(done.stderr)}). Try again.")


def _cache_entry(package: str, version: str) -> Path:
    return host.cache("debian") / f"{package}_{version.replace(':', '_')}"


def _member(package: str, version: str, path: str) -> Path:
    """One file of a package."""
    entry = _cache_entry(package, version)
    return host.cached(entry, lambda new: _unpack(package, version, new, f"./{path}")) / path


def _version(release: str) -> str:
    return _field(f"linux-headers-{release}", "Version")


def headers(release: str) -> Path:
    installed = Path(f"/lib/modules/{release}/build")
    if installed.exists():
        return installed.resolve()
    package, version = f"linux-headers-{release}", _version(release)
    entry = _cache_entry(package, version)

    def fill(new: Path) -> None:
        needed = re.findall(r"\blinux-(?:headers|kbuild)-[^\s,]+", _field(package, "Depends"))
        for name in (package, *needed):
            _unpack(name, version, new)
        makefile = new / "usr/src" / package / "Makefile"
        makefile.write_text(makefile.read_text().replace("/usr/src/", f"{entry}/usr/src/"))

    return host.cached(entry, fill) / "usr/src" / package


def vmlinux(release: str) -> Path:
    path = f"usr/lib/debug/boot/vmlinux-{release}"
    if Path("/", path).exists():
        return Path("/", path)
    return _member(f"linux-image-{release}-dbg", _version(release), path)


def source(release: str) -> Path:
    package = profile.of(release).source_package
    path, version = f"usr/src/{package}.tar.xz", _version(release)
    if Path("/", path).exists() and _field(package, "Version") == version:
        return Path("/", path)
    return _member(package, version, path)


def signed_image(release: str) -> Path:
    return _member(f"linux-image-{release}", _version(release), f"boot/vmlinuz-{release}")


def offers(release: str) -> bool:
    with suppress(Error):
        return bool(_version(release))
    return False


def whole_image(release: str, complete: Callable[[Path], None]) -> Path:
    """The kernel with its modules, unpacked and then passed to `complete`, once."""
    package, version = f"linux-image-{release}", _version(release)

    def fill(new: Path) -> None:
        _unpack(package, version, new)
        complete(new)

    return host.cached(_cache_entry(f"{package}-whole", version), fill)


def releases(flavour: str) -> list[str]:
    """The 6.12 kernels for which apt offers everything, such as 'cloud-amd64', oldest first."""
    names = set(host.run("apt-cache", "pkgnames", "linux-image-6.12.").split())
    pattern = rf"linux-image-(6\.12\.(\d+)[^-]*-{re.escape(flavour)})"
    matches = (re.fullmatch(pattern, name) for name in names if f"{name}-dbg" in names)
    found = [(int(match.group(2)), match.group(1)) for match in matches if match]
    if not found:
        raise Error(f"apt offers no Debian 6.12 {flavour} kernel. {_UPDATE}, on Debian 12 or 13.")
    return [release for _, release in sorted(found)]


def newest_release(flavour: str) -> str:
    return releases(flavour)[-1]
