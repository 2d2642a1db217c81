# SPDX-License-Identifier: GPL-2.0
"""Take a workspace through the stages, to a module."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from plugsched.analysis import plan, refusals
from plugsched.analysis.boundary import SCHEDULE, Boundary
from plugsched.analysis.plan import Plan
from plugsched.author.workspace import Workspace
from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.edit import patching
from plugsched.emit import extract, link, schedule, sign
from plugsched.kernel import known
from plugsched.objects import atoms, collect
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
        subjects = [subject for patch in patches for subject in patching.apply(patch, stage)]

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
            module, extracted = stage / "module", extract.extract(planned)
            places = workspace.baseline, stage / "link"
            module.write_bytes(link.link(target, planned, extracted, *places, name, subjects))
        if signature:
            sign.sign(target, module, *signature)
        known.remember(workspace.build_id, target.kbuild)
        host.write_atomically(output, module.read_bytes())
    workspace.write_compile_commands()
    return planned
