# SPDX-License-Identifier: GPL-2.0
"""A run as one HTML page with plots."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from .figures import Figure, median_interval
from .results import Run

# For each benchmark: a title, and the figures' names, which give the label of each.
_BARS = {
    "missed": [("Missed idle entries", r"missed, (.*)")],
    "caches": [("Missed idle entries", r"missed, (.*)")],
    "protection": [
        (f"Throughput of {load}, against no tags", rf"{load}, (.*) / {load}, no tags")
        for load in ("sysbench cpu", "pipe calls", "mixed", "phases", "Redis")
    ],
    "server": [("The longest request", r"longest request, ([^/]*)")],
}
# The same, for names that give a line and a place along it.
_LINES = {
    "pause": [("Pause against threads", r"(?P<x>\d+) (?P<line>\w+)", "threads")],
    "missed": [("Wakeup delay", r"p(?P<x>[\d.]+) delay, (?P<line>[^/]*)", "percentile")],
}

Matches = Sequence[tuple[re.Match[str], Figure]]


def _matching(figures: Iterable[Figure], pattern: str) -> Matches:
    return [(match, f) for f in figures if (match := re.fullmatch(pattern, f.name))]


def _errors(figures: Sequence[Figure]) -> list[list[float]]:
    spans = [(f.value, median_interval(f.samples) or (f.value, f.value)) for f in figures]
    return [[abs(ends[side] - value) for value, ends in spans] for side in (0, 1)]


def _bars(axes: Axes, found: Matches) -> None:
    labels, figures = [match.group(1) for match, _ in found], [figure for _, figure in found]
    axes.barh(labels, [figure.value for figure in figures], xerr=_errors(figures), capsize=3)
    axes.set_xlabel(figures[0].unit or "ratio")
    axes.invert_yaxis()


def _lines(axes: Axes, found: Matches, along: str) -> None:
    places = sorted({match["x"] for match, _ in found}, key=float)
    for line in dict.fromkeys(match["line"] for match, _ in found):
        own = {places.index(match["x"]): figure for match, figure in found if match["line"] == line}
        values, errors = [figure.value for figure in own.values()], _errors(list(own.values()))
        axes.errorbar(list(own), values, errors, marker="o", capsize=3, label=line)
    axes.set_xticks(range(len(places)), places)
    axes.set(xlabel=along, ylabel=found[0][1].unit, ylim=0)
    axes.legend()


def plots(name: str, figures: Sequence[Figure]) -> Iterator[Canvas]:
    for title, pattern, *along in (*_BARS.get(name, ()), *_LINES.get(name, ())):
        if found := _matching(figures, pattern):
            canvas = Canvas(figsize=(7, 3.5), layout="constrained")
            axes = canvas.subplots()
            axes.set_title(title)
            if along:
                _lines(axes, found, *along)
            else:
                _bars(axes, found)
            yield canvas


def _svg(canvas: Canvas) -> str:
    text = io.StringIO()
    canvas.savefig(text, format="svg")
    return text.getvalue()[text.getvalue().index("<svg") :]


def _items(lines: Iterable[object]) -> str:
    return "<ul>" + "".join(f"<li>{escape(str(line))}" for line in lines) + "</ul>"


def page(run: Run, comparison: Sequence[str]) -> str:
    parts = ['<!doctype html><meta charset="utf-8"><title>Schedkit</title><h1>Schedkit</h1>']
    parts += ["<p>Medians, with their 95% confidence intervals."]
    if any("emulated" in figure.unit for found in run.results.values() for figure in found):
        parts += ["<strong>These times are emulated.</strong> Compare them only within a boot."]
    for name, figures in run.results.items():
        guests = "; ".join(run.guests.get(name, ()))
        parts += [
            f"<h2>{escape(name)}</h2><p>{escape(guests)}<p>",
            *map(_svg, plots(name, figures)),
        ]
        parts += [_items(figures)]
    if comparison:
        parts += ["<h2>Against the earlier run</h2>", _items(comparison)]
    return "\n".join(parts) + "\n"
