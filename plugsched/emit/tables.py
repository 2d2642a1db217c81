# SPDX-License-Identifier: GPL-2.0
"""Write the source that tells the runtime about one kernel and one edit.

Of the user's text only names and patch subjects get here, each through _string(), and a
timer's constants, which timers.py has matched.
"""

import re
from collections.abc import Iterable, Iterator, Sequence, Set

from plugsched.analysis import sides, values
from plugsched.analysis.boundary import SCHEDULE
from plugsched.analysis.plan import Plan
from plugsched.analysis.reach import Body
from plugsched.analysis.timers import Timer
from plugsched.arch.interface import Frame
from plugsched.base.errors import Error, printable
from plugsched.emit.extract import TEXT, Extracted
from plugsched.objects import holes
from plugsched.objects.atoms import Key


def _string(text: str) -> str:
    data = text.encode(errors="replace")
    return '"' + re.sub(rb"[^\w.]", lambda byte: b"\\%03o" % ord(byte.group()), data).decode() + '"'


def _lines(name: str, lines: Iterable[str]) -> str:
    text = "".join(f"\n\t{_string(line + chr(10))}" for line in lines)
    return f'const char plugsched_{name}[] = ""{text};'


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


def _values(plan: Plan, published: dict[Key, str]) -> Iterator[str]:
    kernel, program = plan.boundary.kernel, plan.program

    def offset(key: Key) -> int:
        symbol = kernel.symbol(key)
        assert symbol, "refusals.check() has found every symbol"
        return symbol.value - kernel.vmlinux.globals["_text"].value

    def row(cell: values.Cell) -> str:
        if isinstance(cell.new, int):
            new = f"NULL, {cell.new:#x}"
        else:
            new = (
                f"{published[cell.new]}, 0"
                if cell.new in published
                else f"_text, {offset(cell.new):#x}"
            )
        place = f"{offset(cell.variable) + cell.offset:#x}, {cell.size}"
        return f"{place}, {cell.old is None:d}, {cell.old or 0:#x}, {new}"

    yield from (f"extern char {name}[];" for name in published.values())
    yield _array("value", "values", list(map(row, plan.cells)))
    yield _array("initcall", "initcalls", [f"(void *){published[key]}" for key in plan.initcalls])

    rows = [
        f"PLUGSCHED_{t.kind.upper()}, {_string(t.path)}, {published[t.key]}, {t.count}"
        for t in plan.tables
    ]
    yield _array("table", "tables", rows)

    features = values.features(kernel.program, program)
    rows = [
        f"{f.default:d}, {f.former_default:d}, {-1 if f.former is None else f.former}"
        for f in features
    ]
    yield _array("feature", "features", rows)
    for role in ("bits", "keys"):
        key = values.feature_key(program, role)
        address = published[key] if key and features else "NULL"
        yield f"void *const plugsched_feature_{role} = {address};"


def _sides(plan: Plan, extracted: Extracted) -> Iterator[str]:
    found, units = sides.find(plan.program), plan.boundary.kernel.program.facts.values()
    layouts = {name: record for unit in units for name, record in unit.records.items()}
    banks = {s.id: holes.banks(layouts[name]) for name, s in found.records.items() if s.in_hole}
    by_id = {side.id: side for side in found.records.values()}
    rows = []
    for number in range(max(by_id, default=-1) + 1):
        side = by_id.get(number)
        lists = side.members.get("list_head", []) if side else []
        shape = f"{side.size}, {side.align}" if side else "0, 1"
        row = f"{shape}, {len(lists)}, (const u32[]){{ {', '.join(map(str, lists))} }}"
        own = banks.get(number)
        rows.append(f"{row}, true, {{ {own.offsets[0]}, {own.offsets[1]} }}" if own else row)
    yield _array("shape", "shapes", rows)
    yield _array("hole_use", "hole_uses", [", ".join(map(str, use)) for use in extracted.hole_uses])

    def timer_row(timer: Timer) -> str:
        callback = extracted.published[timer.callback] if timer.callback else "NULL"
        return f"{timer.side}, {timer.offset}, {callback}, {timer.clock}, {timer.mode}"

    yield _array("timer", "timers", list(map(timer_row, plan.timers)))
    parts = ((kind.upper(), *part) for kind, own in found.owners.items() for part in own)
    yield _array(
        "part", "parts", [f"PLUGSCHED_{kind}, {at}, {number}" for kind, at, number in parts]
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
    notes: Sequence[tuple[str, str]] = (),
) -> str:
    """Defines what runtime/target.h declares. `options` are those of the configuration.

    `notes` are further entries for the modinfo.
    """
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

    waiting = {p for key in plan.waited_in[0] for p in kernel.program.functions[key].parts()}
    places = (body.place for body in bodies if body.atom in waiting)
    waits = [f"_text, {place.value - text:#x}, {place.size}" for place in places]
    waits += [f"{TEXT}, {at:#x}, {size}" for at, size in extracted.waits]
    parameters = [f"{_string(p.name)}, {_string(p.handler)}" for p in plan.boot_parameters]

    constants = [f"{at:#x}, {of.value - text:#x}, {size}" for at, of, size in extracted.constants]
    build_id = ", ".join(f"{byte:#04x}" for byte in bytes.fromhex(kernel.vmlinux.build_id))
    changed = ",".join(sorted(key.name for key in plan.changed.keys() | plan.removed))
    info = [
        ("plugsched_changed", changed),
        ("plugsched_order", "applied"),  # see modfile.py
        *(("plugsched_patch", subject) for subject in subjects),
        *(("plugsched_no_effect", part) for part in plan.effect.unapplied),
        ("plugsched_not_derived", ",".join(plan.effect.not_derived)),
        *notes,
        *(("import_ns", namespace) for namespace in sorted(namespaces)),
    ]
    lines = (
        *(("#include <linux/hrtimer.h>",) if plan.timers else ()),
        '#include "target.h"',
        "extern char _text[];",
        _modinfo(info),
        f"const u8 plugsched_build_id[] = {{ {build_id} }};",
        f"const unsigned int plugsched_text_size = {extracted.text_size:#x};",
        _lines("functions", sorted(key.name for key in plan.redirected)),
        _lines("patches", map(printable, subjects)),
        f"const bool plugsched_builds_queues = {plan.rebuilds_queues:d};",
        f"const bool plugsched_builds_domains = {plan.effect.rebuilds_domains:d};",
        f"const unsigned int plugsched_nr_pointers = {extracted.percpu_pointers};",
        f"const bool plugsched_weighs_tasks = {plan.effect.reweighs_tasks:d};",
        *_enumerators(plan, options),
        *_values(plan, extracted.published),
        *_sides(plan, extracted),
        _array("constant", "constants", constants),
        _array("wait", "waits", waits),
        _array("parameter", "parameters", parameters),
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
        "#define REDIRECTS_SCHEDULE\n"
        f".macro BUILD_VMLINUX_FRAME\n{prologue}.endm\n"
        f".macro JMP_TO_VMLINUX_SWITCH\n\tjmp {switch}\n.endm\n"
    )
