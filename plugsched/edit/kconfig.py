# SPDX-License-Identifier: GPL-2.0
"""Give the Kconfig options that an edit adds their values, with the kernel's own conf program."""

import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error, Refusal
from plugsched.edit.linux import Linux
from plugsched.kernel.target import Target

_ENTRY = re.compile(r"^\s*(?:menu)?config\s+(\w+)", re.MULTILINE)
_SETTING = re.compile(r"(?:CONFIG_)?(\w+)=(.*)", re.ASCII)
_PLAIN = re.compile(r"[ymn]|-?\d+|0x[0-9a-fA-F]+")


def is_kconfig(file: str) -> bool:
    return Path(file).name.startswith("Kconfig")


def setting(text: str) -> tuple[str, str]:
    """OPTION=VALUE, as a name and the value that a .config would have."""
    found = _SETTING.fullmatch(text)
    if not found or not text.isprintable():
        raise Error(f"{text!r} is no setting. Give --config as OPTION=VALUE, such as SCHED_MINE=y.")
    name, value = found.groups()
    if _PLAIN.fullmatch(value):
        return name, value
    bare = value[1:-1] if re.fullmatch(r'".*"', value) else value
    return name, '"' + re.sub(r'["\\]', r"\\\g<0>", bare) + '"'


def _values(config: str) -> dict[str, str]:
    return dict(re.findall(r"^CONFIG_(\w+)=(.*)", config, re.MULTILINE))


def _resolved(
    target: Target, linux: Linux, files: Mapping[str, Path], settings: Mapping[str, str]
) -> dict[str, str]:
    """What 'make olddefconfig' gives. conf takes a file from its directory, or else from Linux."""
    with host.scratch() as work:
        for name, path in files.items():
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, work / name)
        lines = "".join(f"CONFIG_{name}={value}\n" for name, value in settings.items())
        (work / ".config").write_text((target.kbuild / ".config").read_text() + lines)
        machine = target.profile.machine
        tools = {name: target.tool(name) for name in ("CC", "LD", "NM", "OBJCOPY")}
        host.run(
            *(target.kbuild / "scripts/kconfig/conf", "-s", "--olddefconfig", "Kconfig"),
            cwd=work,
            env={"srctree": str(linux.tree), "ARCH": machine, "SRCARCH": machine, **tools},
            failure="Kconfig rejects the edit. Mend it:",
            inherit=False,
        )
        return _values((work / ".config").read_text())


def _entries(root: Path, files: Iterable[str]) -> set[str]:
    paths = (root / name for name in files if (root / name).is_file())
    return {name for path in paths for name in _ENTRY.findall(path.read_text(errors="replace"))}


def resolve(
    target: Target, linux: Linux, stage: Path, files: Sequence[str], settings: Mapping[str, str]
) -> dict[str, str]:
    """The new options that are on. `files` are the Kconfig files that differ in `stage`.

    The rest of the kernel was compiled with its own options, so none of those may change.
    """
    if not files and not settings:
        return {}
    new = _entries(stage, files) - _entries(linux.tree, files) if files else set()
    running = _values((target.kbuild / "include/config/auto.conf").read_text())
    problems = [
        f"--config {name}: the edit adds no such option, and the kernel's own cannot change. "
        "Leave it out."
        for name, value in settings.items()
        if name not in new and running.get(name, "n").strip('"') != value.strip('"')
    ]
    if problems or not files:
        Refusal.of(problems)
        return {}

    # Both runs probe this host's tools, so only their difference says what the edit does.
    before = _resolved(target, linux, {}, {})
    wanted = {name: value for name, value in settings.items() if name in new}
    after = _resolved(target, linux, {n: stage / n for n in files if (stage / n).exists()}, wanted)
    problems = [
        f"{files[0]}: CONFIG_{name} would go from {before.get(name, 'n')} to "
        f"{after.get(name, 'n')}, but the rest of the kernel keeps its value. Leave that file "
        "out with --without, or turn the option that causes it off with --config."
        for name in (before.keys() | after.keys()) - new
        if before.get(name) != after.get(name)
    ]
    problems += [
        f"--config {name}={value}: Kconfig makes it {after.get(name, 'n')}. "
        "Look at its type, its range and what it depends on."
        for name, value in wanted.items()
        if after.get(name, "n").strip('"') != value.strip('"')
    ]
    problems += [
        f"CONFIG_{name} is m, but a scheduler cannot load modules. Give --config {name}=y."
        for name in new
        if after.get(name) == "m"
    ]
    Refusal.of(problems)
    return {name: value for name, value in after.items() if name in new}


def header(options: Mapping[str, str]) -> str:
    """As autoconf.h has them."""
    return "".join(f"#define CONFIG_{n} {1 if v == 'y' else v}\n" for n, v in options.items())


def make_variables(options: Mapping[str, str]) -> list[str]:
    """Without the strings, which make would expand."""
    return [f"CONFIG_{name}={value}" for name, value in options.items() if _PLAIN.fullmatch(value)]
