# SPDX-License-Identifier: GPL-2.0
"""The commands behind the Makefile's targets. Variables arrive in the environment."""

import os

import click

from plugsched.base.errors import reported

from . import kernel, lint, manpage, packages, series
from .linux import ROOT, link, locate


@click.group()
def commands() -> None:
    """Run these through make; see 'make help'."""


@commands.command("kernel")
def build_kernel() -> None:
    print(f"The kernel is {kernel.build_as_asked()}/arch/x86/boot/bzImage")


@commands.command("series")
def export() -> None:
    wanted = os.environ.get("SIGNOFF", "") not in ("", "0")
    signoff = series.user_identity(ROOT) if wanted else None
    exported = series.export(ROOT, locate(), ROOT / "build/series", signoff)
    print(f"{len(exported)} patches are in build/series/")


@commands.command()
def apply() -> None:
    linux = locate()
    series.apply(ROOT, linux, linux.cache / "tree")
    link("linux", linux.cache / "tree")
    print("Edit and commit in build/linux/, then run 'make refresh'.")


@commands.command()
def refresh() -> None:
    series.refresh(ROOT, locate().cache / "tree")
    print("The series is written back. See 'git diff'.")


@commands.command()
def collection() -> None:
    print(packages.collection(ROOT / "build/packages"))


commands.command("lint")(lint.check)
commands.command("packages")(packages.build)
commands.command("manpage")(manpage.write)

with reported():
    commands()
