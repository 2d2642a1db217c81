# SPDX-License-Identifier: GPL-2.0
"""The result of a release, for people: a row for each patch, and a column for each kernel."""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from plugsched.base.errors import printable
from plugsched.release import outcomes
from plugsched.release.outcomes import OfKernel

_WIDEST = 60


def _rows(results: Sequence[OfKernel]) -> list[list[str]]:
    titles = {p.patch: p.subject or p.patch for result in results for p in result.patches}
    columns = [{patch.patch: patch.result for patch in result.patches} for result in results]
    rows = [["", *(result.release or result.given for result in results)]]
    for patch, title in titles.items():
        shown = title if len(title) <= _WIDEST else f"{title[: _WIDEST - 3]}..."
        rows.append([shown, *(column.get(patch, "-") for column in columns)])
    last = (result.result + " and tested" * bool(result.tested) for result in results)
    return [[printable(cell) for cell in row] for row in (*rows, ["Module", *last])]


def lines(results: Sequence[OfKernel], output: Path) -> Iterator[str]:
    rows = _rows(results)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
    for result in (result for result in results if result.result == outcomes.FAILED):
        yield ""
        yield printable(f"{result.release or result.given} has failed; see {output / result.log}:")
        reason = (printable(line.expandtabs()) for line in result.reason.split("\n"))
        yield textwrap.indent("\n".join(reason), "  ")
