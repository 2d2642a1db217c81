# SPDX-License-Identifier: GPL-2.0
"""Arguments and output that both authors' and operators' commands have."""

import os
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from plugsched.base import links
from plugsched.base.errors import Error, printable

_Given = str | os.PathLike[str]


class PathType(click.Path):
    """A path whose complaint tells a dangling link from a missing file.

    A file that `is_replaced` may be such a link itself, since nothing follows it.
    """

    def __init__(self, is_replaced: bool = False, **checks: Any) -> None:
        super().__init__(path_type=Path, **checks)
        self.is_replaced = is_replaced

    def convert(
        self, value: _Given, param: click.Parameter | None, ctx: click.Context | None
    ) -> Any:
        if complaint := links.dangling(Path(value).parent if self.is_replaced else Path(value)):
            if self.exists:
                self.fail(printable(complaint), param, ctx)
            raise Error(complaint)
        return super().convert(value, param, ctx)


class KeyType(PathType):
    """A private key's file, or its PKCS#11 URI. That stays a string, as Path would alter it."""

    def __init__(self) -> None:
        super().__init__(exists=True, dir_okay=False)

    def convert(
        self, value: _Given, param: click.Parameter | None, ctx: click.Context | None
    ) -> Any:
        is_uri = isinstance(value, str) and value.startswith("pkcs11:")
        return value if is_uri else super().convert(value, param, ctx)


class CertificateType(KeyType):
    """The kernel's sign-file reads a certificate only from a file."""

    def convert(
        self, value: _Given, param: click.Parameter | None, ctx: click.Context | None
    ) -> Any:
        if not isinstance(found := super().convert(value, param, ctx), Path):
            self.fail("CERT must be a file. Export the certificate from the token.", param, ctx)
        return found


module_argument = click.argument("path", metavar="FILE.ko", type=PathType(exists=True))
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_names(title: str, names: Iterable[str]) -> None:
    listed = sorted(names)
    print(f"{title} ({len(listed)}):")
    if listed:
        print(textwrap.indent(textwrap.fill(" ".join(listed), 98, break_long_words=False), "  "))


NOT_DERIVED = "Changed functions whose stored results no switch or rollback derives again"


def print_unapplied(parts: list[str]) -> None:
    if parts:
        print(f"Parts of the edit that have no effect ({len(parts)}):")
        print(*(f"  {printable(part)}" for part in parts), sep="\n")
