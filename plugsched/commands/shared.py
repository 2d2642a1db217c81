# SPDX-License-Identifier: GPL-2.0
"""Arguments and output that both authors' and operators' commands have."""

import textwrap
from collections.abc import Iterable
from pathlib import Path

import click

module_argument = click.argument(
    "path", metavar="FILE.ko", type=click.Path(exists=True, path_type=Path)
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_names(title: str, names: Iterable[str]) -> None:
    listed = sorted(names)
    print(f"{title} ({len(listed)}):")
    if listed:
        print(textwrap.indent(textwrap.fill(" ".join(listed), 98, break_long_words=False), "  "))
