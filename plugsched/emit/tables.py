# SPDX-License-Identifier: GPL-2.0
"""Write the source that tells the runtime about one kernel and one edit.

Of the user's text only symbol names and patch subjects get here, each through _string().
"""

import re
from collections.abc import Sequence

from plugsched.analysis.boundary import SCHEDULE
from plugsched.analysis.plan import Plan
from plugsched.analysis.reach import Body
from plugsched.emit.extract import TEXT, Extracted
from plugsched.emit.schedule import Frame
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


def target_source(
    plan: Plan, extracted: Extracted, bodies: list[Body], subjects: Sequence[str]
) -> str:
    """Defines what runtime/target.h declares."""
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

    enumerators = kernel.program.facts["build_policy"].enumerators
    states = (
        f"const int plugsched_scx_{state.lower()} = {enumerators.get(f'SCX_OPS_{state}', 0)};"
        for state in ("DISABLING", "DISABLED")
    )
    build_id = ", ".join(f"{byte:#04x}" for byte in bytes.fromhex(kernel.vmlinux.build_id))
    names = "\n\t".join(sorted(_string(f"{key.name}\n") for key in plan.redirected))
    changed = ",".join(sorted(key.name for key in plan.changed.keys() | plan.removed))
    lines = (
        "#include <linux/module.h>",
        '#include "target.h"',
        f"MODULE_INFO(plugsched_changed, {_string(changed)});",
        *(f"MODULE_INFO(plugsched_patch, {_string(subject)});" for subject in subjects),
        f"const u8 plugsched_build_id[BUILD_ID_SIZE_MAX] = {{ {build_id} }};",
        f"const unsigned int plugsched_text_size = {extracted.text_size:#x};",
        f"const char plugsched_functions[] =\n\t{names};",
        *states,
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
