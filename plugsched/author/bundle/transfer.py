# SPDX-License-Identifier: GPL-2.0
"""Make a bundle from a workspace, and a kernel to build for from a bundle."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError

from plugsched.author import workspace as workspaces
from plugsched.author.bundle import archive, compiler, contents
from plugsched.author.workspace import Workspace
from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.base.files import Link
from plugsched.kernel import sysroot
from plugsched.kernel.target import Target, make_variable, require_supported
from plugsched.kernel.vmlinux import Vmlinux

_CHOOSE_THE_COMPILER = ("CC=", "CROSS_COMPILE=")
_NEEDED = (
    *("vmlinux", "output/Module.symvers", "output/include/generated/utsrelease.h"),
    *("headers/Makefile", "compiler/usr/bin", "source"),
)


@dataclass(frozen=True)
class Manifest:
    release: str
    build_id: str
    gcc: str
    make_variables: tuple[str, ...]


def manifest_of(root: Path) -> Manifest:
    """Of an unpacked bundle. ValueError if it is not one that plugsched writes."""
    record = json.loads((root / archive.MANIFEST).read_bytes())
    try:
        texts = record["release"], record["build_id"], record["gcc"]
        if all(re.fullmatch(r"[\w.+~-]+", text, re.ASCII) for text in texts):
            return Manifest(*texts, tuple(map(make_variable, record["make_variables"])))
    except (KeyError, TypeError, Error):
        pass
    raise ValueError(f"its {archive.MANIFEST} is damaged")


def _settle(path: Path, home: Path, new: Path) -> None:
    """Unpack it in `new`, which will lie at `home`."""
    with host.step(f"Unpacking {path}"):
        archive.unpack(path, new)
    try:
        require_supported(manifest_of(new).release)
        if missing := [name for name in _NEEDED if not (new / name).exists()]:
            raise ValueError(f"it has no {missing[0]}")
        Target(new / "output", new / "vmlinux").check()
        sysroot.complete(new / "compiler", home / "compiler")
        for name in ("output", "headers"):
            sysroot.adopt(new / name, home / name, home / "compiler")
    except (ValueError, IndexError, ELFError, FileExistsError, FileNotFoundError) as error:
        raise archive.refusal(path, error) from None
    (new / "output/Makefile").write_text(f"include {home}/headers/Makefile\n")


def _kernel_in(home: Path) -> tuple[Target, Path]:
    manifest, prefix = manifest_of(home), sysroot.prefix(home / "compiler")
    own = f"CC={prefix}gcc-{manifest.gcc}", f"CROSS_COMPILE={prefix}"
    variables = (*manifest.make_variables, *map(make_variable, own))
    return Target(home / "output", home / "vmlinux", variables), home / "source"


def open_(path: Path) -> tuple[Target, Path]:
    """The bundle's kernel and its source, in the cache."""
    home = host.cache("bundles") / archive.key(path)
    return _kernel_in(host.cached(home, lambda new: _settle(path, home, new)))


def _members(workspace: Workspace, work: Path) -> tuple[str, archive.Members]:
    """With GCC's major version."""
    target = workspace.target
    tree = sysroot.originals(contents.build_tree(target, work))
    gcc, tools = compiler.files(target, filter(sysroot.is_program, tree.values()))
    contents.slim_vmlinux(target.vmlinux, work / "vmlinux")
    vmlinux = Vmlinux(work / "vmlinux")
    source = contents.source(workspace.linux, target.profile, vmlinux, work / "source")

    members: dict[str, Path | Link] = {"vmlinux": work / "vmlinux", **tree}
    members |= {f"compiler/{name}": content for name, content in tools.items()}
    return gcc, members | {f"source/{name}": path for name, path in source.items()}


def write(workspace: Workspace, output: Path) -> None:
    """Nothing is written unless a workspace can be made from it."""
    if output.is_dir() or not output.parent.is_dir():
        raise Error(f"Cannot write {output}. Give -o a file in a directory that exists.")
    target = workspace.target
    if any(text.startswith("LD=") for text in target.variables):
        raise Error("A bundle holds only GNU ld, but LD is set. Keep the build tree yourself.")
    workspace.verified()
    variables = [text for text in target.variables if not text.startswith(_CHOOSE_THE_COMPILER)]
    partial = output.with_name(f".{output.name}.{os.getpid()}")
    try:
        with host.scratch() as work:
            with host.step("Choosing the files"):
                gcc, members = _members(workspace, work)
            manifest = Manifest(target.release, workspace.build_id, gcc, tuple(variables))
            with host.step(f"Compressing {len(members)} files"):
                archive.write(partial, vars(manifest), members)
            (trial := work / "trial").mkdir()
            _settle(partial, trial, trial)
            workspaces.create(work / "workspace", *_kernel_in(trial))
        partial.replace(output)
    finally:
        partial.unlink(missing_ok=True)
