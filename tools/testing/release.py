# SPDX-License-Identifier: GPL-2.0
"""Earlier releases of plugsched, and files that their code makes, for the compatibility tests."""

import shutil
import sys
from functools import cache
from pathlib import Path

import pytest

from plugsched.base import host
from scripts.linux import ROOT

from .edits import Source
from .kernels import Kernel

COMMIT = "cbec6f22dadde75cd1e711bb8afdabbe9e154842"
# Those that added Python names or options, and so have to be checked too.
LATER = (
    "a897a96de4ce69ab762a9416a14032bff7891cd4",
    "6a5b8558fd5f3d7b4a31f3458fad21da20c056ae",
    "42bd8cc2e86b9eb7b7256cb2ab1877437d216e0f",
)
MODULE_NAME = "released"
MODULE_PRIORITY = 3  # see set_lowest_priority()
_EXAMPLE = "plugsched/examples/tiny"


@cache
def tree(commit: str = COMMIT) -> Path:
    """A directory that holds the release's plugsched/. Without the commit, the test is skipped."""
    if host.try_git(ROOT, "cat-file", "-e", f"{commit}^{{commit}}").returncode:
        pytest.skip(f"this checkout lacks the release at commit {commit[:7]}: fetch its history")

    def unpack(new: Path) -> None:
        with host.scratch() as work:
            host.git(ROOT, "archive", "-o", work / "release.tar", commit, "plugsched")
            host.run("tar", "-xf", work / "release.tar", "-C", new, "--no-same-owner")

    return host.cached(host.cache("release") / commit, unpack)


def python(*arguments: str | Path, commit: str = COMMIT) -> str:
    """Run this Python where 'import plugsched' finds the release."""
    return host.run(sys.executable, "-P", *arguments, env={"PYTHONPATH": str(tree(commit))})


def plugsched(*arguments: str | Path) -> str:
    return python("-m", "plugsched", *arguments)


def set_lowest_priority(root: Path, priority: int) -> None:
    """Edit a workspace so that 'chrt -m' tells whether its scheduler runs."""
    code = f"if (policy == SCHED_FIFO) return {priority};"
    Source(root / "kernel/sched").start_with("syscalls.c", "sched_get_priority_min", code)


def _entry(kind: str, kernel: Kernel, *recipe: str) -> Path:
    key = host.digest(
        tree().name, kernel.image.read_bytes(), *map(str, kernel.init_options), *recipe
    )
    return host.cache("release") / f"{kind}-{key}"


def copy_workspace(kernel: Kernel, target: Path) -> Path:
    """A workspace as the release's 'init' left it. A build writes to it, hence the copy."""

    def init(new: Path) -> None:
        plugsched("init", new, *kernel.init_options)

    shutil.copytree(host.cached(_entry("workspace", kernel), init), target, symlinks=True)
    return target


def module(kernel: Kernel) -> Path:
    """From the release's 'build': an example with queues of its own, and MODULE_PRIORITY."""
    file = f"{MODULE_NAME}.ko"

    def build(new: Path) -> None:
        with host.scratch() as work:
            root = copy_workspace(kernel, work / "tree")
            set_lowest_priority(root, MODULE_PRIORITY)
            plugsched("build", root, "--patch", tree() / _EXAMPLE, "-o", new / file)

    return host.cached(_entry("module", kernel, file, _EXAMPLE, str(MODULE_PRIORITY)), build) / file
