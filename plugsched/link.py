# SPDX-License-Identifier: GPL-2.0
"""Stage 5: link the extracted scheduler with the runtime, through Kbuild and objtool."""

import re
import shutil
from pathlib import Path

from . import host, klp, reach, schedule, tables, verify
from .analyse import SCHEDULE
from .collect import RUNTIME
from .errors import Error
from .extract import Extracted
from .plan import Plan
from .target import Target

_VMLINUX_SCHEDULE = "vmlinux.__schedule"


def link(target: Target, plan: Plan, extracted: Extracted, stage: Path, name: str) -> bytes:
    """`stage` holds the unedited kernel/sched, whose headers the runtime is compiled with."""
    kernel, runtime = plan.boundary.kernel, stage / "runtime"
    old_schedule = kernel.program.functions[SCHEDULE]
    bodies = reach.retired_bodies(plan)
    reach.check(kernel.vmlinux, bodies)

    shutil.copytree(RUNTIME, runtime, copy_function=shutil.copyfile)
    runtime.chmod(0o755)
    (runtime / "scheduler.extracted").write_bytes(extracted.content)
    (runtime / "target.c").write_text(tables.target_source(plan, extracted, bodies))
    frame = schedule.frame(old_schedule)
    switch = (verify.shifts(kernel, old_schedule) or {}).get(frame.switch, frame.switch)
    (runtime / "frame.inc").write_text(tables.frame_source(frame, f"{_VMLINUX_SCHEDULE}+{switch}"))
    (stage / "Kbuild").write_text(f"plugsched-name := {name}\ninclude $(src)/runtime/Kbuild\n")

    warnings = target.make_modules(stage, failure="The module does not link.")
    # Without objtool's approval the unwind tables are unsound, and so is stack inspection.
    if complaints := re.findall(r"^.*objtool.*", warnings, re.MULTILINE):
        shown = host.tail("\n".join(complaints))
        raise Error(f"objtool rejects the module. Rework the code that it names:\n{shown}")

    imports = extracted.imports | {_VMLINUX_SCHEDULE: kernel.places[old_schedule]}
    return klp.convert(stage / f"{name}.ko", kernel.vmlinux, target.exported, imports)


def sign(target: Target, module: Path, key: Path, certificate: Path) -> None:
    hashes = (option for option in target.options if re.fullmatch(r"MODULE_SIG_SHA.*", option))
    algorithm = next(hashes, "MODULE_SIG_SHA256").removeprefix("MODULE_SIG_")
    tool = target.kbuild / "scripts/sign-file"
    if not tool.exists():
        raise Error(f"{target.release} does not check module signatures. Leave out --sign.")
    host.run(
        tool,
        algorithm.lower().replace("_", "-"),
        key.resolve(),
        certificate.resolve(),
        module,
        failure=f"Cannot sign with {key} and {certificate}. "
        "Give a PEM private key and its X.509 certificate.",
    )
