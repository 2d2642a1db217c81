# SPDX-License-Identifier: GPL-2.0
"""A workspace: a git tree of one kernel's kernel/sched, with the unedited source beside it."""

import json
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from plugsched.analysis import boundary as analyse
from plugsched.analysis import verify
from plugsched.author import compdb
from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.emit import schedule
from plugsched.kernel.scope import SCHED
from plugsched.kernel.target import Target
from plugsched.kernel.vmlinux import Vmlinux
from plugsched.objects import atoms, collect

FORMAT = 1
_STATE = ".plugsched"
# kernel/sched includes these, and headers packages leave them out.
_PRIVATE_HEADERS = ("io_uring/io-wq.h", "kernel/smpboot.h", "kernel/workqueue_internal.h")
_BUILD_PRODUCTS = shutil.ignore_patterns("*.o", "*.a", "*.json", ".*", "*.order", "*.orig", "*~")


@dataclass(frozen=True)
class Workspace:
    root: Path
    target: Target
    build_id: str

    @property
    def baseline(self) -> Path:
        """The unedited source, and the private headers that it includes."""
        return self.root / _STATE / "baseline"

    def boundary(self) -> analyse.Boundary:
        vmlinux = Vmlinux(self.target.vmlinux)
        if vmlinux.build_id != self.build_id:
            raise Error(
                f"{self.target.vmlinux} is no longer the kernel that {self.root} was made for. "
                "Run 'plugsched init' on a new directory, and bring your edit with 'git diff'."
            )
        program = atoms.load(collect.compiled(self.target, self.baseline))
        return analyse.analyse(verify.locate(program, vmlinux))

    def write_compile_commands(self) -> None:
        """They follow the workspace when it moves. One that is read-only goes without."""
        units = collect.compiled(self.target, self.baseline)
        text = compdb.text(self.root, self.baseline, self.target.kbuild, units)
        path, excluded = self.root / compdb.NAME, self.root / ".git/info/exclude"
        with suppress(OSError):
            if excluded.is_file() and compdb.NAME not in (patterns := excluded.read_text()):
                host.write_atomically(excluded, f"{patterns}\n/{compdb.NAME}\n/.cache/\n".encode())
            if not path.exists() or path.read_text(errors="replace") != text:
                host.write_atomically(path, text.encode())

    def stage(self, directory: Path) -> None:
        """Copy the source as it is now to where it can be patched and compiled."""
        _copy_source(self.root, self.baseline, directory)


def _copy_source(scheduler: Path, headers: Path, target: Path) -> None:
    shutil.copytree(
        scheduler / SCHED, target / SCHED, ignore=_BUILD_PRODUCTS, copy_function=shutil.copyfile
    )
    for name in _PRIVATE_HEADERS:
        (target / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(headers / name, target / name)


def _source_tree(source: Path) -> Path:
    """A tree with the scheduler's source. Of a tarball, only that is unpacked."""

    def unpack(target: Path) -> None:
        members = (f"*/{name}" for name in (SCHED, *_PRIVATE_HEADERS))
        with host.step(f"Unpacking kernel/sched from {source}"):
            host.run(
                "tar",
                "-xf",
                source,
                "-C",
                target,
                "--strip-components=1",
                "--no-same-owner",
                "--wildcards",
                "--no-wildcards-match-slash",
                *members,
                failure=f"{source} is not a tarball of Linux. Check --source.",
            )

    tree = source
    if source.is_file():
        stat = source.stat()
        key = host.digest(str(source), str(stat.st_size), str(stat.st_mtime_ns))
        tree = host.cached(host.cache("scheduler-source") / key, unpack)
    for name in (SCHED / "core.c", *_PRIVATE_HEADERS):
        if not (tree / name).is_file():
            raise Error(f"{source} has no {name}. Give --source the kernel's source or tarball.")
    return tree


def require_vacant(root: Path) -> None:
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise Error(f"{root} exists and is not empty. Choose a new directory.")


def create(root: Path, target: Target, source: Path) -> int:
    """Returns how many functions were verified. On failure `root` is as it was."""
    require_vacant(root)
    target.check()
    vmlinux, tree = Vmlinux(target.vmlinux), _source_tree(source)
    root.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".plugsched-", dir=root.parent) as parent:
        new = Workspace(Path(parent, "new"), target, vmlinux.build_id)
        _copy_source(tree, tree, new.baseline)
        program = atoms.load(collect.compiled(target, new.baseline))
        with host.step(f"Verifying against {target.vmlinux}"):
            verified = verify.verify(verify.locate(program, vmlinux))
            schedule.frame(program.functions[analyse.SCHEDULE])

        record = {
            "format": FORMAT,
            "release": target.release,
            "build_id": new.build_id,
            "kbuild": str(target.kbuild),
            "vmlinux": str(target.vmlinux),
        }
        (new.root / _STATE / "workspace.json").write_text(json.dumps(record, indent=2) + "\n")
        shutil.copytree(new.baseline / SCHED, new.root / SCHED)
        host.git(new.root, "init", "-q", "-b", "main", "--template=")
        (new.root / ".git/info").mkdir()
        (new.root / ".git/info/exclude").write_text(f"/{_STATE}/\n*.ko\n")
        host.git(new.root, "add", SCHED)
        host.git(new.root, "commit", "-q", "-m", f"kernel/sched of Linux {target.release}")
        root.mkdir(exist_ok=True)  # it may be the shell's own directory, so fill it in place
        for entry in new.root.iterdir():
            entry.rename(root / entry.name)
    replace(new, root=root).write_compile_commands()
    return verified


def parse_record(root: Path, text: str) -> Workspace:
    damaged = Error(f"{root / _STATE} is damaged. Run 'plugsched init' on a new directory.")
    try:
        record = json.loads(text)
        if record["format"] > FORMAT:
            raise Error(f"{root} was made by a newer plugsched. Upgrade this one.")
        target = Target(Path(record["kbuild"]), Path(record["vmlinux"]))
        return Workspace(root, target, record["build_id"])
    except (ValueError, KeyError, TypeError):
        raise damaged from None


def load(root: Path) -> Workspace:
    record = root / _STATE / "workspace.json"
    if not record.is_file():
        raise Error(f"{root} is not a workspace. Make one with 'plugsched init'.")
    workspace = parse_record(root.resolve(), record.read_text(errors="replace"))
    for path in (workspace.target.kbuild, workspace.target.vmlinux):
        if not path.exists():
            raise Error(
                f"{path} is gone. Restore it, or fetch it again by running "
                "'plugsched init' for the same kernel on any new directory."
            )
    return workspace
