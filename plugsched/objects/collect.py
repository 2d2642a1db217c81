# SPDX-License-Identifier: GPL-2.0
"""Compile the scope as Kbuild would for vmlinux, and gather the plugin's facts."""

import inspect
import json
import shutil
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import MappingProxyType

from plugsched.base import host, memo
from plugsched.edit import kconfig
from plugsched.kernel.profile import Profile
from plugsched.kernel.scope import Scope
from plugsched.kernel.target import Target
from plugsched.objects import facts, holes, toolchain

RUNTIME = Path(__file__).parents[1] / "runtime"
_INPUTS = "inputs.json"


def _compile(
    target: Target,
    stage: Path,
    units: Iterable[Path] = (),
    arguments: Iterable[str] = (),
    options: Mapping[str, str] = MappingProxyType({}),
    scope: Scope | None = None,
    is_makefile_edited: bool = False,
) -> None:
    """With no `units`, all. `arguments` are for the plugin, and `options` are new in Kconfig."""
    scope, machine = scope or target.profile.scope, target.profile.machine
    flags = (
        *("-ffunction-sections", "-fdata-sections", f"-fplugin={toolchain.of(target).plugin}"),
        *(f"-fplugin-arg-facts-{argument}" for argument in (f"scope={stage}/", *arguments)),
        *(("-include", f"{stage}/options.h") if options else ()),
    )
    (stage / "include").mkdir(exist_ok=True)
    shutil.copy(RUNTIME / "plugsched.h", stage / "include")
    (stage / "options.h").write_text(kconfig.header(options))
    parts = " ".join((f"{scope}/", *(f"{unit}.o" for unit in scope.further_units)))
    (stage / "Kbuild").write_text(f"obj-y += {parts}\nsubdir-ccflags-y += {' '.join(flags)}\n")

    # This variable comes first on the command line, so edited headers hide the kernel's own.
    tops = (f"arch/{machine}/include", "include")
    overlay = " ".join(f"-I{stage}/{top}{below}" for below in ("", "/uapi") for top in tops)
    # MODULE_LICENSE() records this path, which would otherwise differ from stage to stage.
    modfile = "modfile=$(patsubst $(KBUILD_EXTMOD)/%,%,$(addprefix $(obj)/,$(__modname)))"
    # objtool runs later, once, over what is extracted.
    variables = ["KBUILD_BUILTIN=1", "OBJECT_FILES_NON_STANDARD=y", modfile]
    # A probe of the edit's own may depend on more than the compiler, such as on an edited file.
    if not is_makefile_edited:
        variables.append(toolchain.of(target).remembered_probes)
    variables += (f"NOSTDINC_FLAGS=-nostdinc {overlay}", *kconfig.make_variables(options))
    goals = [*map(str, units)] or ["." if target.profile.runs_in_module_directory else str(stage)]
    warnings = target.make(stage, *variables, *goals, failure=f"{scope} does not compile.")
    print(warnings, end="", file=sys.stderr)


def _layouts(profile: Profile, units: Iterable[Path]) -> str:
    """What gcc/layouts.h reads."""
    records = {n: r for unit in units for n, r in facts.load(unit, profile.scope).records.items()}
    lines = [f"owner {name}" for name in (*profile.owners.values(), *profile.topology)]
    lines += [f"freed {name}" for name in profile.topology]
    lines += [f"static {name}" for name in profile.static_owners]
    for g in profile.guards:
        lines += [f"guard {g.function} {g.argument} {g.failure} {g.check} {' '.join(g.records)}"]
    for number, name in enumerate(profile.growing):
        if record := records.get(name):
            lines += [f"record {name} {number} {record.size} {record.align}"]
            lines += [f"field {field} {at} {size}" for field, (at, size) in record.fields.items()]
            # Nothing lists the structs of the topology, so their padding could not be wiped.
            if name not in profile.topology and (banks := holes.banks(record)):
                lines += [f"holes {name} {banks.size} {banks.align}"]
    return "".join(f"{line}\n" for line in lines)


def _differs(stage: Path, original: Path, path: str | Path) -> bool:
    ours, theirs = stage / path, original / path
    return not ours.is_file() or ours.read_bytes() != theirs.read_bytes()


def _units(directory: Path, scope: Scope) -> list[Path]:
    own = (directory / scope.directory).rglob("*.c.json")
    further = (directory / f"{unit}.o" for unit in scope.further_units)
    return [*sorted(path.with_suffix("").with_suffix(".o") for path in own), *further]


def kernel_key(target: Target) -> str:
    """Changes with the kernel, with its compiler, and with the way that we compile for it."""
    return host.digest(
        str(target.kbuild),
        (target.kbuild / "include/config/auto.conf").read_bytes(),
        str(target.vmlinux.stat().st_mtime_ns),
        *target.variables,
        toolchain.of(target).identity,
        toolchain.of(target).remembered_probes,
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
            _compile(target, new)
        units = {str(unit.relative_to(new)): facts.load(unit, scope) for unit in _units(new, scope)}
        headers = sorted({str(target.kbuild / name) for u in units.values() for name in u.headers})
        sources = {name: unit.sources for name, unit in units.items()}
        inputs = {"sources": sources, "headers": headers, "digest": _digest(headers)}
        (new / _INPUTS).write_text(json.dumps(inputs))

    # Which of the kernel's headers matter is known only after a compilation.
    key = host.digest(kernel_key(target), host.tree_digest(source), inspect.getsource(_unedited))
    key = host.digest(key, *(file for file in scope.files if (source / file).exists()))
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


def _sources(directory: Path) -> dict[Path, list[str]]:
    by_name = json.loads((directory / _INPUTS).read_text())["sources"]
    return {directory / name: files for name, files in by_name.items()}


def _directory_of(unit: Path) -> Path:
    return next(above for above in unit.parents if (above / _INPUTS).exists())


def sources_of(unit: Path) -> list[str]:
    """The files of the scope that went into one of those objects."""
    return _sources(_directory_of(unit))[unit]


def sources(target: Target, source: Path) -> dict[Path, list[str]]:
    """Each of those objects, with its sources."""
    return _sources(_unedited(target, source))


def compiled_apart(
    target: Target, file: str, before: Path, after: Path, options: Mapping[str, str]
) -> tuple[Path, Path]:
    """The objects of one further file, in two copies of the source that have its Makefile."""
    unit, scope = Path(file).with_suffix(".o"), Scope(Path(file).parent)
    _compile(target, before, [unit], scope=scope)
    (after / "layouts").write_text(_layouts(target.profile, [before / unit]))
    _compile(target, after, [unit], [f"layouts={after}/layouts"], options, scope)
    return before / unit, after / unit


def recompiled(
    target: Target,
    stage: Path,
    source: Path,
    keep: Iterable[str],
    options: Mapping[str, str] = MappingProxyType({}),
) -> list[Path]:
    """The objects of the edited source in `stage`. Untouched units are those of `source`.

    GCC emits the functions named in `keep`, and neither inlines nor clones them. It
    keeps every read and write of the variables named there.
    """
    profile, unedited = target.profile, sources(target, source)
    stamps = list(map(memo.stamp, unedited))
    layouts = memo.kept(lambda: _layouts(profile, unedited), "layouts", stamps, profile)
    (stage / "layouts").write_text(layouts)
    scope = profile.scope
    arguments = [f"layouts={stage}/layouts", *(f"keep={name}" for name in sorted(keep))]

    # Kbuild reads a file of its own name in place of the Makefile.
    is_replaced = (stage / scope.directory / "Kbuild").exists()
    if is_replaced or _differs(stage, source, scope.directory / "Makefile"):
        _compile(target, stage, (), arguments, options, is_makefile_edited=True)
        return _units(stage, scope)

    edited = {
        unit: unit.relative_to(_directory_of(unit))
        for unit, files in unedited.items()
        if any(_differs(stage, source, path) for path in files)
    }
    if edited:
        _compile(target, stage, edited.values(), arguments, options)
    return [stage / edited[unit] if unit in edited else unit for unit in unedited]
