# SPDX-License-Identifier: GPL-2.0
"""Compile the scope as Kbuild would for vmlinux, and gather the plugin's facts."""

import inspect
import json
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from plugsched.base import host
from plugsched.kernel.scope import Scope
from plugsched.kernel.target import Target
from plugsched.objects import facts, toolchain

RUNTIME = Path(__file__).parents[1] / "runtime"
_INPUTS = "inputs.json"


def _compile(target: Target, stage: Path, goals: list[str], keep: Iterable[str] = ()) -> None:
    scope = target.profile.scope
    flags = (
        *("-ffunction-sections", "-fdata-sections", f"-fplugin={toolchain.of(target).plugin}"),
        f"-fplugin-arg-facts-scope={scope}/",
        f"-I{stage}/include",
        *(f"-fplugin-arg-facts-keep={name}" for name in sorted(keep)),
    )
    (stage / "include").mkdir(exist_ok=True)
    shutil.copy(RUNTIME / "plugsched.h", stage / "include")
    (stage / "Kbuild").write_text(f"obj-y += {scope}/\nsubdir-ccflags-y += {' '.join(flags)}\n")
    # MODULE_LICENSE() records this path, which would otherwise differ from stage to stage.
    modfile = "modfile=$(patsubst $(KBUILD_EXTMOD)/%,%,$(addprefix $(obj)/,$(__modname)))"
    # objtool runs later, once, over what is extracted.
    arguments = ("KBUILD_BUILTIN=1", "OBJECT_FILES_NON_STANDARD=y", modfile, *goals)
    warnings = target.make(stage, *arguments, failure=f"{scope} does not compile.")
    print(warnings, end="", file=sys.stderr)


def _differs(stage: Path, original: Path, path: str | Path) -> bool:
    ours, theirs = stage / path, original / path
    return not ours.is_file() or ours.read_bytes() != theirs.read_bytes()


def _units(directory: Path, scope: Scope) -> list[Path]:
    return sorted(
        path.with_suffix("").with_suffix(".o")
        for path in (directory / scope.directory).rglob("*.c.json")
    )


def kernel_key(target: Target) -> str:
    """Changes with the kernel, with its compiler, and with the way that we compile for it."""
    return host.digest(
        str(target.kbuild),
        (target.kbuild / "include/config/auto.conf").read_bytes(),
        str(target.vmlinux.stat().st_mtime_ns),
        *target.variables,
        toolchain.of(target).identity,
        inspect.getsource(_compile),
        inspect.getsource(Target.make),
    )


def _digest(headers: list[str]) -> str:
    files = map(Path, headers)
    return host.digest(*(path.read_bytes() if path.exists() else b"gone" for path in files))


def _unedited(target: Target, source: Path) -> Path:
    scope = target.profile.scope

    def fill(new: Path) -> None:
        shutil.copytree(source, new, dirs_exist_ok=True)
        with host.step("Compiling the unedited scheduler"):
            _compile(target, new, [str(new)])
        units = {unit.stem: facts.load(unit, scope) for unit in _units(new, scope)}
        paths = {target.kbuild / name for unit in units.values() for name in unit.headers}
        headers = sorted(str(path) for path in paths if not path.is_relative_to(new))
        sources = {name: unit.sources for name, unit in units.items()}
        inputs = {"sources": sources, "headers": headers, "digest": _digest(headers)}
        (new / _INPUTS).write_text(json.dumps(inputs))

    # Which of the kernel's headers matter is known only after a compilation.
    key = host.digest(kernel_key(target), host.tree_digest(source), inspect.getsource(_unedited))
    while True:
        directory = host.cached(host.cache("unedited") / key, fill)
        inputs = json.loads((directory / _INPUTS).read_text())
        if (now := _digest(inputs["headers"])) == inputs["digest"]:
            return directory
        key = host.digest(key, now)


def compiled(target: Target, source: Path) -> list[Path]:
    """The objects of the unedited source, each with its facts beside it.

    They are kept in the cache, so a workspace holds nothing that a new plugin could outdate.
    """
    return _units(_unedited(target, source), target.profile.scope)


def sources(target: Target, source: Path) -> dict[Path, list[str]]:
    """Each of those objects, with the files of the scope that went into it."""
    directory = _unedited(target, source)
    by_name = json.loads((directory / _INPUTS).read_text())["sources"]
    return {unit: by_name[unit.stem] for unit in _units(directory, target.profile.scope)}


def recompiled(target: Target, stage: Path, source: Path, keep: Iterable[str]) -> list[Path]:
    """The objects of the edited source in `stage`. Untouched units are those of `source`.

    GCC emits the functions named in `keep`, and neither inlines nor clones them. It
    keeps every read and write of the variables named there.
    """
    scope = target.profile.scope
    # Kbuild reads a file of its own name in place of the Makefile.
    is_replaced = (stage / scope.directory / "Kbuild").exists()
    if is_replaced or _differs(stage, source, scope.directory / "Makefile"):
        _compile(target, stage, [str(stage)], keep)
        return _units(stage, scope)

    unedited = sources(target, source)
    edited = {
        unit: scope.directory / unit.name
        for unit, files in unedited.items()
        if any(_differs(stage, source, path) for path in files)
    }
    if edited:
        _compile(target, stage, [str(unit) for unit in edited.values()], keep)
    return [stage / edited[unit] if unit in edited else unit for unit in unedited]
