# SPDX-License-Identifier: GPL-2.0
"""Write the source that tells the runtime about one kernel and one edit.

Of the user's text only names and patch subjects get here, each through _string().
"""

import re
from collections.abc import Iterator, Sequence, Set

from plugsched.analysis.boundary import SCHEDULE
from plugsched.analysis.plan import Plan
from plugsched.analysis.reach import Body
from plugsched.arch.interface import Frame
from plugsched.base.errors import Error
from plugsched.emit.extract import TEXT, Extracted
from plugsched.objects.atoms import Key


def _string(text: str) -> str:
    data = text.encode(errors="replace")
    return '"' + re.sub(rb"[^\w.]", lambda byte: b"\\%03o" % ord(byte.group()), data).decode() + '"'


def _array(kind: str, name: str, rows: list[str]) -> str:
    body = "".join(f"\t{{ {row} }},\n" for row in rows)
    return (
        f"const struct plugsched_{kind} plugsched_{name}[] = {{\n{body}}};\n"
        f"const unsigned int plugsched_nr_{name} = {len(rows)};\n"
    )


def _enumerators(plan: Plan, options: Set[str]) -> Iterator[str]:
    program = plan.boundary.kernel.program
    values = {name: n for unit in program.facts.values() for name, n in unit.enumerators.items()}
    for ours, (option, name) in program.profile.enumerators.items():
        if name in values:
            yield f"const int plugsched_{ours} = {values[name]};"
        elif option in options:
            raise Error(
                f"This kernel has CONFIG_{option} but no {name}, which the runtime needs. "
                "Use a kernel whose scheduler is closer to upstream's."
            )


def _modinfo(entries: list[tuple[str, str]]) -> str:
    """One array, because GCC would emit a variable for each in an order of its own."""
    text = "\n\t".join(_string(f"{name}={value.replace(chr(0), '?')}\0") for name, value in entries)
    return f'static const char modinfo[] __used __section(".modinfo") __aligned(1) =\n\t{text};'


def target_source(
    plan: Plan,
    extracted: Extracted,
    bodies: list[Body],
    subjects: Sequence[str],
    options: Set[str] = frozenset(),
    namespaces: Set[str] = frozenset(),
) -> str:
    """Defines what runtime/target.h declares. `options` are those of the configuration."""
    boundary, kernel = plan.boundary, plan.boundary.kernel
    text = kernel.vmlinux.globals["_text"].value

    def offset(key: Key) -> int:
        return kernel.places[kernel.program.functions[key]].value - text

    sites, labels = [], []
    for key in sorted(plan.redirected, key=offset):
        entry = boundary.entries[key]
        to = "plugsched_schedule, 0" if key == SCHEDULE else f"{TEXT}, {extracted.targets[key]:#x}"
        sites.append(f"{_string(key.name)}, {offset(key) + entry.offset:#x}, {to}")
        labels += [f"{offset(key) + at:#x}, {size}" for at, size in entry.labels]

    ranges, traps = [], []
    for body in bodies:
        start, flags = body.place.value - text, f"{body.changed:d}, {body.split:d}"
        ranges.append(f"{start:#x}, {start + (body.jump or 0):#x}, {body.end - text:#x}, {flags}")
        traps += [f"{address - text:#x}, {size}" for address, size in body.traps()]

    constants = [f"{at:#x}, {of.value - text:#x}, {size}" for at, of, size in extracted.constants]
    build_id = ", ".join(f"{byte:#04x}" for byte in bytes.fromhex(kernel.vmlinux.build_id))
    names = "\n\t".join(sorted(_string(f"{key.name}\n") for key in plan.redirected))
    changed = ",".join(sorted(key.name for key in plan.changed.keys() | plan.removed))
    info = [
        ("plugsched_changed", changed),
        ("plugsched_order", "applied"),  # see modfile.py
        *(("plugsched_patch", subject) for subject in subjects),
        *(("plugsched_no_effect", part) for part in plan.effect.unapplied),
        ("plugsched_not_derived", ",".join(plan.effect.not_derived)),
        *(("import_ns", namespace) for namespace in sorted(namespaces)),
    ]
    lines = (
        "#include <linux/module.h>",
        '#include "target.h"',
        _modinfo(info),
        f"const u8 plugsched_build_id[BUILD_ID_SIZE_MAX] = {{ {build_id} }};",
        f"const unsigned int plugsched_text_size = {extracted.text_size:#x};",
        f"const char plugsched_functions[] =\n\t{names};",
        f"const bool plugsched_builds_domains = {plan.effect.rebuilds_domains:d};",
        f"const unsigned int plugsched_nr_pointers = {extracted.percpu_pointers};",
        *_enumerators(plan, options),
        _array("constant", "constants", constants),
        _array("site", "sites", sites),
        _array("body", "bodies", ranges),
        _array("range", "labels", labels),
        _array("range", "traps", traps),
    )
    return "\n".join(lines)


def frame_source(frame: Frame, switch: str) -> str:
    """Defines the macros that runtime/schedule.S uses. `switch` is vmlinux's stack switch."""
    prologue = "".join(f"\t{line}\n" for line in frame.prologue)
    return (
        f".macro BUILD_VMLINUX_FRAME\n{prologue}.endm\n"
        f".macro JMP_TO_VMLINUX_SWITCH\n\tjmp {switch}\n.endm\n"
    )
