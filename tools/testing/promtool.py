# SPDX-License-Identifier: GPL-2.0
"""Prometheus' own checker. It is only unpacked, as its package would start a server."""

from functools import cache
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.kernel import apt


@cache
def _program() -> Path:
    # Debian 13 has it in a package of its own.
    for package in ("promtool", "prometheus"):
        if version := apt.HOST.version(package):
            break
    else:
        raise Error("apt knows no promtool. Run 'apt-get update', on Debian 12 or 13.")

    def unpack(new: Path) -> None:
        with apt.HOST.download("promtool", {package: str(version)}) as (deb,):
            apt.unpack(deb, new, "./usr/bin/promtool")

    return (
        host.cached(host.cache("test-programs") / f"promtool_{version}", unpack)
        / "usr/bin/promtool"
    )


def run(*arguments: str | Path, stdin: str = "") -> str:
    return host.run(_program(), *arguments, stdin=stdin)


def check_metrics(text: str) -> None:
    """Its parser, and its rules for names."""
    run("check", "metrics", stdin=text.rstrip("\n") + "\n")
