# SPDX-License-Identifier: GPL-2.0
"""The options of a build that change its edit, and leaving parts of that edit out."""

import posixpath
import shutil
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path

from plugsched.analysis import initcalls
from plugsched.analysis.plan import Plan, boot_parameter
from plugsched.author.workspace import Workspace
from plugsched.base.errors import Error
from plugsched.edit import omit
from plugsched.objects.atoms import source_name

_FILES = ("Makefile", "Kbuild", "Kconfig")  # at the top of Linux, with names like a function's


@dataclass(frozen=True)
class Choices:
    """What the user says beside the edit itself."""

    config: Mapping[str, str] = field(default_factory=dict)
    without: Sequence[str] = ()  # files and functions
    skip_applied: bool = False
    whole: bool = False  # redirect also the functions that have not changed

    @property
    def functions(self) -> frozenset[str]:
        return frozenset(n for n in self.without if n.isidentifier() and not n.startswith(_FILES))

    @property
    def files(self) -> frozenset[str]:
        return frozenset(map(posixpath.normpath, set(self.without) - self.functions))

    def notes(self) -> list[tuple[str, str]]:
        without = (("plugsched_without", name) for name in sorted(self.files | self.functions))
        return [*without, *(("plugsched_config", f"{n}={v}") for n, v in self.config.items())]


def leave_out_files(workspace: Workspace, stage: Path, files: Set[str]) -> set[str]:
    """Put back those that the workspace has edited, and return them."""
    staged = {str(path.relative_to(stage)) for path in stage.rglob("*") if path.is_file()}
    for file in files & staged:
        (stage / file).unlink()
        if (workspace.baseline / file).exists():
            shutil.copyfile(workspace.baseline / file, stage / file)
    return staged & files


def leave_out_functions(workspace: Workspace, stage: Path, names: Set[str]) -> None:
    """One that stays in vmlinux keeps its edit, for the replaced functions that inline it."""
    scope, boundary = workspace.target.profile.scope, workspace.boundary()
    names = names - {source_name(key.name) for key in boundary.pinned}
    defined = (
        item for unit in boundary.kernel.program.facts.values() for item in unit.defined.items()
    )
    for place in {place for name, place in defined if name in names and scope.holds(place.file)}:
        files = workspace.baseline / place.file, stage / place.file
        if files[1].exists():
            omit.revert(*files, place.first_line, place.last_line)


def require_known(plan: Plan, names: Set[str]) -> None:
    old, new = plan.boundary.kernel.program, plan.program
    known = {name for unit in old.facts.values() for name in unit.defined}
    known |= {key.name for key in initcalls.added(old, new)}
    known |= {name for key in new.variables if (name := boot_parameter(new, key))}
    if unknown := sorted(names - known):
        raise Error(
            f"--without {unknown[0]}: the files of the edit have no such function in this kernel, "
            "and no such new initcall or boot parameter. Check the name."
        )
