# SPDX-License-Identifier: GPL-2.0
"""Give a module's file the SELinux type from which the usual policies let it be loaded."""

import shlex
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import note
from plugsched.operate import live

_CHCON = ("chcon", "-t", "modules_object_t")
_ENFORCE = "/sys/fs/selinux/enforce"


def is_enforcing() -> bool:
    return live.read(_ENFORCE) == "1"


def remedy(module: Path) -> str:
    return f"SELinux may want a label on it. Run: {shlex.join([*_CHCON, str(module)])}"


def label(module: Path) -> None:
    """Does nothing without SELinux. A failure is no error, as boot labels a copy of its own."""
    if live.read(_ENFORCE) is None:
        return
    done = host.attempt(*_CHCON, module.absolute())
    if done.returncode:
        note(f"SELinux may refuse to load {module} by hand: {done.stderr.strip()}")
