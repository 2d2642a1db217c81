# SPDX-License-Identifier: GPL-2.0
"""A workspace's compile_commands.json, for editors and static checkers."""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from plugsched.kernel.profile import LINUX_6_12
from plugsched.kernel.scope import Scope
from plugsched.objects.collect import RUNTIME, sources_of

NAME = "compile_commands.json"
_OURS = ("-fplugin", "-Wp,-MMD", "-fdebug-prefix-map", "-ffile-prefix-map")


def _flags(unit: Path) -> list[str]:
    """The compiler and the options that Kbuild recorded, less those for plugsched's own use."""
    recorded = unit.with_name(f".{unit.name}.cmd").read_text().split("\n")[0]
    words = shlex.split(recorded.partition(" := ")[2])
    stage = next(w for w in words if w.startswith("-fplugin-arg-facts-scope=")).partition("=")[2]
    return [w for w in words[: words.index("-c")] if not w.startswith((*_OURS, f"-I{stage}"))]


def _entries(
    root: Path, baseline: Path, unit: Path, scope: Scope
) -> Iterator[tuple[Path, list[str]]]:
    main = f"{scope}/{unit.stem}.c"
    # The baseline has the private headers that kernel/sched reaches through "../".
    flags = [
        *_flags(unit),
        "-iquote",
        str(baseline / scope.directory),
        "-idirafter",
        str(RUNTIME),
    ]
    flags += ["-iquote", str(root / scope.directory)]
    yield root / main, flags

    # A file such as rt.c is part of a unit, and needs the headers that the unit brings.
    includes = re.findall(r'^#\s*include ([<"])(.*\.h)[>"]', (baseline / main).read_text(), re.M)
    headers = (
        name if quote == "<" else str(root / scope.directory / name) for quote, name in includes
    )
    flags = flags + [word for header in headers for word in ("-include", header)]
    for source in sources_of(unit):
        if source.endswith(".c") and source != main:
            yield root / source, flags


def text(
    root: Path, baseline: Path, kbuild: Path, units: list[Path], scope: Scope = LINUX_6_12.scope
) -> str:
    entries = [
        {"directory": str(kbuild), "file": str(file), "arguments": [*flags, "-c", str(file)]}
        for unit in units
        for file, flags in _entries(root, baseline, unit, scope)
    ]
    return json.dumps(entries, indent=1) + "\n"
