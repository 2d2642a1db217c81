# SPDX-License-Identifier: GPL-2.0
"""Sign a module with the kernel's own sign-file."""

import re
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.kernel.target import Target


def sign(target: Target, module: Path, key: Path, certificate: Path) -> None:
    hashes = (option for option in target.options if re.fullmatch(r"MODULE_SIG_SHA.*", option))
    algorithm = next(hashes, "MODULE_SIG_SHA256").removeprefix("MODULE_SIG_")
    tool = target.kbuild / "scripts/sign-file"
    if not tool.exists():
        raise Error(f"{target.release} does not check module signatures. Leave out --sign.")
    host.run(
        tool,
        algorithm.lower().replace("_", "-"),
        key.resolve(),
        certificate.resolve(),
        module,
        failure=f"Cannot sign with {key} and {certificate}. "
        "Give a PEM private key and its X.509 certificate.",
    )
