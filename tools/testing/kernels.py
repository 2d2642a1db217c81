# SPDX-License-Identifier: GPL-2.0
"""The kernels that the demo and the tests run on, and plugsched as a user runs it."""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import pytest

from plugsched.author import workspace
from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.edit.linux import TOP_DIRECTORIES
from plugsched.emit import klp
from plugsched.kernel import debian
from plugsched.kernel.vmlinux import Vmlinux
from scripts import kernel, trees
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


# Debian's kernels, each by its flavour, its Debian release unless that is the host's, and series.
STOCK = {
    "stock": ("cloud-amd64", None, "6.12"),  # it boots fastest
    "generic": ("amd64", None, "6.12"),
    "debian13": ("cloud-amd64", "trixie", "6.12"),
    "linux6.1": ("cloud-amd64", "bookworm", "6.1"),
    "generic6.1": ("amd64", "bookworm", "6.1"),
    "linux7.2": ("cloud-amd64", "trixie", "7.2"),
    "linux7.3": ("cloud-amd64", "trixie", "7.3"),
    "generic7.3": ("amd64", "trixie", "7.3"),
}


@cache
def stock(name: str = "stock") -> Kernel:
    """Debian's newest signed one of that kind."""
    release = debian.releases(*STOCK[name])[-1]
    return Kernel(release, debian.signed_image(release), ("--kernel", release))


# Debian does not serve these series, so they are built from the trees that TREES names.
TREES = {"linux6.6": "6.6", "linux6.18": "6.18"}


@cache
def from_tree(name: str) -> Kernel:
    tree = trees.find(TREES[name])
    if not tree:
        pytest.skip(f"TREES names no source tree of Linux {TREES[name]}")
    output = trees.build(tree)
    release = (output / "include/config/kernel.release").read_text().strip()
    return Kernel(release, output / "arch/x86/boot/bzImage", ("--kernel-build", output))


def is_patched(name: str) -> bool:
    return name not in STOCK and name not in TREES


def named(name: str) -> Kernel:
    if name in TREES:
        return from_tree(name)
    return stock(name) if name in STOCK else patched(name)


def try_plugsched(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return host.attempt(sys.executable, "-m", "plugsched", *arguments, cwd=ROOT)


def plugsched(*arguments: str | Path) -> str:
    done = try_plugsched(*arguments)
    if done.returncode:
        raise Error(f"plugsched {arguments[0]} failed:\n{host.tail(done.stderr, 60)}")
    return done.stdout


def _content(given: str | Path) -> str:
    if isinstance(given, str):
        return given
    return host.tree_digest(given) if given.is_dir() else host.digest(given.read_bytes())


@cache
def _builder() -> str:
    """Changes with all in plugsched that goes into a workspace or a module."""
    package = ROOT / "plugsched"
    files = (path for path in sorted(package.rglob("*")) if path.is_file())
    unused = {"__pycache__", "examples", "guest", "operate", "release"}
    return host.digest(
        *(_content(path) for path in files if unused.isdisjoint(path.relative_to(package).parts))
    )


@dataclass(frozen=True)
class Workspace:
    """A plugsched workspace that each build finds unedited."""

    path: Path

    @classmethod
    def create(cls, kernel: Kernel, path: Path) -> "Workspace":
        plugsched("init", path, *kernel.init_options)
        return cls(path)

    @classmethod
    def from_cache(cls, kernel: Kernel, path: Path) -> "Workspace":
        """As create(), but 'init' runs only once for a kernel and a version of plugsched."""
        key = host.digest(_builder(), _content(kernel.image), *map(str, kernel.init_options))

        def make(new: Path) -> None:
            cls.create(kernel, new / "tree")

        shutil.copytree(host.cached(host.cache("test-workspaces") / key, make) / "tree", path)
        return cls(path)

    @contextmanager
    def edited(self) -> Iterator[Source]:
        try:
            yield Source(self.path / "kernel/sched", workspace.load(self.path).linux)
        finally:
            host.git(self.path, "checkout", "-q", ".")
            host.git(self.path, "clean", "-qfd")

    @cached_property
    def _key(self) -> str:
        return host.digest(workspace.load(self.path).build_id, _builder())

    def _kept(self, name: str, inputs: str, make: Callable[[Path], None]) -> Path:
        """A copy of NAME.ko, which `make` writes unless the cache has one from the same inputs."""
        key = host.digest(self._key, name, inputs)
        entry = host.cached(host.cache("test-modules") / key, lambda new: make(new / f"{name}.ko"))
        directory = self.path.with_name(f"{self.path.name}-modules")
        shutil.copytree(entry, directory, dirs_exist_ok=True)
        return directory / f"{name}.ko"

    def build(self, name: str, edit: Callable[[Source], None], *options: str | Path) -> Path:
        """What the build printed lies beside the module, in NAME.txt."""

        def make(module: Path) -> None:
            module.with_suffix(".txt").write_text(
                plugsched("build", self.path, "-o", module, *options)
            )

        with self.edited() as source:
            edit(source)
            tops = (self.path / top for top in TOP_DIRECTORIES if (self.path / top).exists())
            return self._kept(name, host.digest(*map(_content, (*tops, *options))), make)

    def rebuilt(self, edit: Callable[[Source], None]) -> Path:
        """The image of the default kernel, whose workspace this is, with the edit built in."""
        with self.edited() as source:
            edit(source)
            paths = (
                path for top in TOP_DIRECTORIES for path in sorted((self.path / top).rglob("*"))
            )
            return kernel.edited_image(
                {str(p.relative_to(self.path)): p for p in paths if p.is_file()}
            )

    def build_example(self, name: str) -> Path:
        (patch,) = EXAMPLES.glob(f"{name}*")
        return self.build(name, lambda source: None, "--patch", patch)

    def build_plain(self, source: Path) -> Path:
        """An ordinary module, which may use unexported symbols."""
        target = workspace.load(self.path).target

        def make(module: Path) -> None:
            with host.scratch() as work:
                shutil.copy(source, work)
                (work / "Kbuild").write_text(f"obj-m := {source.stem}.o\n")
                target.make_modules(work, failure=f"{source} does not build.")
                vmlinux = Vmlinux(target.vmlinux)
                module.write_bytes(klp.convert(work / module.name, vmlinux, target.exported, {}))

        return self._kept(source.stem, _content(source), make)
