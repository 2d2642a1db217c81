# SPDX-License-Identifier: GPL-2.0
"""Stage 1: compile kernel/sched as Kbuild would for vmlinux, and gather the plugin's facts."""

import inspect
import shutil
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.kernel.scope import SCHED
from plugsched.kernel.target import Target
from plugsched.objects import facts

RUNTIME = Path(__file__).parents[1] / "runtime"
_PLUGIN_SOURCE = Path(__file__).parent / "gcc/facts.cc"


@cache
def _plugin(target: Target) -> Path:
    compiler = target.compiler()
    if not shutil.which(compiler[-1]):
        raise Error(f"{target.release} was built with {compiler[-1]}. Install that compiler.")
    headers = Path(host.run(*compiler, "-print-file-name=plugin").strip(), "include")
    if not (headers / "gcc-plugin.h").exists():
        major = host.run(*compiler, "-dumpversion").strip()
        raise Error(f"GCC's plugin headers are missing. Install gcc-{major}-plugin-dev.")

    def build(new: Path) -> None:
        with host.step("Building the GCC plugin"):
            host.run(
                "g++",
                "-shared",
                "-fPIC",
                "-fno-rtti",
                "-O1",
                "-isystem",
                headers,
                "-o",
                new / "facts.so",
                _PLUGIN_SOURCE,
            )

    key = host.digest(host.run(*compiler, "--version"), _PLUGIN_SOURCE.read_bytes())
    return host.cached(host.cache("plugin") / key, build) / "facts.so"


def _compile(target: Target, stage: Path, goals: list[str], keep: Iterable[str] = ()) -> None:
    flags = (
        *("-ffunction-sections", "-fdata-sections", f"-fplugin={_plugin(target)}"),
        f"-I{stage}/include",
        *(f"-fplugin-arg-facts-keep={name}" for name in sorted(keep)),
    )
    (stage / "include").mkdir(exist_ok=True)
    shutil.copy(RUNTIME / "plugsched.h", stage / "include")
    (stage / "Kbuild").write_text(f"obj-y += {SCHED}/\nsubdir-ccflags-y += {' '.join(flags)}\n")
    # objtool runs later, once, over what is extracted.
    arguments = ("KBUILD_BUILTIN=1", "OBJECT_FILES_NON_STANDARD=y", *goals)
    warnings = target.make(stage, *arguments, failure="kernel/sched does not compile.")
    print(warnings, end="", file=sys.stderr)


def _differs(stage: Path, original: Path, path: str | Path) -> bool:
    ours, theirs = stage / path, original / path
    return not ours.is_file() or ours.read_bytes() != theirs.read_bytes()


def _units(directory: Path) -> list[Path]:
    return sorted(
        path.relative_to(directory).with_suffix("").with_suffix(".o")
        for path in (directory / SCHED).rglob("*.c.json")
    )


def kernel_key(target: Target) -> str:
    """Changes with the kernel, and with the way that we compile for it."""
    config = (target.kbuild / "include/config/auto.conf").read_bytes()
    recipes = (inspect.getsource(inspect.getmodule(part) or part) for part in (_compile, Target))
    return host.digest(str(target.kbuild), config, str(target.vmlinux.stat().st_mtime_ns), *recipes)


def compiled(target: Target, source: Path) -> list[Path]:
    """The objects of the unedited source, each with its facts beside it.

    They are kept in the cache, so a workspace holds nothing that a new plugin could outdate.
    """
    key = host.digest(kernel_key(target), str(_plugin(target)), host.tree_digest(source))

    def fill(new: Path) -> None:
        shutil.copytree(source, new, dirs_exist_ok=True)
        with host.step("Compiling the unedited scheduler"):
            _compile(target, new, [str(new)])

    directory = host.cached(host.cache("unedited") / key, fill)
    return [directory / unit for unit in _units(directory)]


def recompiled(target: Target, stage: Path, source: Path, keep: Iterable[str]) -> list[Path]:
    """The objects of the edited source in `stage`. Untouched units are those of `source`.

    GCC emits the functions named in `keep`, and neither inlines nor clones them.
    """
    if _differs(stage, source, SCHED / "Makefile"):
        _compile(target, stage, [str(stage)], keep)
        return [stage / unit for unit in _units(stage)]

    unedited = compiled(target, source)
    edited = {
        unit: SCHED / unit.name
        for unit in unedited
        if any(_differs(stage, source, path) for path in facts.load(unit).sources)
    }
    if edited:
        _compile(target, stage, [str(unit) for unit in edited.values()], keep)
    return [stage / edited[unit] if unit in edited else unit for unit in unedited]
