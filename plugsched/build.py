# SPDX-License-Identifier: GPL-2.0
"""Take a workspace through the stages, to a module."""

import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from . import atoms, collect, extract, host, link, plan, refusals, schedule
from .analyse import SCHEDULE, Boundary
from .errors import Error
from .facts import in_scheduler
from .plan import Plan
from .workspace import Workspace

MAX_NAME = 55  # MODULE_NAME_LEN, less the terminator
MAX_PATCH_BYTES = 16 << 20


def module_name(text: str) -> str:
    """The name as the kernel will show it."""
    if not re.fullmatch(rf"[A-Za-z0-9_][A-Za-z0-9_-]{{0,{MAX_NAME - 1}}}", text):
        raise Error(
            f"{text!r} cannot name a module. Give --name up to {MAX_NAME} letters, "
            "digits, '_' or '-'."
        )
    return text.replace("-", "_")


def _apply(patch: Path, stage: Path) -> None:
    with patch.open("rb") as file:
        data = file.read(MAX_PATCH_BYTES + 1)
    if len(data) > MAX_PATCH_BYTES:
        raise Error(f"{patch} is over {MAX_PATCH_BYTES >> 20} MiB. Give only kernel/sched's part.")
    # Undo what editors and mailers do to a file, none of which kernel source has.
    text = (
        data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n").removesuffix("\n") + "\n"
    )

    unreadable = f"{patch} is not a patch. Make one with 'git diff' or 'git format-patch'."
    changes = host.git(stage, "apply", "--numstat", "-z", stdin=text, failure=unreadable)
    for path in (line.split("\t", 2)[2] for line in changes.split("\0") if line):
        if not in_scheduler(path):
            raise Error(
                f"{patch} changes {path}, but only kernel/sched/ can be replaced. "
                "Remove that part, or give paths as a/kernel/sched/FILE."
            )
    host.git(
        stage,
        "apply",
        "--whitespace=nowarn",
        stdin=text,
        failure=f"{patch} does not apply. Rebase it on the workspace's source.",
    )


def _apply_directory(directory: Path, stage: Path) -> None:
    """Its source files are new in kernel/sched, and its patches make use of them."""
    patches = sorted(directory.glob("*.patch"))
    if not patches:
        raise Error(f"{directory} has no *.patch file. Give --patch a file, or add one there.")
    for source in sorted(directory.glob("*.[ch]")):
        target = stage / collect.SCHED / source.name
        if target.exists():
            raise Error(
                f"{directory} adds {source.name}, which this scheduler has already. "
                "Change an existing file with a patch."
            )
        shutil.copyfile(source, target)
    for patch in patches:
        _apply(patch, stage)


def _plan(workspace: Workspace, boundary: Boundary, stage: Path, keep: Iterable[str]) -> Plan:
    program = atoms.load(collect.recompiled(workspace.target, stage, workspace.baseline, keep))
    refusals.check_types(boundary.kernel.program, program)
    return plan.make(boundary, program)


def build(
    workspace: Workspace,
    output: Path,
    name: str,
    patches: Sequence[Path] = (),
    signature: tuple[Path, Path] | None = None,
) -> Plan:
    """Write `output`, or fail and leave it and the workspace as they were."""
    if output.is_dir() or not output.parent.is_dir():
        raise Error(f"Cannot write {output}. Give -o a file in a directory that exists.")
    target = workspace.target
    with host.scratch() as stage:
        workspace.stage(stage)
        host.git(stage, "init", "-q")  # or git would apply patches to a repository further up
        for patch in patches:
            (_apply_directory if patch.is_dir() else _apply)(patch, stage)

        boundary = workspace.boundary()
        with host.step("Compiling the edited scheduler"):
            planned = _plan(workspace, boundary, stage, ())
            if lost := planned.optimised_away():
                planned = _plan(workspace, boundary, stage, {key.name for key in lost})

        program = planned.program
        refusals.check(planned, workspace.baseline, stage)
        taken = (planned.redirected | planned.private) & program.functions.keys()
        schedule.check_edit({key: program.functions[key] for key in taken}, SCHEDULE)

        with host.step(f"Linking {name}"):
            unedited, module = shutil.copytree(workspace.baseline, stage / "link"), stage / "module"
            module.write_bytes(link.link(target, planned, extract.extract(planned), unedited, name))
        if signature:
            link.sign(target, module, *signature)
        host.write_atomically(output, module.read_bytes())
    return planned
