# SPDX-License-Identifier: GPL-2.0
"""Sign a module with the kernel's own sign-file."""

import os
import re
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.kernel.target import Target

_TOKEN = "pkcs11:"
_FILE_REMEDY = (
    "Give a PEM private key and its X.509 certificate, and any passphrase in KBUILD_SIGN_PIN."
)
_TOKEN_REMEDY = (
    "Check the URI, the PIN in KBUILD_SIGN_PIN and the certificate. OpenSSL 3 needs "
    "pkcs11-provider, and the token's library in PKCS11_PROVIDER_MODULE."
)


def _from_token(uri: str) -> tuple[str, str]:
    """The URI for sign-file, and its standard input.

    With OpenSSL 3, sign-file does not hand KBUILD_SIGN_PIN to a token. A pipe does, and
    keeps the PIN off the disk and out of the list of processes.
    """
    pin = os.environ.get("KBUILD_SIGN_PIN")
    if not pin or re.search(r"[:;?&]pin-(value|source)=", uri):
        return uri, ""
    return f"{_TOKEN}pin-source=file:/dev/stdin;{uri.removeprefix(_TOKEN)}", pin


def sign(target: Target, module: Path, key: Path | str, certificate: Path) -> None:
    """`key` is a file, or a PKCS#11 URI as a string."""
    hashes = (option for option in target.options if re.fullmatch(r"MODULE_SIG_SHA.*", option))
    algorithm = next(hashes, "MODULE_SIG_SHA256").removeprefix("MODULE_SIG_")
    tool = target.kbuild / "scripts/sign-file"
    if not tool.exists():
        raise Error(f"{target.release} does not check module signatures. Leave out --sign.")
    is_token = isinstance(key, str) and key.startswith(_TOKEN)
    source, pin = _from_token(str(key)) if is_token else (str(Path(key).resolve()), "")
    done = host.attempt(
        tool,
        algorithm.lower().replace("_", "-"),
        source,
        certificate.resolve(),
        module,
        env=os.environ,  # a token's library may read any variable
        stdin=pin,
    )
    if done.returncode:
        remedy = _TOKEN_REMEDY if is_token else _FILE_REMEDY
        text = f"Cannot sign with {key} and {certificate}. {remedy}\n{host.tail(done.stderr)}"
        raise Error(re.sub(r"pin-value=[^;?&\s]*", "pin-value=...", text))
