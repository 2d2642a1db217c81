# SPDX-License-Identifier: GPL-2.0
"""The compiler of another Debian release, unpacked into the cache and run from there.

Its programs need that release's C library. So each one is replaced with a script that starts it
through that library's loader, which needs neither root nor a chroot.
"""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from elftools.elf.elffile import ELFFile

from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.kernel import apt

TRIPLE = "x86_64-linux-gnu"
_MOVED = ".elf"  # after the name of a program that a script stands for
_DRIVER = re.compile(rf"{TRIPLE}-(gcc|g\+\+|cpp)-\d+")


def is_program(path: Path) -> bool:
    if path.is_symlink() or not path.is_file() or ".so" in path.suffixes:
        return False
    with path.open("rb") as stream:
        return stream.read(4) == b"\x7fELF" and any(ELFFile(stream).iter_segments("PT_INTERP"))


def adopt(directory: Path, home: Path, root: Path) -> None:
    """Make the programs in `directory`, which will lie at `home`, use the libraries of `root`.

    The cache's path has no character that a shell would expand.
    """
    libraries = root / "usr/lib" / TRIPLE
    loader = f'{libraries}/ld-linux-x86-64.so.2 --library-path {libraries} --argv0 "$0"'
    for path in [*filter(is_program, directory.rglob("*"))]:
        program = path.rename(path.with_name(path.name + _MOVED)).relative_to(directory)
        place = host.require_plain_path(home / program, "Debian's package is not as expected.")
        options = f" --sysroot={root}" if _DRIVER.fullmatch(path.name) else ""
        path.write_text(f'#!/bin/sh\nexec {loader} {place}{options} "$@"\n')
        path.chmod(0o755)


def originals(files: Mapping[str, Path]) -> dict[str, Path]:
    """These files as they were before adopt()."""
    moved = {n.removesuffix(_MOVED): p for n, p in files.items() if n.endswith(_MOVED)}
    return {name: path for name, path in files.items() if not name.endswith(_MOVED)} | moved


def prefix(root: Path) -> str:
    """For Kbuild's CROSS_COMPILE."""
    return f"{root}/usr/bin/{TRIPLE}-"


def _merge_usr(new: Path) -> None:
    for name in ("lib", "lib64"):
        (new / "usr" / name).mkdir(parents=True, exist_ok=True)
        if not (new / name).is_symlink():
            (new / name).symlink_to(f"usr/{name}")


def complete(new: Path, root: Path) -> None:
    """Make the packages' files in `new` work once they lie at `root`."""
    _merge_usr(new)
    for link in [path for path in new.rglob("*") if path.is_symlink()]:
        if (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(f"{root}{target}")
    adopt(new, root, root)
    # GCC looks here before it takes the host's.
    (tools := new / "usr" / TRIPLE / "bin").mkdir(parents=True, exist_ok=True)
    for name in ("as", "ld"):
        (tools / name).symlink_to(prefix(root) + name)


def make(codename: str, gcc: str, libraries: str, archive: Callable[[], apt.Archive]) -> Path:
    """With version `gcc` of GCC, all to build a plugin, and the Depends field `libraries`."""
    root = host.cache("compilers") / f"{codename}-gcc-{gcc}-{host.digest(libraries)}"

    def fill(new: Path) -> None:
        _merge_usr(new)
        needed = ", ".join(filter(None, (f"g++-{gcc}", f"gcc-{gcc}-plugin-dev", libraries)))
        try:
            with archive().download(f"GCC {gcc} of {codename}", archive().closure(needed)) as debs:
                for deb in debs:
                    apt.unpack(deb, new)
        except Error as error:
            raise Error(f"Cannot get GCC {gcc} of {codename} ({error}). Try again.") from None
        complete(new, root)

    return host.cached(root, fill)
