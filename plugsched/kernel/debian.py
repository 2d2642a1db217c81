# SPDX-License-Identifier: GPL-2.0
"""Find a distribution kernel's headers, source and vmlinux, fetching Debian's without root."""

import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.kernel import apt, profile, sysroot
from plugsched.kernel.origin import UPDATE, Origin, archive_of, entry

COMPILER_LINK = "compiler"  # in the entry of a foreign kernel's headers
SOURCE_USER = "source-user-"  # and a release, as the name of an empty entry


def _member(release: str, package: str, path: str) -> Path:
    """One file of a package."""
    origin = Origin(release)
    version = origin.version()

    def fill(new: Path) -> None:
        origin.unpack(package, version, new, f"./{path}")

    return host.cached(entry(package, version), fill) / path


def _use_own_compiler(origin: Origin, new: Path, home: Path, depends: dict[str, str]) -> None:
    """Lead the headers in `new` to their release's compiler. `depends` is by package."""
    package = f"linux-headers-{origin.release}"
    gcc = re.search(r"\bgcc-(\d+)", depends[package])
    libraries = ", ".join(text for name, text in depends.items() if "-kbuild-" in name)
    if not gcc or not origin.codename:
        raise Error(f"{package} names no GCC. Run this on the Debian release that it is for.")
    archive = partial(archive_of, origin.codename)
    root = sysroot.make(origin.codename, gcc.group(1), libraries, archive)
    sysroot.adopt(new / "usr/lib", home / "usr/lib", root)
    (new / COMPILER_LINK).symlink_to(root)
    with (new / "usr/src" / package / ".kernelvariables").open("a") as variables:
        variables.write(f"override CROSS_COMPILE = {sysroot.prefix(root)}\n")


def _unpacked_headers(origin: Origin, with_compiler: bool) -> Path:
    package, version = f"linux-headers-{origin.release}", origin.version()
    home = entry(f"{package}-foreign" if with_compiler else package, version)

    def fill(new: Path) -> None:
        depends = {package: origin.unpack(package, version, new)}
        for name in re.findall(r"\blinux-(?:base|headers|kbuild)-[^\s,]+", depends[package]):
            depends[name] = origin.unpack(name, version, new)
        makefile = new / "usr/src" / package / "Makefile"
        makefile.write_text(makefile.read_text().replace("/usr/src/", f"{home}/usr/src/"))
        if with_compiler:
            _use_own_compiler(origin, new, home, depends)

    return host.cached(home, fill) / "usr/src" / package


def _host_has_compiler(kbuild: Path) -> bool:
    """In the very version that the configuration records."""
    config = (kbuild / ".config").read_text()
    used = re.search(r'^CONFIG_CC_VERSION_TEXT="([\w.-]+) .*\) ([\d.]+)', config, re.MULTILINE)
    if not used or not shutil.which(used.group(1)):
        return False
    return host.attempt(used.group(1), "-dumpfullversion").stdout.strip() == used.group(2)


def _lacks_libraries(kbuild: Path) -> bool:
    """Unpacked without apt, objtool may not find libelf. The loader then exits with 127."""
    objtool = kbuild / "tools/objtool/objtool"
    return objtool.exists() and host.attempt(objtool, env={"SRCARCH": "x86"}).returncode == 127


def headers(release: str) -> Path:
    origin, installed = Origin(release), Path(f"/lib/modules/{release}/build")
    plain = installed.resolve() if installed.exists() else _unpacked_headers(origin, False)
    if (origin.is_foreign and not _host_has_compiler(plain)) or _lacks_libraries(plain):
        return _unpacked_headers(origin, True)
    return plain


def vmlinux(release: str) -> Path:
    path = profile.of(release).debian["vmlinux"].format(release)
    if Path("/", path).exists():
        return Path("/", path)
    return _member(release, f"linux-image-{release}-dbg", path)


def source(release: str) -> Path:
    package = profile.of(release).source_package
    path = f"usr/src/{package}.tar.xz"
    version = Origin(release).version()
    if Path("/", path).exists() and apt.installed(package) == version:
        return Path("/", path)
    found = _member(release, package, path)
    # Kernels of one version share it, and this may be all that the cache has of this one.
    entry(f"{SOURCE_USER}{release}", version).mkdir(exist_ok=True)
    return found


def signed_image(release: str) -> Path:
    places = profile.of(release).debian
    return _member(release, places["packages"][0].format(release), places["image"].format(release))


def offers(release: str) -> bool:
    with suppress(Error):
        return bool(Origin(release).version())
    return False


def whole_image(release: str, complete: Callable[[Path], None]) -> Path:
    """The kernel with its modules, unpacked and then passed to `complete`, once."""
    origin, package = Origin(release), f"linux-image-{release}"
    version = origin.version()

    def fill(new: Path) -> None:
        for part in profile.of(release).debian["packages"]:
            origin.unpack(part.format(release), version, new)
        complete(new)

    return host.cached(entry(f"{package}-whole", version), fill)


def releases(flavour: str, codename: str | None = None, series: str = "6.12") -> list[str]:
    """The kernels for which apt offers everything, such as 'cloud-amd64', oldest first.

    They are the host's own, or those of the Debian release `codename`.
    """
    archive = archive_of(codename) if codename else apt.HOST
    names = set(archive.names(f"linux-image-{series}."))
    pattern = rf"linux-image-({re.escape(series)}\.(?:0-)?(\d+)[^-]*-{re.escape(flavour)})"
    matches = (re.fullmatch(pattern, name) for name in names if f"{name}-dbg" in names)
    found = [(int(match.group(2)), match.group(1)) for match in matches if match]
    if not found:
        raise Error(
            f"apt offers no Debian {series} {flavour} kernel. {UPDATE}, on Debian 12 or 13."
        )
    return [release for _, release in sorted(found)]


def newest_release(flavour: str) -> str:
    return releases(flavour)[-1]
