# SPDX-License-Identifier: GPL-2.0
"""Take a workspace through the stages, to a module."""

import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from plugsched.analysis.examine import examine
from plugsched.analysis.plan import Plan
from plugsched.author.workspace import Workspace
from plugsched.base import host
from plugsched.base.errors import Error, note
from plugsched.edit import patching
from plugsched.edit.ctext import Tree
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


def _apply(patches: Sequence[Path], stage: Path, directory: Path) -> list[str]:
    """Returns their subjects."""
    subjects = []
    before = host.tree_digest(stage / directory)
    for patch in patches:
        subjects += patching.apply(patch, stage)
    if patches and host.tree_digest(stage / directory) == before:
        raise Error(
            f"No part of the edit would take effect: {', '.join(map(str, patches))} leaves "
            f"{directory} as it is. Leave it out."
        )
    return subjects


def _write_plan(plan: Plan, path: Path) -> None:
    """For someone who looks into a kept stage. It is written before anything is refused."""
    groups = ("changed", "added", "removed", "redirected", "private")
    record = {group: sorted(key.name for key in getattr(plan, group)) for group in groups}
    differences = sorted(map(repr, plan.differences))
    path.write_text(json.dumps({"format": 1, "differences": differences, **record}, indent=2))


def analyse(workspace: Workspace, stage: Path) -> Plan:
    """Compile the source in `stage`, and plan its module or refuse it."""
    target, baseline = workspace.target, workspace.baseline
    profile = target.profile

    def objects(keep: Iterable[str]) -> list[Path]:
        return collect.recompiled(target, stage, baseline, keep)

    collect.compiled(target, baseline)
    with host.step("Compiling the edited scheduler"), ThreadPoolExecutor() as pool:
        compiling = pool.submit(objects, ())
        return examine(
            workspace.boundary(),
            Tree(baseline, profile.scope),
            Tree(stage, profile.scope),
            cutting.load(compiling.result(), profile),
            keeping=lambda names: cutting.load(objects(names), profile),
            observe=lambda plan: _write_plan(plan, stage / "plan.json"),
        )


def build(
    workspace: Workspace,
    output: Path,
    name: str,
    patches: Sequence[Path] = (),
    signature: tuple[Path | str, Path] | None = None,
    keep_tmp: bool = False,
) -> Plan:
    """Write `output`, or fail and leave it and the workspace as they were."""
    if output.is_dir() or not output.parent.is_dir():
        raise Error(f"Cannot write {output}. Give -o a file in a directory that exists.")
    target = workspace.target
    with _stage(keep_tmp) as stage:
        workspace.stage(stage)
        subjects = _apply(patches, stage, target.profile.scope.directory)
        planned = analyse(workspace, stage)
        with host.step(f"Linking {name}"):
            module, extracted = stage / "module", extract.extract(planned)
            places = workspace.baseline, stage / "link"
            module.write_bytes(link.link(target, planned, extracted, *places, name, subjects))
        if signature:
            sign.sign(target, module, *signature)
        known.remember(workspace.build_id, target.kbuild)
        host.write_atomically(output, module.read_bytes())
    workspace.write_compile_commands()
    return planned
