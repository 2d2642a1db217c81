# SPDX-License-Identifier: GPL-2.0
"""The commands that look after what modules are built from."""

import json
from pathlib import Path

import click

from plugsched.author import cache, workspace
from plugsched.author.bundle import transfer
from plugsched.base import host
from plugsched.commands.shared import PathType, json_option

commands = click.Group()


def _mebibytes(size: int) -> str:
    return f"{size / (1 << 20):,.0f} MiB"


@commands.command()
@click.argument("directory", metavar="DIR", type=PathType())
@click.option(
    "-o",
    "--output",
    type=PathType(is_replaced=True),
    metavar="FILE",
    required=True,
    help="The bundle to write.",
)
def bundle(directory: Path, output: Path) -> None:
    """Write all that a build for DIR's kernel needs into one file.

    It holds the kernel's source, headers, symbols and compiler, and none of your edits.

    \b
    Example:
      plugsched bundle work -o web.bundle
      plugsched init elsewhere --bundle web.bundle
    """
    work = workspace.load(directory)
    transfer.write(work, output)
    print(f"Wrote {output}: {_mebibytes(output.stat().st_size)} for {work.target.release}.")


@commands.command("cache")
@json_option
def cache_(as_json: bool) -> None:
    """List the kernels whose files the cache keeps.

    \b
    Example:
      plugsched cache
    """
    kernels = [(kernel, cache.size(kernel.entries)) for kernel in cache.kernels()]
    derived = cache.size(cache.derived())
    if as_json:
        listed = [
            {"release": k.release, "version": k.version, "parts": k.parts, "bytes": size}
            for k, size in kernels
        ]
        record = {"path": str(host.cache()), "kernels": listed, "derived_bytes": derived}
        print(json.dumps({"format": cache.FORMAT, **record}, indent=2))
        return
    print(f"{host.cache()} has:")
    for k, size in kernels:
        print(f"  {_mebibytes(size):>10}  {k.release} ({k.version}): {', '.join(k.parts)}")
    print(f"  {_mebibytes(derived):>10}  that can be made again, which 'plugsched prune' removes")


@commands.command()
@click.option(
    "--kernel",
    "releases",
    metavar="RELEASE",
    multiple=True,
    help="Remove this kernel's files too. Its workspaces need them. May be repeated.",
)
def prune(releases: tuple[str, ...]) -> None:
    """Remove from the cache what can be made again without a download.

    \b
    Example:
      plugsched prune
      plugsched prune --kernel 6.12.95+deb12-amd64
    """
    print(f"Freed {_mebibytes(cache.prune(releases))}.")
