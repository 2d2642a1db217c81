# SPDX-License-Identifier: GPL-2.0
"""A run's results as JSON, and how they differ from an earlier run's."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from plugsched.base.errors import Error

from .figures import Figure, median_interval

FORMAT = 1
MAX_BYTES = 64 << 20


@dataclass
class Run:
    kernel: str  # the stock one, or the host's
    accelerator: str
    results: dict[str, list[Figure]] = field(default_factory=dict)
    # For each benchmark, the kernel, topology and accelerator of each guest.
    guests: dict[str, list[str]] = field(default_factory=dict)

    def json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)})


def _figure(name: str, value: float, unit: str, samples: list[float], at_most: float) -> Figure:
    target = None if at_most is None else float(at_most)
    return Figure(str(name), float(value), str(unit), [*map(float, samples)], target)


def parse(path: Path, text: str) -> Run:
    try:
        record = json.loads(text)
        if record["format"] > FORMAT:
            raise Error(f"{path} is from a newer Schedkit. Upgrade this one.")
        results = {name: [_figure(**f) for f in found] for name, found in record["results"].items()}
        return Run(record["kernel"], record["accelerator"], results, record.get("guests", {}))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise Error(f"{path} holds no results. Give a file from build/bench/.") from None


def load(path: Path) -> Run:
    with path.open("rb") as file:
        return parse(path, file.read(MAX_BYTES).decode("utf-8-sig", "replace"))


def _verdict(old: Figure, new: Figure) -> str:
    if new.at_most is not None and old.value <= new.at_most < new.value:
        return "REGRESSION: the target was met, and is now missed"
    before, after = median_interval(old.samples), median_interval(new.samples)
    if not before or not after:
        return "too few samples to tell"
    if after[0] > before[1] or after[1] < before[0]:
        return "higher" if new.value > old.value else "lower"
    return "no detectable difference"


def compare(old: Run, new: Run) -> Iterator[str]:
    """Times drift from boot to boot, so only ratios, shares and counts are compared."""
    if old.accelerator != new.accelerator:
        yield f"The earlier run used {old.accelerator}, and this one {new.accelerator}."
    for name, figures in new.results.items():
        earlier = {figure.name: figure for figure in old.results.get(name, ())}
        for figure in figures:
            if figure.unit in ("", "%", "instructions") and (was := earlier.get(figure.name)):
                change = f"{was.value:.4g} to {figure.value:.4g} {figure.unit}".rstrip()
                yield f"{name}: {figure.name}: from {change} ({_verdict(was, figure)})"
