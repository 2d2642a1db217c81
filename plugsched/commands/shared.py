# SPDX-License-Identifier: GPL-2.0
"""Arguments and output that both authors' and operators' commands have."""

import textwrap
from collections.abc import Iterable
from pathlib import Path

import click

from plugsched.base.errors import printable

module_argument = click.argument(
    "path", metavar="FILE.ko", type=click.Path(exists=True, path_type=Path)
)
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
