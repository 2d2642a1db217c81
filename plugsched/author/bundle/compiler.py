# SPDX-License-Identifier: GPL-2.0
"""Choose the files of a kernel's compiler, with all that builds the plugin for it."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.base.files import Link
from plugsched.kernel import apt, sysroot
from plugsched.kernel.profile import matches
from plugsched.kernel.target import Target

_PROGRAMS = "ar|as|ld|ld.bfd|nm|objcopy|objdump|readelf|strip|gcc-[0-9]+|g[+][+]-[0-9]+"
_USED = re.compile(
    rf"usr/(bin/{sysroot.TRIPLE}-({_PROGRAMS})|(include|lib/gcc|libexec/gcc)/.*"
    rf"|lib/{sysroot.TRIPLE}/([^/]*|(ldscripts|ossl-modules)/.*)|lib/linux/uapi/x86/.*|lib64/.*)"
)
_UNUSED = (
    "usr/include/[!x]*-linux-*/*",
    "*/lto1",
    "*san.*",
    "*/libgprofng*",
    "*/libgomp*",
    "*/libquadmath*",
    "*.a",
)
_STATIC = ("*/libgcc.a", "*_nonshared.a")


def _merged(path: str) -> str:
    """As on a system whose /lib is /usr/lib."""
    return re.sub(r"^/?(usr/)?", "usr/", path)


def _is_leaf(path: Path) -> bool:
    return path.is_symlink() or not path.is_dir()


def _installed(compiler: Path, gcc: str, tools: Iterable[Path]) -> dict[str, Path]:
    """The files of the host's packages, and the libraries that Kbuild's `tools` need."""
    if compiler != Path(f"/usr/bin/{sysroot.TRIPLE}-gcc-{gcc}") or not apt.installed(f"g++-{gcc}"):
        raise Error(
            f"A bundle can hold only a GCC from Debian's packages, with its g++, and {compiler} is "
            "not that. Keep the kernel's build tree and its compiler yourself."
        )
    asked = ("depends", "--important", "--installed", "--recurse")
    listing = host.run("apt-cache", *asked, f"g++-{gcc}", f"gcc-{gcc}-plugin-dev")
    packages = filter(apt.installed, re.findall(r"^[a-z]\S+", listing, re.MULTILINE))
    paths = re.findall(r"^/.*", host.run("dpkg-query", "--listfiles", *packages), re.MULTILINE)
    found = {_merged(path): Path(path) for path in paths if _is_leaf(Path(path))}
    for library in re.findall(r"=> (/\S+)", host.attempt("ldd", *tools).stdout):
        found |= {_merged(str(path)): path for path in (Path(library), Path(library).resolve())}
    return found


def _unpacked(root: Path) -> dict[str, Path]:
    paths = (path for path in (root / "usr").rglob("*") if _is_leaf(path))
    return sysroot.originals({str(path.relative_to(root)): path for path in paths})


def files(target: Target, tools: Iterable[Path]) -> tuple[str, dict[str, Path | Link]]:
    """GCC's major version, and its files by their paths in a sysroot."""
    command = target.compiler()[-1]
    gcc = host.run(command, "-dumpversion").strip()
    compiler = Path(shutil.which(command) or command).resolve()
    root = compiler.parents[2] if compiler.is_relative_to(host.cache()) else None
    found = _unpacked(root) if root else _installed(compiler, gcc, tools)

    def content(name: str, path: Path) -> Path | Link:
        if not path.is_symlink():
            return path
        to = str(path.readlink())
        if to.startswith("/"):
            to = os.path.relpath(_merged(to.removeprefix(str(root or ""))), Path(name).parent)
        return Link(to)

    def is_used(name: str) -> bool:
        return bool(_USED.fullmatch(name)) and (
            matches(name, _STATIC) or not matches(name, _UNUSED)
        )

    used = {name: path for name, path in found.items() if is_used(name) and path.exists()}
    return gcc, {name: content(name, path) for name, path in used.items()}
