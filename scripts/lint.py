# SPDX-License-Identifier: GPL-2.0
"""Run every static check, and report all that fail."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error

from . import series
from .linux import ROOT, locate

_COLLECTION = "ansible_collections/schedkit/plugsched"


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
            # It would leave files beside the collection, and needs that installed.
            "ansible-lint": (
                *("env", "-C", shutil.copytree(ROOT / "tools/ansible", work / _COLLECTION)),
                f"ANSIBLE_COLLECTIONS_PATH={work}",
                *("LC_ALL=C.UTF-8", f"PATH={Path(sys.executable).parent}:{os.defpath}"),
                *(f"ANSIBLE_HOME={work}/ansible", "ansible-lint", "--offline", "--nocolor", "-q"),
            ),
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
            # These are built for several series.
            "checkpatch on the modules": (
                *checkpatch,
                "--ignore=LINUX_VERSION_CODE",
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
            # The toy kernel has to define for itself what checkpatch wants it to use.
            "checkpatch on the toy kernel": (
                *checkpatch,
                "--ignore=AVOID_EXTERNS,PREFER_DEFINED_ATTRIBUTE_MACRO,PRINTK_WITHOUT_KERN_LEVEL",
                "--ignore=COMPLEX_MACRO,EXPORT_SYMBOL,CAMELCASE",
                "--file",
                *_files("tools/testing/toy/linux/**/*.[ch]"),
            ),
        }

        def run(command: tuple[str | Path, ...]) -> subprocess.CompletedProcess[str]:
            # Inside a git tree, checkpatch would take that tree for Linux.
            return host.attempt(*command, cwd=work if command[0] == checkpatch[0] else ROOT)

        failed = []
        with ThreadPoolExecutor(host.JOBS) as pool:
            for name, done in zip(checks, pool.map(run, checks.values()), strict=True):
                print(f"{name}: {'FAILED' if done.returncode else 'ok'}", flush=True)
                if done.returncode:
                    print(done.stdout, done.stderr, sep="", flush=True)
                    failed.append(name)
    if failed:
        raise Error(f"These checks failed, as shown above: {', '.join(failed)}.")
