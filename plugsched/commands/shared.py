# SPDX-License-Identifier: GPL-2.0
"""Arguments and output that both authors' and operators' commands have."""

import os
import textwrap
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

from plugsched.base import links
from plugsched.base.errors import Error, printable
from plugsched.operate import control, install, live
from plugsched.operate.modfile import NAME

MAX_SECONDS = 86400

_Given = str | os.PathLike[str]
_Function = TypeVar("_Function", bound=Callable[..., Any])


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


class ModuleType(PathType):
    """A module's file or, if there is no such file, the name of an installed one."""

    def __init__(self) -> None:
        super().__init__(exists=True)

    def convert(
        self, value: _Given, param: click.Parameter | None, ctx: click.Context | None
    ) -> Any:
        text = os.fspath(value)
        if (
            Path(text).is_file()
            or Path(text).is_symlink()
            or not NAME.fullmatch(text.replace("-", "_"))
        ):
            return super().convert(value, param, ctx)
        if found := install.find(text):
            return found.path
        if not Path(text).exists():
            self.fail(
                f"File {text!r} does not exist, and no such module is installed for Linux "
                f"{live.release()}. 'plugsched status' lists those that are.",
                param,
                ctx,
            )
        return super().convert(value, param, ctx)


def watchdog_options(function: _Function) -> _Function:
    """For a module that is loaded at boot. See watchdog_seconds()."""
    starve = click.option(
        "--starve-after",
        "starve",
        type=click.IntRange(1, MAX_SECONDS),
        metavar="SECONDS",
        help="How long the watchdog lets a runnable task wait. Default: 10.",
    )
    flag = click.option(
        "--watchdog", is_flag=True, help="After a boot, roll back whenever a task starves."
    )
    return flag(starve(function))


def watchdog_seconds(watchdog: bool, starve: int | None) -> int | None:
    if starve and not watchdog:
        raise click.UsageError("--starve-after goes with --watchdog.")
    return (starve or control.SECONDS) if watchdog else None


def edit_options(function: _Function) -> _Function:
    """What both 'build' and 'release' take."""
    for option in reversed(
        (
            click.option(
                "--sign",
                type=(KeyType(), CertificateType()),
                metavar="KEY CERT",
                help="Sign the module. KEY is a PEM file or a PKCS#11 URI. "
                "KBUILD_SIGN_PIN holds its passphrase or PIN.",
            ),
            click.option(
                "--config",
                "settings",
                metavar="OPTION=VALUE",
                multiple=True,
                help="Set a Kconfig option that the edit adds. Default: its own default. "
                "May be repeated.",
            ),
            click.option(
                "--without",
                metavar="FUNCTION|FILE",
                multiple=True,
                help="Leave the changes to this out on purpose. The module records it. "
                "May be repeated.",
            ),
            click.option(
                "--whole", is_flag=True, help="Redirect every function that can be, changed or not."
            ),
        )
    ):
        function = option(function)
    return function


module_argument = click.argument("path", metavar="FILE.ko", type=ModuleType())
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
