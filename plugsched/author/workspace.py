# SPDX-License-Identifier: GPL-2.0
"""A workspace: a git tree of one kernel's kernel/sched, with the unedited source beside it."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from plugsched.analysis import graph, schedule, verify
from plugsched.analysis.boundary import SCHEDULE, Boundary, analyse
from plugsched.author import compdb
from plugsched.base import host, memo
from plugsched.base.errors import Error
from plugsched.edit import source as sources
from plugsched.edit.ctext import Tree
from plugsched.edit.linux import Linux
from plugsched.kernel import debian
from plugsched.kernel.target import Target, make_variable
from plugsched.kernel.vmlinux import Vmlinux
from plugsched.objects import collect, cutting

FORMAT = 1
_STATE = ".plugsched"
# Whatever the user's git settings are, a checkout gives the files as the kernel has them.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"


@dataclass(frozen=True)
class Workspace:
    root: Path
    target: Target
    build_id: str
    source: Path | None = None  # the kernel's tree or tarball; older workspaces do not say
    widened: Path | None = None  # a baseline with the further files of the target's scope

    @property
    def baseline(self) -> Path:
        """The unedited source, and the private headers that it includes."""
        return self.widened or self.root / _STATE / "baseline"

    @cached_property
    def linux(self) -> Linux:
        return Linux(lambda: self.source or _usual_source(self.target))

    def verified(self) -> verify.Kernel:
        """The unedited scheduler, with the proof that today's tools reproduce vmlinux from it."""
        vmlinux, profile = Vmlinux(self.target.vmlinux), self.target.profile
        if vmlinux.build_id != self.build_id:
            raise Error(
                f"{self.target.vmlinux} is no longer the kernel that {self.root} was made for. "
                "Run 'plugsched init' on a new directory, and bring your edit with 'git diff'."
            )
        units = collect.compiled(self.target, self.baseline)
        program = cutting.load(units, profile, lasting=units)
        kernel = verify.locate(program, vmlinux)
        verify.verify(kernel)
        graph.check_rules(program, Tree(self.baseline, profile.scope))
        return kernel

    def boundary(self) -> Boundary:
        target = self.target
        # The objects stand for the source, the headers and the compiler.
        files = list(map(memo.stamp, (target.vmlinux, *collect.compiled(target, self.baseline))))
        return memo.kept(lambda: analyse(self.verified()), files, self.build_id, target.profile)

    def write_compile_commands(self) -> None:
        """They follow the workspace when it moves. One that is read-only goes without."""
        units = collect.compiled(self.target, self.baseline)
        text = compdb.text(
            self.root, self.baseline, self.target.kbuild, units, self.target.profile.scope
        )
        path, excluded = self.root / compdb.NAME, self.root / ".git/info/exclude"
        with suppress(OSError):
            if excluded.is_file() and compdb.NAME not in (patterns := excluded.read_text()):
                host.write_atomically(excluded, f"{patterns}\n/{compdb.NAME}\n/.cache/\n".encode())
            if not path.exists() or path.read_text(errors="replace") != text:
                host.write_atomically(path, text.encode())

    def stage(self, directory: Path) -> None:
        """Copy the source as it is now to where it can be patched and compiled."""
        scope = self.target.profile.scope
        sources.copy(scope, self.root, self.baseline, directory)
        for name in sources.elsewhere(scope, self.root):
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.root / name, directory / name)

    def add(self, names: Sequence[str]) -> None:
        """Take files of the kernel's source in, and commit them, so that git shows their edits."""
        for name in names:
            if not self.linux.has(name):
                raise Error(
                    f"The kernel's source has no file {name}. Give its path from the top of "
                    "Linux, such as include/linux/sched.h."
                )
            if (self.root / name).exists():
                raise Error(f"{self.root} has {name} already. Edit it there.")
        for name in names:
            self.linux.supply(name, self.root)
        subject = f"{', '.join(names)} of Linux {self.target.release}"
        host.git(self.root, "add", "--force", "--", *names)
        host.git(self.root, "commit", "-q", "-m", subject, "--", *names)


def _usual_source(target: Target) -> Path:
    trees = (target.kbuild / "source", target.kbuild)
    own = next((tree for tree in trees if (tree / "init/main.c").exists()), None)
    return own or debian.source(target.release)


def require_vacant(root: Path) -> None:
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise Error(f"{root} exists and is not empty. Choose a new directory.")


def create(root: Path, target: Target, source: Path) -> int:
    """Returns how many functions were verified. On failure `root` is as it was."""
    require_vacant(root)
    target.check()
    scope, build_id = target.profile.scope, Vmlinux(target.vmlinux).build_id
    tree = sources.tree_of(scope, source)
    root.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".plugsched-", dir=root.parent) as parent:
        new = Workspace(Path(parent, "new"), target, build_id)
        sources.copy(scope, tree, tree, new.baseline)
        collect.compiled(target, new.baseline)
        with host.step(f"Verifying against {target.vmlinux}"):
            kernel = new.boundary().kernel
            schedule.frame(kernel.program.functions[SCHEDULE])

        record = {
            "format": FORMAT,
            "release": target.release,
            "build_id": new.build_id,
            "kbuild": str(target.kbuild),
            "vmlinux": str(target.vmlinux),
            "make_variables": target.variables,
            "source": str(source),
        }
        (new.root / _STATE / "workspace.json").write_text(json.dumps(record, indent=2) + "\n")
        shutil.copytree(new.baseline / scope.directory, new.root / scope.directory)
        host.git(new.root, "init", "-q", "-b", "main", "--template=")
        (new.root / ".git/info").mkdir()
        (new.root / ".git/info/exclude").write_text(f"/{_STATE}/\n*.ko\n")
        (new.root / ".git/info/attributes").write_text(_ATTRIBUTES)
        host.git(new.root, "add", scope.directory)
        host.git(new.root, "commit", "-q", "-m", f"{scope} of Linux {target.release}")
        root.mkdir(exist_ok=True)  # it may be the shell's own directory, so fill it in place
        for entry in new.root.iterdir():
            entry.rename(root / entry.name)
    replace(new, root=root).write_compile_commands()
    return verify.verify(kernel)


def parse_record(root: Path, text: str) -> Workspace:
    damaged = Error(f"{root / _STATE} is damaged. Run 'plugsched init' on a new directory.")
    try:
        record = json.loads(text)
        if record["format"] > FORMAT:
            raise Error(f"{root} was made by a newer plugsched. Upgrade this one.")
        variables = tuple(map(make_variable, record.get("make_variables", ())))
        target = Target(Path(record["kbuild"]), Path(record["vmlinux"]), variables)
        source = Path(record["source"]) if "source" in record else None
        return Workspace(root, target, record["build_id"], source)
    except (ValueError, KeyError, TypeError):
        raise damaged from None


def read_record(root: Path) -> Workspace:
    """Its kernel's files may be gone."""
    record = root / _STATE / "workspace.json"
    if not record.is_file():
        raise Error(f"{root} is not a workspace. Make one with 'plugsched init'.")
    return parse_record(root.resolve(), record.read_text(errors="replace"))


def load(root: Path) -> Workspace:
    workspace = read_record(root)
    for path in (workspace.target.kbuild, workspace.target.vmlinux):
        if not path.exists():
            raise Error(
                f"{path} is gone. Restore it, or fetch it again by running "
                "'plugsched init' for the same kernel on any new directory."
            )
    return workspace
