# SPDX-License-Identifier: GPL-2.0
"""Build the patched kernel in the cache, doing only what its inputs call for."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error, note

from . import patches, series
from .linux import ROOT, Linux, link, locate

FLAVOURS = {
    "default": [],
    "lockdep": ["lockdep.config"],
    "torture": ["lockdep.config", "torture.config"],
    "hardened": ["hardened.config"],
    "ext": ["ext.config"],
    "unpatched": ["unpatched.config"],
}
# The series only adds fields and flags here, which nothing uses without it. Keeping them lets
# the unpatched kernel reuse nearly every object of the default one.
_KEPT_WHEN_UNPATCHED = ("include/linux/sched.h", "include/linux/cgroup-defs.h")
_TOP_KCONFIG = "Kconfig.top"
Command = tuple[str | Path, ...]
BUILDER = {"KBUILD_BUILD_USER": "schedkit", "KBUILD_BUILD_HOST": "schedkit"}


def sync_source(linux: Linux, fingerprint: str) -> Path:
    """Bring the patched source up to date, touching only files whose text changes."""
    source, record = linux.cache / "src", linux.cache / "src.json"
    known = json.loads(record.read_text()) if record.exists() else {"linux": "", "patched": []}
    with series.touched_files(ROOT, linux) as tree:
        wanted = {path: tree / path for path in host.git(tree, "ls-files").split()}
        # A file that the series once touched stays ours to restore. Relinking it would
        # bring back an old timestamp, and Kbuild would keep the stale object.
        patched = sorted({*known["patched"], *wanted})
        host.write_atomically(record, json.dumps({**known, "patched": patched}).encode())
        if known["linux"] != fingerprint:
            ours = (f"--exclude=/{path}" for path in patched)
            linux.copy_to(source, "--delete", f"--link-dest={linux.pristine}", *ours)
        for path in patched:
            _update(source / path, wanted.get(path, linux.pristine / path))
    host.write_atomically(record, json.dumps({"linux": fingerprint, "patched": patched}).encode())
    return source


def _update(target: Path, source: Path) -> None:
    if not source.exists():
        target.unlink(missing_ok=True)
    elif not target.exists() or target.read_bytes() != source.read_bytes():
        target.parent.mkdir(parents=True, exist_ok=True)
        host.write_atomically(target, source.read_bytes())


@contextmanager
def _replaced(source: Path, files: Mapping[str, Path]) -> Iterator[None]:
    """In place, because Kbuild reuses no object whose source had another path."""
    added = {path for path in files if not (source / path).exists()}
    saved = {p: ((source / p).read_bytes(), (source / p).stat()) for p in files if p not in added}
    try:
        for path, replacement in files.items():
            _update(source / path, replacement)
        yield
    finally:
        for path in added:
            (source / path).unlink(missing_ok=True)
        for path, (text, stat) in saved.items():
            host.write_atomically(source / path, text)
            os.utime(source / path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def make_command(source: Path, output: Path) -> Command:
    """The start of any make command for that tree, which may have a top Kconfig file of its own."""
    kconfig = (f"KBUILD_KCONFIG={path}" for path in output.glob(_TOP_KCONFIG))
    return ("make", f"-j{host.JOBS}", "-C", source, f"O={output}", *kconfig)


def configure_from_nothing(make: Command, output: Path, fragments: str) -> None:
    (output / "fragments.config").write_text(fragments)
    host.run(*make, "allnoconfig", env={"KCONFIG_ALLCONFIG": f"{output}/fragments.config"})


def _configure(make: Command, output: Path, base: str | None, fragments: str) -> None:
    if base is None:
        configure_from_nothing(make, output, fragments)
    else:
        (output / ".config").write_text(f"{base}\n{fragments}")
        host.run(*make, "olddefconfig")
    asked = dict(re.findall(r"^(?:# )?(CONFIG_\w+)(?:=(.*)| is not set)", fragments, re.MULTILINE))
    got = (output / ".config").read_text().splitlines()
    if lost := [name for name, value in asked.items() if value and f"{name}={value}" not in got]:
        raise Error(
            f"The configuration cannot have {', '.join(lost)}. Enable what they depend on, "
            "such as CONFIG_64BIT, CONFIG_SMP and CONFIG_CGROUPS."
        )


def _reuse_objects(make: Command, output: Path, seed: Path) -> None:
    """Kbuild links objtool again in a copied tree, which would outdate every object."""
    host.run(*make, "prepare", env=BUILDER)
    linked = (seed / "tools/objtool/objtool").stat().st_mtime_ns
    for path in (output / "tools/objtool").rglob("*"):
        os.utime(path, ns=(linked, linked))


def compile_all(make: Command, output: Path) -> None:
    log = output / "build.log"

    def progress() -> str:
        compiled = re.findall(r"^  (?:CC|AS|LD|BTF) +(?:\[M\] +)?(\S+)", log.read_text(), re.M)
        return f"{len(compiled)} files, at {compiled[-1]}" if compiled else ""

    with log.open("w") as file, host.step(f"Building the {output.name} kernel", progress):
        done = subprocess.run(
            (*make, "all"),
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            env=host.environment(BUILDER),
        )
    if done.returncode:
        messages = re.sub(r"^  [A-Z]{2,} .*\n", "", log.read_text(), flags=re.MULTILINE)
        raise Error(f"The kernel did not build. The whole log is {log}.\n{host.tail(messages)}")


def _derive(
    seed: Path,
    output: Path,
    source: Path,
    files: Mapping[str, Path],
    configure: Callable[[], object],
) -> None:
    """Build a kernel whose source differs in a few files from that of the one in `seed`."""
    make = make_command(source, output)
    host.run("rsync", "-a", "--delete", "--exclude=/inputs", f"{seed}/", output)
    with _replaced(source, files):
        configure()
        _reuse_objects(make, output, seed)
        compile_all(make, output)


def _read_base(kconfig: Path) -> str:
    text = kconfig.read_text(encoding="utf-8-sig", errors="replace")
    if not re.search(r"^CONFIG_\w+=", text, re.MULTILINE):
        raise Error(f"{kconfig} sets no CONFIG_ option. Set KCONFIG to an uncompressed .config.")

    def without_absent_key(line: re.Match[str]) -> str:
        """A distribution's configuration names key files that only the distribution has."""
        option, key = line.groups()
        if key == "certs/signing_key.pem" or (key.startswith("/") and Path(key).exists()):
            return line.group()
        note(f"{option} takes its default, as there is no {key}.")
        return ""

    keys = r'^(CONFIG_(?:MODULE_SIG_KEY|SYSTEM_\w+_KEYS))="(?!pkcs11:)(.+)"'
    return re.sub(keys, without_absent_key, text, flags=re.MULTILINE)


def _compiled_edits(source: Path) -> str:
    """Changes with what the series does to the kernel, but not with its messages or its manual."""
    touched = {path for p in patches.load(ROOT) for path in (*p.edited_files, *p.new_files)}
    compiled = sorted(path for path in touched if not path.startswith(("Documentation/", "tools/")))
    return host.digest(*compiled, *((source / path).read_bytes() for path in compiled))


def build(flavour: str = "default", kconfig: Path | None = None) -> Path:
    """Return an up-to-date Kbuild output tree."""
    if flavour not in FLAVOURS:
        raise Error(f"There is no flavour '{flavour}'. Choose from: {', '.join(FLAVOURS)}.")
    base = _read_base(kconfig) if kconfig else None
    names = [*([] if kconfig else ["default.config"]), "schedkit.config", *FLAVOURS[flavour]]
    fragments = "".join((ROOT / "kernel/configs" / name).read_text() for name in names)
    kconfig_entries = ROOT / f"kernel/configs/Kconfig.{flavour}"
    prompts = kconfig_entries.read_text() if kconfig_entries.exists() else ""
    linux = locate()
    output = linux.cache / (f"{flavour}-{host.digest(str(kconfig))}" if kconfig else flavour)
    seed = build("default", kconfig) if flavour == "unpatched" else None

    with host.locked(linux.cache / "src"):
        fingerprint = linux.fingerprint()
        source = sync_source(linux, fingerprint)
        tools = (host.run(tool, "--version") for tool in ("gcc", "ld", "pahole"))
        kept = "".join((source / path).read_text() for path in _KEPT_WHEN_UNPATCHED)
        edits = kept if seed else _compiled_edits(source)
        key = host.digest(fingerprint, edits, base or "", fragments + prompts, *tools)
        stamp = output / "inputs"
        products = (stamp, output / "vmlinux", output / "arch/x86/boot/bzImage")
        if not all(path.exists() for path in products) or stamp.read_text() != key:
            output.mkdir(exist_ok=True)
            stamp.unlink(missing_ok=True)
            if prompts:
                (output / _TOP_KCONFIG).write_text((source / "Kconfig").read_text() + prompts)
            make = make_command(source, output)
            if seed:
                edited = {path for patch in patches.load(ROOT) for path in patch.edited_files}
                reverted = {
                    path: linux.pristine / path for path in edited - {*_KEPT_WHEN_UNPATCHED}
                }
                _derive(
                    seed,
                    output,
                    source,
                    reverted,
                    lambda: _configure(make, output, base, fragments),
                )
            else:
                _configure(make, output, base, fragments)
                compile_all(make, output)
            stamp.write_text(key)
    link("kernel" if flavour == "default" else f"kernel-{flavour}", output)
    return output


def edited_image(files: Mapping[str, Path]) -> Path:
    """The bzImage of the default kernel, built again with other text for some of its files."""
    linux, seed = locate(), build()
    key = host.digest(
        (seed / "inputs").read_text(), *files, *(p.read_bytes() for p in files.values())
    )

    def fill(new: Path) -> None:
        output = linux.cache / "edited"
        with host.locked(linux.cache / "src"):
            make = make_command(linux.cache / "src", output)
            _derive(
                seed, output, linux.cache / "src", files, lambda: host.run(*make, "olddefconfig")
            )
            (output / "arch/x86/boot/bzImage").rename(new / "bzImage")
            shutil.rmtree(output)

    return host.cached(linux.cache / f"edited-{key}", fill) / "bzImage"


def unpatched_kbuild(directory: Path) -> Path:
    """The unpatched kernel's output tree, made of links in `directory`, with its real source."""
    linux, output = locate(), build("unpatched")
    source, kbuild = directory / "source", directory / "kbuild"
    linux.copy_to(source, f"--link-dest={linux.pristine}")
    for path in _KEPT_WHEN_UNPATCHED:
        _update(source / path, linux.cache / "src" / path)
    kbuild.mkdir()
    for entry in output.iterdir():
        if entry.name != "Makefile":
            (kbuild / entry.name).symlink_to(source if entry.name == "source" else entry)
    (kbuild / "Makefile").write_text(f"include {source}/Makefile\n")
    return kbuild


def asked_flavour() -> str:
    return os.environ.get("FLAVOUR") or "default"


def build_as_asked() -> Path:
    """Build the kernel that FLAVOUR and KCONFIG describe."""
    kconfig = os.environ.get("KCONFIG")
    path = Path(kconfig).expanduser().resolve() if kconfig else None
    return build(asked_flavour(), path)
