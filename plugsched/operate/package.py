# SPDX-License-Identifier: GPL-2.0
"""Wrap files in a .deb or an .rpm. The packages have no scripts, so nothing in them runs."""

import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from plugsched.base import files, host
from plugsched.base.errors import Error, printable
from plugsched.base.files import Tree
from plugsched.operate import install
from plugsched.operate.modfile import ModuleFile


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    summary: str
    description: Sequence[str]  # lines of any text
    tree: Tree
    excludes: str = ""  # a name that only one installed package may provide
    fields: Mapping[str, str] = field(default_factory=dict)  # more, for a .deb


def version_or_date(version: str | None, seconds: float) -> str:
    if version is not None and not re.fullmatch(r"[0-9][A-Za-z0-9.+~]{0,63}", version):
        raise Error(
            f"{version!r} is no version. Give a digit, then letters, digits, '.', '+', '~'."
        )
    return version or time.strftime("%Y%m%d.%H%M%S", time.gmtime(seconds))


def of_module(module: ModuleFile, version: str | None, watchdog: int | None = None) -> Package:
    """The default version is the file's date, so that a later build is an upgrade."""
    name, release = (re.sub(r"[_~]", "-", text.lower()) for text in (module.name, module.release))
    return Package(
        f"plugsched-{name}-{release}",
        version_or_date(version, module.path.stat().st_mtime),
        f"CPU scheduler {module.name} for Linux {module.release}",
        [
            "A scheduler module that is loaded at boot.",
            *(f"* {text}" for text in module.patches),
            *(f"Without: {name}" for name in module.without),
            *(f"No effect: {text}" for text in module.no_effect),
        ],
        install.packaged(module, watchdog),
        excludes=f"plugsched-for-{release}",
    )


def _maintainer() -> str:
    name, address = os.environ.get("DEBFULLNAME"), os.environ.get("DEBEMAIL")
    return printable(f"{name or 'plugsched'} <{address or 'root@localhost'}>")


def deb(package: Package, directory: Path) -> Path:
    relations = ("Provides", "Conflicts", "Replaces") if package.excludes else ()
    fields = {
        "Package": package.name,
        "Version": package.version,
        "Architecture": "amd64",
        "Maintainer": _maintainer(),
        "Section": "kernel",
        "Priority": "optional",
        **dict.fromkeys(relations, package.excludes),
        **package.fields,
        "Description": "\n ".join([package.summary, *map(printable, package.description)]),
    }
    control = "".join(f"{name}: {value}\n" for name, value in fields.items())
    output = directory / f"{package.name}_{package.version}_amd64.deb"
    with host.scratch() as work:
        files.write(work / "root", {**package.tree, "DEBIAN/control": files.File(control.encode())})
        host.run("dpkg-deb", "--root-owner-group", "--build", work / "root", work / "new.deb")
        host.write_atomically(output, (work / "new.deb").read_bytes())
    return output


def _spec(package: Package, root: Path) -> str:
    def text(line: str) -> str:
        return printable(line).replace("%", "%%")

    relations = ("Provides", "Conflicts") if package.excludes else ()
    owned = {parent for path in package.tree for parent in Path(path).parents}
    lines = (
        # Stripping would spoil the module, and its signature.
        *(f"%global {name} %{{nil}}" for name in ("__os_install_post", "debug_package")),
        "%global _build_id_links none",
        f"Name: {package.name}",
        f"Version: {package.version}",
        "Release: 1",
        "License: GPL-2.0-only",
        f"Summary: {text(package.summary)}",
        "AutoReqProv: no",
        *(f"{relation}: {package.excludes}" for relation in relations),
        "%description",
        *map(text, package.description),
        "%install",
        f"cp -a {root}/. %{{buildroot}}",
        "%files",
        "%defattr(-,root,root)",
        *sorted(f"%dir /{path}" for path in owned if "plugsched" in path.parts),
        *(f"/{path}" for path in package.tree),
    )
    return "\n".join(lines) + "\n"


def rpm(package: Package, directory: Path) -> Path:
    with host.scratch() as work:
        files.write(work / "root", package.tree)
        (work / "package.spec").write_text(_spec(package, work / "root"))
        places = (f"--define={name} {work}" for name in ("_topdir", "_tmppath", "_dbpath"))
        host.run("rpmbuild", "-bb", "--target=x86_64", *places, work / "package.spec")
        (built,) = work.glob("RPMS/*/*.rpm")
        host.write_atomically(directory / built.name, built.read_bytes())
    return directory / built.name
