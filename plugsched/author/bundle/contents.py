# SPDX-License-Identifier: GPL-2.0
"""Choose the parts of a kernel's source, build tree and vmlinux that a build can need."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from plugsched.base import elf
from plugsched.edit import kconfig
from plugsched.edit.linux import LEFT_OUT, SEARCHED_DIRECTORIES, Linux
from plugsched.kernel.profile import Profile, matches
from plugsched.kernel.target import Target
from plugsched.kernel.vmlinux import Vmlinux

_OBJTOOL = "tools/objtool/objtool*"
_WORD = re.compile(rb"\w+")
_BY_PRODUCTS = ("*.o", "*.a", "*.cmd", "*.d", "*.pyc")


def _files(root: Path, places: Iterable[str]) -> Iterator[str]:
    """By their paths from `root`. A place may be a link to a directory, or missing."""
    for place in places:
        below = (Path(d, name) for d, _, names in os.walk(root / place) for name in names)
        for path in (root / place, *below):
            if path.is_file() and not matches(path.name, _BY_PRODUCTS):
                yield str(path.relative_to(root))


def build_tree(target: Target, work: Path) -> dict[str, Path]:
    """What Kbuild needs for a module: generated files in output/, and the others in headers/."""
    machine, sources = f"arch/{target.profile.machine}", target.source_of_kbuild()
    both = ("include", f"{machine}/include", "scripts")
    generated = (".config", "Module.symvers", f"{machine}/module.lds", *both)
    objtool = (str(path.relative_to(target.kbuild)) for path in target.kbuild.glob(_OBJTOOL))
    makefiles = (str(path.relative_to(sources)) for path in sources.glob(f"{machine}/Makefile*"))
    found = {
        f"output/{n}": target.kbuild / n for n in _files(target.kbuild, (*generated, *objtool))
    }
    found |= {f"headers/{n}": sources / n for n in _files(sources, ("Makefile", *makefiles, *both))}
    # Debian's headers name their compiler there. The bundle brings its own.
    if (variables := target.kbuild / ".kernelvariables").exists():
        text = re.sub(r".*\boverride CROSS_COMPILE\b.*", "", variables.read_text())
        (work / variables.name).write_text(text)
        found[f"output/{variables.name}"] = work / variables.name
    return found


def slim_vmlinux(original: Path, path: Path) -> None:
    """Without relocations and debug information, but for the names of the source files."""

    def slim(section: elf.Section) -> elf.Section:
        if section.name in (".debug_str", ".debug_line_str"):
            if section.flags & elf.SHF_COMPRESSED:
                return elf.Section("", elf.SHT_PROGBITS)
            names = (name for name in bytes(section.data).split(b"\0") if name.endswith(b".c"))
            return replace(section, data=b"\0".join((b"", *names, b"")))
        is_unused = section.name.startswith((".debug_", ".BTF")) or section.type == elf.SHT_RELA
        # Symbols name their sections by number, so each keeps its place.
        return elf.Section("", elf.SHT_PROGBITS) if is_unused else replace(section, align=1)

    file = elf.read(original)
    path.write_bytes(elf.write([slim(section) for section in file.sections], file.machine))


def _first_mentions(linux: Linux, names: list[str], words: set[bytes]) -> dict[str, list[str]]:
    """Each of the files, with the words that none before it has."""
    found = {}
    for name in names:
        is_code = name.endswith((".c", ".h", ".S"))
        new = words.intersection(_WORD.findall((linux.tree / name).read_bytes())) if is_code else ()
        words.difference_update(new)
        found[name] = sorted(word.decode() for word in new)
    return found


def source(linux: Linux, profile: Profile, vmlinux: Vmlinux, root: Path) -> dict[str, Path]:
    """All that an edit may change or include, and an index of the rest. It fills `root`."""
    machine = f"arch/{profile.machine}"
    whole = ("include/*", f"{machine}/include/*", "init/*", "kernel/*", "scripts/*")

    def is_needed(name: str) -> bool:
        if matches(name, whole) or kconfig.is_kconfig(name):
            return True
        is_unit = name.endswith(".c") and matches(name, profile.further_units)
        return is_unit and vmlinux.was_built_from(name)

    places = (*SEARCHED_DIRECTORIES, "Documentation", "Kconfig", "samples", "scripts", "usr")
    names = sorted(_files(linux.tree, places))
    needed = list(filter(is_needed, names))
    for name in needed:
        linux.supply(name, root)
    linux.supply_neighbours((name for name in needed if name.endswith((".c", ".h"))), root)
    kept = set(_files(root, "."))

    headers = (root / name for name in kept if name.endswith(".h"))
    words = {word for header in headers for word in _WORD.findall(header.read_bytes())}
    ours = (n for n in names if n.partition("/")[0] in SEARCHED_DIRECTORIES and n not in kept)
    rest = [name for name in ours if not name.startswith("arch/") or name.startswith(machine)]
    (root / LEFT_OUT).write_text(json.dumps(linux.left_out | _first_mentions(linux, rest, words)))
    # The copies have lost their modes, and Kconfig runs scripts.
    return {LEFT_OUT: root / LEFT_OUT} | {name: linux.tree / name for name in kept}
