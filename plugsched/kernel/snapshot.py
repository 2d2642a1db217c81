# SPDX-License-Identifier: GPL-2.0
"""Debian's snapshot service, which keeps each past state of the archive.

Its JSON interface is asked only when a package appeared. The package itself comes through apt
from the archive of that moment, under that archive's signature.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import urlopen

from plugsched.base.errors import Error
from plugsched.kernel import apt

_SECONDS, _MAX_ANSWER = 60, 1 << 24
# By archive, the suites in which a package may first appear. Before a Debian release is out,
# its kernels arrive in sid.
_SUITES = {
    "debian-security": ("{}-security",),
    "debian": ("{}-proposed-updates", "{}-backports", "{}", "sid"),
}


def _address() -> str:
    """Empty if the user wants none asked."""
    return os.environ.get("SCHEDKIT_SNAPSHOT", "https://snapshot.debian.org").rstrip("/")


@contextmanager
def _asking(path: str) -> Iterator[Any]:
    """The answer, or None for what the service does not know."""
    try:
        try:
            with urlopen(f"{_address()}/mr/binary/{path}", timeout=_SECONDS) as answer:
                found = json.loads(answer.read(_MAX_ANSWER))
        except HTTPError as error:
            if error.code != HTTPStatus.NOT_FOUND:
                raise
            found = None
        yield found
    except (OSError, HTTPException, ValueError, KeyError, TypeError, AttributeError) as error:
        raise Error(f"{_address()} gave no usable answer: {error}") from None


def _checked(pattern: str, text: str) -> str:
    """It becomes a part of a path."""
    if not re.fullmatch(pattern, text, re.ASCII):
        raise ValueError(repr(text))
    return text


def versions(package: str) -> list[str]:
    if not _address():
        return []
    with _asking(f"{quote(package)}/") as answer:
        listed = (entry["binary_version"] for entry in answer["result"]) if answer else ()
        return sorted({_checked(r"\d[\w.+~:-]*", version) for version in listed})


def _appearances(package: str, version: str) -> Iterable[tuple[str, str]]:
    """Each archive that has had it, and since when."""
    with _asking(f"{quote(package)}/{quote(version)}/binfiles?fileinfo=1") as answer:
        files = answer["result"] if answer else ()
        ours = (file["hash"] for file in files if file["architecture"] in ("amd64", "all"))
        return {
            (seen["archive_name"], _checked(r"\d{8}T\d{6}Z", seen["first_seen"]))
            for file in ours
            for seen in answer["fileinfo"][file]
        }


def archives(package: str, version: str, codename: str) -> Iterator[apt.Archive]:
    """Those that may have the package. The service does not say in which suite it was."""
    found = sorted(_appearances(package, version)) if _address() else []
    for name, suites in _SUITES.items():
        for uri in (f"{_address()}/archive/{name}/{when}" for n, when in found if n == name):
            for suite in (text.format(codename) for text in suites):
                # An old Release file has expired, though its signature holds.
                yield apt.private(apt.source_line(uri, suite, "check-valid-until=no"))
