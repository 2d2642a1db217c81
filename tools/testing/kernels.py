# SPDX-License-Identifier: GPL-2.0
"""The kernels that the demo and the tests run on, and plugsched as a user runs it."""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from plugsched.author import workspace
from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.emit import klp
from plugsched.kernel import debian
from plugsched.kernel.vmlinux import Vmlinux
from scripts import kernel
from scripts.linux import ROOT

from .edits import Source

EXAMPLES = ROOT / "plugsched/examples"


@dataclass(frozen=True)
class Kernel:
    name: str
    image: Path
    init_options: tuple[str | Path, ...]  # how 'plugsched init' is told about it

    @property
    def output(self) -> Path:
        """The Kbuild output tree of a kernel that was built here."""
        return self.image.parents[3]


@cache
def patched(flavour: str = "default") -> Kernel:
    output = kernel.build(flavour)
    return Kernel(flavour, output / "arch/x86/boot/bzImage", ("--kernel-build", output))


@cache
def stock() -> Kernel:
    """Debian's newest signed 6.12, in the flavour that boots fastest."""
    release = debian.newest_release("cloud-amd64")
    return Kernel(release, debian.signed_image(release), ("--kernel", release))


def named(name: str) -> Kernel:
    return stock() if name == "stock" else patched(name)


def try_plugsched(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return host.attempt(sys.executable, "-m", "plugsched", *arguments, cwd=ROOT)


def plugsched(*arguments: str | Path) -> str:
    done = try_plugsched(*arguments)
    if done.returncode:
        raise Error(f"plugsched {arguments[0]} failed:\n{host.tail(done.stderr, 60)}")
    return done.stdout


@dataclass(frozen=True)
class Workspace:
    """A plugsched workspace that each build finds unedited."""

    path: Path

    @classmethod
    def create(cls, kernel: Kernel, path: Path) -> "Workspace":
        plugsched("init", path, *kernel.init_options)
        return cls(path)

    @contextmanager
    def edited(self) -> Iterator[Source]:
        try:
            yield Source(self.path / "kernel/sched")
        finally:
            host.git(self.path, "checkout", "-q", ".")
            host.git(self.path, "clean", "-qfd")

    def build(self, name: str, edit: Callable[[Source], None], *options: str | Path) -> Path:
        module = self.path.with_name(f"{self.path.name}-modules") / f"{name}.ko"
        module.parent.mkdir(exist_ok=True)
        with self.edited() as source:
            edit(source)
            module.with_suffix(".txt").write_text(
                plugsched("build", self.path, "-o", module, *options)
            )
        return module

    def build_example(self, name: str) -> Path:
        (patch,) = EXAMPLES.glob(f"{name}*")
        return self.build(name, lambda source: None, "--patch", patch)

    def build_plain(self, source: Path) -> Path:
        """An ordinary module, which may use unexported symbols."""
        target, module = workspace.load(self.path).target, self.path / f"{source.stem}.ko"
        with host.scratch() as work:
            shutil.copy(source, work)
            (work / "Kbuild").write_text(f"obj-m := {source.stem}.o\n")
            target.make_modules(work, failure=f"{source} does not build.")
            vmlinux = Vmlinux(target.vmlinux)
            module.write_bytes(klp.convert(work / module.name, vmlinux, target.exported, {}))
        return module
