# SPDX-License-Identifier: GPL-2.0
"""The kernels that the demo and the tests run on, and plugsched as a user runs it."""

import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from plugsched import debian, host
from plugsched.errors import Error
from scripts import kernel
from scripts.linux import ROOT

EXAMPLES = ROOT / "plugsched/examples"


@dataclass(frozen=True)
class Kernel:
    name: str
    image: Path
    init_options: tuple[str | Path, ...]  # how 'plugsched init' is told about it


@cache
def patched(flavour: str = "default") -> Kernel:
    output = kernel.build(flavour)
    return Kernel(flavour, output / "arch/x86/boot/bzImage", ("--kernel-build", output))


@cache
def stock() -> Kernel:
    """Debian's newest signed 6.12, in the flavour that boots fastest."""
    release = debian.newest_release("cloud-amd64")
    return Kernel(release, debian.signed_image(release), ("--kernel", release))


def try_plugsched(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return host.attempt(sys.executable, "-m", "plugsched", *arguments, cwd=ROOT)


def plugsched(*arguments: str | Path) -> str:
    done = try_plugsched(*arguments)
    if done.returncode:
        raise Error(f"plugsched {arguments[0]} failed:\n{host.tail(done.stderr, 60)}")
    return done.stdout
