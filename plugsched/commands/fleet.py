# SPDX-License-Identifier: GPL-2.0
"""The command that builds for a whole fleet."""

import shutil
import time
from pathlib import Path

import click

from plugsched.author import build
from plugsched.author.choices import Choices
from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.commands.shared import (
    PathType,
    edit_options,
    json_option,
    watchdog_options,
    watchdog_seconds,
)
from plugsched.edit import kconfig, patching
from plugsched.guest import tryout
from plugsched.operate import package
from plugsched.release import kernels, repository, run, table
from plugsched.release.kernels import Given
from plugsched.release.worker import Order

_EXISTING, _FILE = PathType(exists=True), PathType(exists=True, dir_okay=False)

commands = click.Group()


def _check(order: Order, given: list[Given], key: str | None) -> None:
    """Find all that would fail for every kernel, before the first download."""
    if not given:
        raise click.UsageError("Give --kernel, --bundle, --kernel-build or --kernels.")
    if len(given) > kernels.MAX_KERNELS:
        raise Error(f"A release takes at most {kernels.MAX_KERNELS} kernels. Make several.")
    if key and "deb" not in order.formats:
        raise click.UsageError("--gpg-key goes with --deb.")
    if len({path.resolve() for path in order.patches}) < len(order.patches):
        raise click.UsageError("A patch is given twice.")
    for path in order.patches:
        names = (entry.name for entry in path.glob("*") if entry.is_dir())
        for series in [name for name in names if name.replace(".", "").isdecimal()] or [""]:
            patching.read(path, series)
    if "deb" in order.formats:
        repository.require_tools(key)
    if "rpm" in order.formats and not shutil.which("rpmbuild"):
        raise Error("--rpm needs rpmbuild. Install it; Debian has it in rpm.")
    if order.test:
        tryout.require_programs()


@commands.command()
@click.option("--kernel", "releases", metavar="RELEASE", multiple=True, help="May be repeated.")
@click.option(
    "--bundle",
    "bundles",
    type=_FILE,
    metavar="FILE",
    multiple=True,
    help="A kernel from 'plugsched bundle', whose programs run as you. May be repeated.",
)
@click.option(
    "--kernel-build",
    "builds",
    type=_EXISTING,
    metavar="KBUILD_DIR",
    multiple=True,
    help="A kernel that you built. May be repeated.",
)
@click.option(
    "--kernels", "listing", type=_FILE, metavar="FILE", help="A TOML file that lists kernels."
)
@click.option(
    "--patch",
    "patches",
    type=_EXISTING,
    multiple=True,
    required=True,
    help="A diff, an mbox or a directory of them. May be repeated.",
)
@click.option("--name", required=True, help="The modules' name. Put a version in it.")
@click.option(
    "-o", "--output", type=PathType(), metavar="OUT_DIR", required=True, help="A new directory."
)
@click.option("--deb", is_flag=True, help="Make packages, and OUT_DIR an apt repository.")
@click.option("--rpm", is_flag=True, help="Make packages for rpm. This needs rpmbuild.")
@click.option("--version", help="The packages' version. Default: the date.")
@click.option("--gpg-key", "key", metavar="KEY", help="Sign the repository with this key of gpg.")
@click.option(
    "--test", is_flag=True, help="First run each module in a guest, under load, and roll it back."
)
@watchdog_options
@edit_options
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="How many kernels at once. Default: as many as CPUs, up to 8.",
)
@json_option
def release(
    releases: tuple[str, ...],
    bundles: tuple[Path, ...],
    builds: tuple[Path, ...],
    listing: Path | None,
    patches: tuple[Path, ...],
    name: str,
    output: Path,
    deb: bool,
    rpm: bool,
    version: str | None,
    key: str | None,
    test: bool,
    watchdog: bool,
    starve: int | None,
    sign: tuple[Path | str, Path] | None,
    settings: tuple[str, ...],
    without: tuple[str, ...],
    whole: bool,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Build, sign and package a stack of patches for several kernels.

    A patch that a kernel has already is skipped. If one kernel fails, the others are built all
    the same, and the exit status is 1.

    \b
    Example:
      plugsched release --kernels fleet.toml --patch fixes/ --name fixes_3 --deb --test -o out
    """
    named = [
        *(kernels.read(listing) if listing else ()),
        *(Given("kernels", text) for text in releases),
        *(Given("bundles", str(path)) for path in bundles),
        *(Given("builds", str(path)) for path in builds),
    ]
    given = list(dict.fromkeys(named))
    order = Order(
        build.module_name(name),
        patches,
        Choices(dict(map(kconfig.setting, settings)), without, True, whole),
        package.version_or_date(version, time.time()),
        sign,
        ("deb",) * deb + ("rpm",) * rpm,
        watchdog_seconds(watchdog, starve),
        test,
    )
    _check(order, given, key)
    results = run.release(order, given, output, jobs or min(host.JOBS, 8), key)
    if as_json:
        print(run.manifest(order, results), end="")
    else:
        print(*table.lines(results, output), sep="\n")
    raise SystemExit(int(run.has_failed(results)))
