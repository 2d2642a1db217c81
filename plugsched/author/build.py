# SPDX-License-Identifier: GPL-2.0
"""Take a workspace through the stages, to a module."""

import gc
import json
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType

from plugsched.analysis.examine import examine
from plugsched.analysis.plan import Plan
from plugsched.author import widen
from plugsched.author.choices import Choices, leave_out_files, leave_out_functions, require_known
from plugsched.author.workspace import Workspace
from plugsched.base import host
from plugsched.base.errors import Error, NoEffect, Refusal, note
from plugsched.edit import origins, patching
from plugsched.edit.ctext import Tree
from plugsched.edit.linux import TOP_DIRECTORIES
from plugsched.emit import extract, link, sign
from plugsched.kernel import known
from plugsched.objects import collect, cutting
from plugsched.operate.modfile import MAX_NAME, NAME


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


@contextmanager
def _tuned_python() -> Iterator[None]:
    # A build makes millions of objects that live until its end. Each collection visits them.
    gc.disable()
    # A thread that only starts the compiler waits this long at each file, beside one that computes.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(interval / 50)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        gc.enable()


def _source_digest(stage: Path) -> list[str]:
    return [host.tree_digest(stage / top) for top in TOP_DIRECTORIES]


def _apply(patches: Sequence[Path], stage: Path, intake: patching.Intake) -> list[str]:
    """Returns their subjects."""
    before = _source_digest(stage)
    subjects = [subject for patch in patches for subject in patching.apply(patch, stage, intake)]
    for origin in intake.skipped:
        note(f"Skipped {origin}: the kernel has it already.")
    if patches and (not intake.applied or _source_digest(stage) == before):
        raise NoEffect(
            f"No part of the edit would take effect: {', '.join(map(str, patches))} leaves "
            "the source as it is. Leave it out."
        )
    return subjects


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
    whole: bool = True,
    same: Sequence[str] = (),
) -> Plan:
    """Compile the source in `stage`, and plan its module or refuse it."""
    target, baseline = workspace.target, workspace.baseline
    profile = target.profile

    def objects(keep: Iterable[str]) -> list[Path]:
        return collect.recompiled(target, stage, baseline, keep, options)

    def observe(plan: Plan) -> None:
        _write_plan(plan, stage / "plan.json")
        require_known(plan, without)

    unedited = collect.compiled(target, baseline)
    if without:
        leave_out_functions(workspace, stage, without)
    with host.step("Compiling the edited scheduler"), ThreadPoolExecutor() as pool:
        compiling = pool.submit(objects, ())
        return examine(
            workspace.boundary(),
            Tree(baseline, profile.scope),
            Tree(stage, profile.scope),
            cutting.load(compiling.result(), profile, unedited),
            keeping=lambda names: cutting.load(objects(names), profile, unedited),
            observe=observe,
            without=without,
            mentions=workspace.linux.mentions,
            whole=whole,
            same=same,
        )


def new_intake(workspace: Workspace, choices: Choices) -> patching.Intake:
    """For a caller that wants to know what becomes of each patch, also if the build fails."""
    series = workspace.target.profile.series
    return patching.Intake(workspace.linux, choices.files, choices.skip_applied, series)


def prepare(
    workspace: Workspace,
    stage: Path,
    patches: Sequence[Path],
    choices: Choices,
    intake: patching.Intake | None = None,
) -> tuple[Plan, list[str]]:
    """Take the edit from the workspace and the patches to a plan. Also returns their subjects."""
    workspace.stage(stage)
    intake = intake or new_intake(workspace, choices)
    intake.left_out |= leave_out_files(workspace, stage, choices.files)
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
        planned = analyse(
            widened.workspace,
            stage,
            widened.options,
            choices.functions,
            choices.whole,
            widened.same,
        )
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
    intake: patching.Intake | None = None,
) -> Plan:
    """Write `output`, or fail and leave it and the workspace as they were."""
    if output.is_dir() or not output.parent.is_dir():
        raise Error(f"Cannot write {output}. Give -o a file in a directory that exists.")
    target, choices = workspace.target, choices or Choices()
    with _tuned_python(), _stage(keep_tmp) as stage, ThreadPoolExecutor() as pool:
        # A kernel's first build has the runtime to compile too.
        collect.compiled(target, workspace.baseline)
        runtime = pool.submit(link.common_object, target, workspace.baseline)
        planned, subjects = prepare(workspace, stage, patches, choices, intake)
        with host.step(f"Linking {name}"):
            runtime.result()
            # The link mostly waits for Kbuild.
            commands = pool.submit(workspace.write_compile_commands)
            module, extracted = stage / "module", extract.extract(planned, target.reserved)
            places = workspace.baseline, stage / "link"
            linked = link.link(target, planned, extracted, *places, name, subjects, choices.notes())
            module.write_bytes(linked)
            commands.result()
        if signature:
            sign.sign(target, module, *signature)
        known.remember(workspace.build_id, target.kbuild)
        host.write_atomically(output, module.read_bytes())
    return planned
