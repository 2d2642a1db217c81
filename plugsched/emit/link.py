# SPDX-License-Identifier: GPL-2.0
"""Link the extracted scheduler with the runtime, through Kbuild and objtool."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from plugsched.analysis import reach, schedule, verify
from plugsched.analysis.boundary import SCHEDULE
from plugsched.analysis.plan import Plan
from plugsched.base import elf, host
from plugsched.base.errors import Error, note
from plugsched.emit import klp, tables
from plugsched.emit.extract import PERCPU, Extracted
from plugsched.kernel.target import Target
from plugsched.objects import toolchain
from plugsched.objects.collect import RUNTIME, compiled, kernel_key

_VMLINUX_SCHEDULE = "vmlinux.__schedule"
_COMMON = "common.compiled"


def _stage_runtime(baseline: Path, stage: Path, name: str) -> Path:
    """The runtime is compiled with the headers of the unedited kernel/sched."""
    shutil.copytree(baseline, stage, dirs_exist_ok=True)
    runtime = stage / "runtime"
    shutil.copytree(RUNTIME, runtime, copy_function=shutil.copyfile)
    runtime.chmod(0o755)
    (stage / "Kbuild").write_text(f"plugsched-name := {name}\ninclude $(src)/runtime/Kbuild\n")
    return runtime


def _require_objtools_approval(warnings: str) -> None:
    """Without it the unwind tables are unsound, and so is stack inspection."""
    if complaints := re.findall(r"^.*objtool.*", warnings, re.MULTILINE):
        shown = host.tail("\n".join(complaints))
        raise Error(f"objtool rejects the module. Rework the code that it names:\n{shown}")


def common_object(target: Target, baseline: Path) -> Path:
    """The runtime's files are one unit, as nearly all the time goes into the kernel's headers."""

    def fill(new: Path) -> None:
        with host.scratch() as stage:
            runtime = _stage_runtime(baseline, stage, "plugsched")
            files = ("internals.h", *sorted(path.name for path in RUNTIME.glob("*.c")))
            (runtime / "common.c").write_text("".join(f'#include "{name}"\n' for name in files))
            failure = f"The runtime does not compile for {target.release}."
            _require_objtools_approval(target.make(stage, "runtime/common.o", failure=failure))
            (runtime / "common.o").rename(new / _COMMON)

    # The place of the unedited objects stands for the source and the kernel's headers.
    unedited = str(compiled(target, baseline)[0])
    key = host.digest(kernel_key(target), unedited, host.tree_digest(RUNTIME))
    return host.cached(host.cache("runtime") / key, fill) / _COMMON


def _check_percpu(target: Target, module: Path) -> None:
    """The loader would say no more than ENOMEM."""
    profile, options = target.profile, target.options
    larger = (size for option, size in profile.percpu_bytes_with.items() if option in options)
    limit = max(larger, default=profile.percpu_bytes)
    size = sum(len(section.data) for section in elf.read(module).sections if section.name == PERCPU)
    facts = f"The module has {size} bytes of per-CPU variables, and all modules share {limit}"
    remedy = "Keep a pointer in their place, and call alloc_percpu() in plugsched_setup()."
    if size > limit:
        raise Error(f"{facts}. {remedy}")
    # Other modules have taken some, and a switch between two schedulers needs room for both.
    if size > limit // 8:
        note(f"{facts}, so a host may refuse it with ENOMEM. {remedy}")


def link(
    target: Target,
    plan: Plan,
    extracted: Extracted,
    baseline: Path,
    stage: Path,
    name: str,
    subjects: Sequence[str],
    notes: Sequence[tuple[str, str]] = (),
) -> bytes:
    """Works in `stage`. The patches' `subjects` and the `notes` are for the modinfo."""
    kernel, runtime = plan.boundary.kernel, _stage_runtime(baseline, stage, name)
    old_schedule = kernel.program.functions[SCHEDULE]
    bodies = reach.retired_bodies(plan)
    reach.check(kernel.vmlinux, bodies)

    shutil.copy(common_object(target, baseline), runtime)
    (runtime / "scheduler.extracted").write_bytes(extracted.content)
    exports = target.namespaces
    namespaces = {exports[name] for name in extracted.imports if exports.get(name)}
    source = tables.target_source(
        plan, extracted, bodies, subjects, target.options, namespaces, notes
    )
    (runtime / "target.c").write_text(source)
    frame = schedule.frame(old_schedule)
    switch = verify.offset_in_vmlinux(kernel, old_schedule, frame.switch)
    stub = tables.frame_source(frame, f"{_VMLINUX_SCHEDULE}+{switch}")
    (runtime / "frame.inc").write_text(stub if SCHEDULE in plan.redirected else "")
    probes = toolchain.of(target).remembered_probes
    warnings = target.make_modules(stage, probes, failure="The module does not link.")
    _require_objtools_approval(warnings)

    _check_percpu(target, stage / f"{name}.ko")
    imports = extracted.imports | {_VMLINUX_SCHEDULE: kernel.places[old_schedule]}
    is_scanned = target.profile.scans_symbols
    return klp.convert(stage / f"{name}.ko", kernel.vmlinux, target.exported, imports, is_scanned)
