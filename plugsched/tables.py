# SPDX-License-Identifier: GPL-2.0
"""Write the source that tells the runtime about one kernel and one edit.

Of the user's text only symbol names get here, each through _string().
"""

from .analyse import SCHEDULE
from .atoms import Key
from .extract import TEXT, Extracted
from .plan import Plan
from .schedule import Frame


def _string(text: str) -> str:
    plain = (c if c.isascii() and (c.isalnum() or c in "_.") else f"\\{ord(c):03o}" for c in text)
    return f'"{"".join(plain)}"'


def _array(kind: str, name: str, rows: list[str]) -> str:
    body = "".join(f"\t{{ {row} }},\n" for row in rows)
    return (
        f"const struct plugsched_{kind} plugsched_{name}[] = {{\n{body}}};\n"
        f"const unsigned int plugsched_nr_{name} = {len(rows)};\n"
    )


def target_source(plan: Plan, extracted: Extracted) -> str:
    """Defines what runtime/target.h declares."""
    boundary, kernel = plan.boundary, plan.boundary.kernel
    old, text = kernel.program.functions, kernel.vmlinux.globals["_text"].value

    def offset(key: Key) -> int:
        return kernel.places[old[key]].value - text

    sites, labels, bodies = [], [], []
    redirected = sorted(plan.redirected, key=offset)
    for key in redirected:
        entry = boundary.entries[key]
        to = "plugsched_schedule, 0" if key == SCHEDULE else f"{TEXT}, {extracted.targets[key]:#x}"
        sites.append(f"{_string(key.name)}, {offset(key) + entry.offset:#x}, {to}")
        labels += [f"{offset(key) + at:#x}, {size}" for at, size in entry.labels]

    # No task can be stopped in the upper half of __schedule(), and all are in the lower.
    parts = [(key, part) for key in plan.retired - {SCHEDULE} for part in old[key].parts()]
    placed = [(kernel.places[part], key, part) for key, part in parts if part in kernel.places]
    for place, key, part in sorted(placed, key=lambda item: item[0].value):
        start = place.value - text
        is_entered = key in plan.redirected and part is old[key]
        dead = start + (boundary.entries[key].offset if is_entered else 0)
        is_changed = str(key in plan.changed or key in plan.removed).lower()
        bodies.append(f"{start:#x}, {dead:#x}, {start + place.size:#x}, {is_changed}")

    build_id = ", ".join(f"{byte:#04x}" for byte in bytes.fromhex(kernel.vmlinux.build_id))
    names = "\n\t".join(_string(f"{name}\n") for name in sorted(key.name for key in redirected))
    return "\n".join((
        '#include "target.h"\n',
        f"const u8 plugsched_build_id[BUILD_ID_SIZE_MAX] = {{ {build_id} }};",
        f"const unsigned int plugsched_text_size = {extracted.text_size:#x};",
        f"const char plugsched_functions[] =\n\t{names};\n",
        _array("site", "sites", sites),
        _array("label", "labels", labels),
        _array("body", "bodies", bodies),
    ))  # fmt: skip


def frame_source(frame: Frame, schedule: str) -> str:
    """Defines the macros that runtime/schedule.S uses. `schedule` names vmlinux's function."""
    prologue = "".join(f"\t{line}\n" for line in frame.prologue)
    return (
        f".macro BUILD_VMLINUX_FRAME\n{prologue}.endm\n"
        f".macro JMP_TO_VMLINUX_SWITCH\n\tjmp {schedule}+{frame.switch:#x}\n.endm\n"
    )
