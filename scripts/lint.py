# SPDX-License-Identifier: GPL-2.0
"""Run every static check, and report all that fail."""

import subprocess
import sys
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error

from . import series
from .linux import ROOT, locate


def _files(*patterns: str) -> list[Path]:
    return sorted(path for pattern in patterns for path in ROOT.glob(pattern))


def check() -> None:
    linux = locate()
    python = (sys.executable, "-m")
    checkpatch = (
        linux.pristine / "scripts/checkpatch.pl",
        f"--root={linux.pristine}",
        "--strict",
        "--quiet",
        "--show-types",
    )
    with host.scratch() as work:
        exported = series.export(ROOT, linux, work / "series")
        checks: dict[str, tuple[str | Path, ...]] = {
            "ruff": (*python, "ruff", "check", "--quiet"),
            "ruff format": (*python, "ruff", "format", "--check", "--quiet"),
            "mypy": (*python, "mypy"),
            "import-linter": (Path(sys.executable).with_name("lint-imports"), "--no-cache"),
            "Sphinx": (*python, "sphinx", "-qEW", "Documentation", "build/manual"),
            "shellcheck": (
                "shellcheck",
                *_files(".ci/run", "scripts/*.sh", "plugsched/**/*.sh", "tools/**/*.sh"),
            ),
            # Only a person can sign off, and MAINTAINERS covers kernel/sched/ already.
            # The source has no history to look a Fixes: tag up in.
            "checkpatch on the series": (
                *checkpatch,
                "--no-signoff",
                "--ignore=FILE_PATH_CHANGES,UNKNOWN_COMMIT_ID",
                *exported,
            ),
            "checkpatch on the modules": (
                *checkpatch,
                "--file",
                *_files("plugsched/runtime/*.[chS]", "plugsched/examples/[!s]*/*.c"),
                *_files("plugsched/examples/steal/*_module.c"),
                *_files("tools/bench/*.c", "tools/testing/modules/*.[ch]"),
            ),
            # Outside the kernel there is no BIT() or READ_ONCE(), and libbpf binds externs.
            "checkpatch on the programs": (
                *checkpatch,
                "--ignore=BIT_MACRO,VOLATILE,AVOID_EXTERNS",
                "--file",
                *_files("tools/schedaudit/**/*.[ch]", "tools/testing/programs/*.[ch]"),
            ),
        }
        failed = []
        for name, command in checks.items():
            with host.step(f"Checking: {name}"):
                # Inside a git tree, checkpatch would take that tree for Linux.
                cwd = work if command[0] == checkpatch[0] else ROOT
                if subprocess.run(command, cwd=cwd).returncode:
                    failed.append(name)
    if failed:
        raise Error(f"These checks failed, as shown above: {', '.join(failed)}.")
