# SPDX-License-Identifier: GPL-2.0
"""Stage 5: link the extracted scheduler with the runtime, through Kbuild and objtool."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from . import host, klp, reach, schedule, tables, verify
from .analyse import SCHEDULE
from .collect import RUNTIME, kernel_key
from .errors import Error
from .extract import Extracted
from .plan import Plan
from .target import Target

_VMLINUX_SCHEDULE = "vmlinux.__schedule"
_COMMON = sorted(path.stem for path in RUNTIME.glob("*.c"))


def _stage_runtime(baseline: Path, stage: Path, name: str) -> Path:
    """The runtime is compiled with the headers of the unedited kernel/sched."""
    shutil.copytree(baseline, stage, dirs_exist_ok=True)
    runtime = stage / "runtime"
    shutil.copytree(RUNTIME, runtime, copy_function=shutil.copyfile)
    runtime.chmod(0o755)
    (stage / "Kbuild").write_text(
        f"plugsched-name := {name}\nplugsched-common := {' '.join(_COMMON)}\n"
        "include $(src)/runtime/Kbuild\n"
    )
    return runtime


def _require_objtools_approval(warnings: str) -> None:
    """Without it the unwind tables are unsound, and so is stack inspection."""
    if complaints := re.findall(r"^.*objtool.*", warnings, re.MULTILINE):
        shown = host.tail("\n".join(complaints))
        raise Error(f"objtool rejects the module. Rework the code that it names:\n{shown}")


def _common_objects(target: Target, baseline: Path) -> Path:
    def fill(new: Path) -> None:
        with host.scratch() as stage:
            _stage_runtime(baseline, stage, "plugsched")
            goals = [f"runtime/{name}.o" for name in _COMMON]
            failure = f"The runtime does not compile for {target.release}."
            _require_objtools_approval(target.make(stage, *goals, failure=failure))
            for goal in goals:
                (stage / goal).rename(new / Path(goal).with_suffix(".compiled").name)

    key = host.digest(kernel_key(target), *map(host.tree_digest, (RUNTIME, baseline)))
    return host.cached(host.cache("runtime") / key, fill)


def link(
    target: Target,
    plan: Plan,
    extracted: Extracted,
    baseline: Path,
    stage: Path,
    name: str,
    subjects: Sequence[str],
) -> bytes:
    """Works in `stage`. `subjects` are those of the patches, for the modinfo."""
    kernel, runtime = plan.boundary.kernel, _stage_runtime(baseline, stage, name)
    old_schedule = kernel.program.functions[SCHEDULE]
    bodies = reach.retired_bodies(plan)
    reach.check(kernel.vmlinux, bodies)

    for compiled in _common_objects(target, baseline).iterdir():
        shutil.copy(compiled, runtime)
        (runtime / f"{compiled.stem}.c").unlink()
    (runtime / "scheduler.extracted").write_bytes(extracted.content)
    (runtime / "target.c").write_text(tables.target_source(plan, extracted, bodies, subjects))
    frame = schedule.frame(old_schedule)
    switch = (verify.shifts(kernel, old_schedule) or {}).get(frame.switch, frame.switch)
    (runtime / "frame.inc").write_text(tables.frame_source(frame, f"{_VMLINUX_SCHEDULE}+{switch}"))
    _require_objtools_approval(target.make_modules(stage, failure="The module does not link."))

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
