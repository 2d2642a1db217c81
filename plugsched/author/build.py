# SPDX-License-Identifier: GPL-2.0
"""Take a workspace through the stages, to a module."""

import json
import posixpath
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType

from plugsched.analysis import initcalls
from plugsched.analysis.examine import examine
from plugsched.analysis.plan import Plan, boot_parameter
from plugsched.author import widen
from plugsched.author.workspace import Workspace
from plugsched.base import host
from plugsched.base.errors import Error, Refusal, note
from plugsched.edit import omit, origins, patching
from plugsched.edit.ctext import Tree
from plugsched.edit.linux import TOP_DIRECTORIES
from plugsched.emit import extract, link, sign
from plugsched.kernel import known
from plugsched.objects import collect, cutting
from plugsched.objects.atoms import source_name
from plugsched.operate.modfile import MAX_NAME, NAME

_FILES = ("Makefile", "Kbuild", "Kconfig")  # at the top of Linux, with names like a function's


def module_name(text: str) -> str:
    """The name as the kernel will show it."""
    name = text.replace("-", "_")
    if text.startswith("-") or not NAME.fullmatch(name):
        raise Error(
            f"{text!r} cannot name a module. Give --name up to {MAX_NAME} letters, "
            "digits, '_' or '-'."
        )
    return name


@contextmanager
def _stage(is_kept: bool) -> Iterator[Path]:
    if not is_kept:
        with host.scratch() as stage:
            yield stage
        return
    stage = Path(tempfile.mkdtemp(prefix="kept-", dir=host.cache("tmp")))
    try:
        yield stage
    finally:
        note(f"The output of each stage is kept in {stage}. Remove it when you are done.")


@dataclass(frozen=True)
class Choices:
    """What the user says beside the edit itself."""

    config: Mapping[str, str] = field(default_factory=dict)
    without: Sequence[str] = ()  # files and functions
    skip_applied: bool = False

    @property
    def functions(self) -> frozenset[str]:
        return frozenset(n for n in self.without if n.isidentifier() and not n.startswith(_FILES))

    @property
    def files(self) -> frozenset[str]:
        return frozenset(map(posixpath.normpath, set(self.without) - self.functions))

    def notes(self) -> list[tuple[str, str]]:
        without = (("plugsched_without", name) for name in sorted(self.files | self.functions))
        return [*without, *(("plugsched_config", f"{n}={v}") for n, v in self.config.items())]


def _source_digest(stage: Path) -> list[str]:
    return [host.tree_digest(stage / top) for top in TOP_DIRECTORIES]


def _apply(patches: Sequence[Path], stage: Path, intake: patching.Intake) -> list[str]:
    """Returns their subjects."""
    before = _source_digest(stage)
    subjects = [subject for patch in patches for subject in patching.apply(patch, stage, intake)]
    for origin in intake.skipped:
        note(f"Skipped {origin}: the kernel has it already.")
    if patches and (not intake.applied or _source_digest(stage) == before):
        raise Error(
            f"No part of the edit would take effect: {', '.join(map(str, patches))} leaves "
            "the source as it is. Leave it out."
        )
    return subjects


def _leave_out_files(workspace: Workspace, stage: Path, files: Set[str]) -> set[str]:
    """Put back those that the workspace has edited, and return them."""
    staged = {str(path.relative_to(stage)) for path in stage.rglob("*") if path.is_file()}
    for file in files & staged:
        (stage / file).unlink()
        if (workspace.baseline / file).exists():
            shutil.copyfile(workspace.baseline / file, stage / file)
    return staged & files


def _leave_out_functions(workspace: Workspace, stage: Path, names: Set[str]) -> None:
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


def _require_known(plan: Plan, names: Set[str]) -> None:
    old, new = plan.boundary.kernel.program, plan.program
    known = {name for unit in old.facts.values() for name in unit.defined}
    known |= {key.name for key in initcalls.added(old, new)}
    known |= {name for key in new.variables if (name := boot_parameter(new, key))}
    if unknown := sorted(names - known):
        raise Error(
            f"--without {unknown[0]}: the files of the edit have no such function in this kernel, "
            "and no such new initcall or boot parameter. Check the name."
        )


def _write_plan(plan: Plan, path: Path) -> None:
    """For someone who looks into a kept stage. It is written before anything is refused."""
    groups = ("changed", "added", "removed", "redirected", "private")
    record = {group: sorted(key.name for key in getattr(plan, group)) for group in groups}
    differences = sorted(map(repr, plan.differences))
    path.write_text(json.dumps({"format": 1, "differences": differences, **record}, indent=2))


def analyse(
    workspace: Workspace,
    stage: Path,
    options: Mapping[str, str] = MappingProxyType({}),
    without: Set[str] = frozenset(),
) -> Plan:
    """Compile the source in `stage`, and plan its module or refuse it."""
    target, baseline = workspace.target, workspace.baseline
    profile = target.profile

    def objects(keep: Iterable[str]) -> list[Path]:
        return collect.recompiled(target, stage, baseline, keep, options)

    def observe(plan: Plan) -> None:
        _write_plan(plan, stage / "plan.json")
        _require_known(plan, without)

    collect.compiled(target, baseline)
    if without:
        _leave_out_functions(workspace, stage, without)
    with host.step("Compiling the edited scheduler"), ThreadPoolExecutor() as pool:
        compiling = pool.submit(objects, ())
        return examine(
            workspace.boundary(),
            Tree(baseline, profile.scope),
            Tree(stage, profile.scope),
            cutting.load(compiling.result(), profile),
            keeping=lambda names: cutting.load(objects(names), profile),
            observe=observe,
            without=without,
            mentions=workspace.linux.mentions,
        )


def prepare(
    workspace: Workspace, stage: Path, patches: Sequence[Path], choices: Choices
) -> tuple[Plan, list[str]]:
    """Take the edit from the workspace and the patches to a plan. Also returns their subjects."""
    workspace.stage(stage)
    intake = patching.Intake(workspace.linux, choices.files, choices.skip_applied)
    intake.left_out |= _leave_out_files(workspace, stage, choices.files)
    subjects = _apply(patches, stage, intake)
    if unknown := sorted(choices.files - intake.left_out):
        raise Error(
            f"--without {unknown[0]}: the edit has no such file. "
            "Give its path from the top of Linux."
        )

    problems: list[str] = []
    try:
        touched = {part.file for part in intake.applied}
        widened = widen.widen(workspace, stage, stage / "unedited", touched, choices.config)
        problems += widened.problems
        planned = analyse(widened.workspace, stage, widened.options, choices.functions)
    except Refusal as refusal:
        problems += refusal.problems
    except Error:
        # A file that had to be left out may well be the cause.
        if not problems:
            raise
    Refusal.of(origins.explain(problem, intake.applied) for problem in problems)
    return planned, subjects


def build(
    workspace: Workspace,
    output: Path,
    name: str,
    patches: Sequence[Path] = (),
    signature: tuple[Path | str, Path] | None = None,
    keep_tmp: bool = False,
    choices: Choices | None = None,
) -> Plan:
    """Write `output`, or fail and leave it and the workspace as they were."""
    if output.is_dir() or not output.parent.is_dir():
        raise Error(f"Cannot write {output}. Give -o a file in a directory that exists.")
    target, choices = workspace.target, choices or Choices()
    with _stage(keep_tmp) as stage:
        planned, subjects = prepare(workspace, stage, patches, choices)
        with host.step(f"Linking {name}"):
            module, extracted = stage / "module", extract.extract(planned)
            places = workspace.baseline, stage / "link"
            linked = link.link(target, planned, extracted, *places, name, subjects, choices.notes())
            module.write_bytes(linked)
        if signature:
            sign.sign(target, module, *signature)
        known.remember(workspace.build_id, target.kbuild)
        host.write_atomically(output, module.read_bytes())
    workspace.write_compile_commands()
    return planned
