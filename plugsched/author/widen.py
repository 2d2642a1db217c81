# SPDX-License-Identifier: GPL-2.0
"""Widen the scope to the files elsewhere in Linux that an edit touches."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from plugsched.analysis import compare, verify
from plugsched.author.workspace import Workspace
from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.edit import kconfig
from plugsched.edit.linux import TOP_DIRECTORIES
from plugsched.kernel.profile import matches
from plugsched.kernel.vmlinux import Vmlinux
from plugsched.objects import collect, cutting


@dataclass(frozen=True)
class Widened:
    workspace: Workspace  # whose target and baseline have those files too
    options: dict[str, str]  # new ones of Kconfig
    problems: list[str]
    same: Sequence[str] = ()  # files that could not be replaced, but compile to the same code


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _edited(workspace: Workspace, stage: Path, removed: set[str]) -> list[str]:
    """The files outside the scope's directory that differ from the kernel's."""
    scope = workspace.target.profile.scope
    paths = (path for top in TOP_DIRECTORIES for path in (stage / top).rglob("*"))
    names = {str(path.relative_to(stage)) for path in paths if path.is_file()} | removed

    def original(name: str) -> bytes | None:
        return _content(workspace.baseline / name) or _content(workspace.linux.tree / name)

    outside = (name for name in names if not scope.is_home(name))
    return sorted(name for name in outside if _content(stage / name) != original(name))


def _is_fenced(workspace: Workspace, stage: Path, file: str) -> bool:
    """Is it a C file of Linux that no module may replace?"""
    profile = workspace.target.profile
    is_allowed = matches(file, profile.further_units) and not matches(file, profile.never_units)
    is_edited_c = file.endswith(".c") and (stage / file).exists() and workspace.linux.has(file)
    return is_edited_c and not is_allowed


def _problem(workspace: Workspace, stage: Path, file: str) -> str | None:
    profile = workspace.target.profile
    if not (stage / file).exists():
        why = "the edit removes it, but the rest of the kernel was built with it"
    elif file.endswith(".h") or kconfig.is_kconfig(file):
        return None
    elif not file.endswith(".c"):
        why = f"outside {profile.scope} only C files, headers and Kconfig files can change"
    elif not workspace.linux.has(file):
        return f"{file}: a new C file is built only in {profile.scope}. Move it there."
    elif _is_fenced(workspace, stage, file):
        why = "its code may run while the CPUs are stopped for the switch, or is not known not to"
    elif not Vmlinux(workspace.target.vmlinux).was_built_from(file):
        why = "it is not a part of this vmlinux, but a module's or left out by the configuration"
    else:
        return None
    return f"{file}: {why}. Leave it out with --without {file}."


def _copy_with(workspace: Workspace, source: Path, copy: Path, file: str) -> None:
    for top in (top for top in TOP_DIRECTORIES if (source / top).is_dir()):
        shutil.copytree(source / top, copy / top)
    for name in (file, str(Path(file).with_name("Makefile"))):
        workspace.linux.supply(name, copy)
    workspace.linux.supply_neighbours([file], copy)


def _compiles_alike(
    workspace: Workspace, stage: Path, file: str, options: Mapping[str, str]
) -> bool:
    """The Makefiles above its own may add flags, so its unedited code has to be vmlinux's."""
    vmlinux = Vmlinux(workspace.target.vmlinux)
    if not vmlinux.was_built_from(file):
        return False
    target = replace(workspace.target, files=(*workspace.target.files, file))
    with host.scratch() as before, host.scratch() as after, host.step(f"Comparing {file}"):
        try:
            _copy_with(workspace, workspace.baseline, before, file)
            _copy_with(workspace, stage, after, file)
            units = collect.compiled_apart(target, file, before, after, options)
            old, new = (cutting.load([unit], target.profile) for unit in units)
            verify.verify(verify.locate(old, vmlinux))
        except Error:
            return False
        return not compare.objects(old, new) and not any(compare.types(old, new))


def widen(
    workspace: Workspace, stage: Path, baseline: Path, touched: set[str], config: Mapping[str, str]
) -> Widened:
    """`baseline` is a directory to fill. `touched` names at least the files that were removed."""
    edited, target = _edited(workspace, stage, touched), workspace.target
    problems = {file: why for file in edited if (why := _problem(workspace, stage, file))}
    menus = [file for file in edited if kconfig.is_kconfig(file)]
    # The Kconfig files of the scope count only if another one reads them.
    own = (
        str(p.relative_to(stage)) for p in (stage / target.profile.scope.directory).glob("Kconfig*")
    )
    options = kconfig.resolve(target, workspace.linux, stage, menus and [*menus, *own], config)

    fenced = [file for file in problems if _is_fenced(workspace, stage, file)]
    files = tuple(file for file in edited if file not in (*problems, *menus))
    if files:
        shutil.copytree(workspace.baseline, baseline, dirs_exist_ok=True)
        for file in files:
            workspace.linux.supply(file, baseline)
        for root in (baseline, stage):
            workspace.linux.supply_neighbours(files, root)
        workspace = replace(workspace, target=replace(target, files=files), widened=baseline)
    same = [file for file in fenced if _compiles_alike(workspace, stage, file, options)]
    return Widened(workspace, options, [problems[f] for f in problems if f not in same], same)
