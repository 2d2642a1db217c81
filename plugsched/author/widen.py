# SPDX-License-Identifier: GPL-2.0
"""Widen the scope to the files elsewhere in Linux that an edit touches."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from plugsched.author.workspace import Workspace
from plugsched.edit import kconfig
from plugsched.edit.linux import TOP_DIRECTORIES
from plugsched.kernel.profile import matches
from plugsched.kernel.vmlinux import Vmlinux


@dataclass(frozen=True)
class Widened:
    workspace: Workspace  # whose target and baseline have those files too
    options: dict[str, str]  # new ones of Kconfig
    problems: list[str]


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
    elif not matches(file, profile.further_units) or matches(file, profile.never_units):
        why = "its code may run while the CPUs are stopped for the switch, or is not known not to"
    elif not Vmlinux(workspace.target.vmlinux).was_built_from(file):
        why = "it is not a part of this vmlinux, but a module's or left out by the configuration"
    else:
        return None
    return f"{file}: {why}. Leave it out with --without {file}."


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

    files = tuple(file for file in edited if file not in (*problems, *menus))
    if files:
        shutil.copytree(workspace.baseline, baseline, dirs_exist_ok=True)
        for file in files:
            workspace.linux.supply(file, baseline)
        for root in (baseline, stage):
            workspace.linux.supply_neighbours(files, root)
        workspace = replace(workspace, target=replace(target, files=files), widened=baseline)
    return Widened(workspace, options, list(problems.values()))
