# SPDX-License-Identifier: GPL-2.0
"""What a benchmark reports."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import comb
from statistics import median

from ..testing.vm.guest import Guest


def median_interval(samples: Sequence[float]) -> tuple[float, float] | None:
    """A 95% confidence interval that assumes no distribution. It takes six samples."""
    count, ordered = len(samples), sorted(samples)
    tails = accumulate(comb(count, below) / 2**count for below in range(count))
    rank = sum(tail <= 0.025 for tail in tails)
    return (ordered[rank - 1], ordered[-rank]) if rank else None


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str  # none for a ratio
    samples: Sequence[float] = ()
    at_most: float | None = None  # the target

    @classmethod
    def median_of(
        cls, name: str, samples: Sequence[float], unit: str, at_most: float | None = None
    ) -> "Figure":
        return cls(name, median(samples), unit, samples, at_most)

    def over(self, other: "Figure", at_most: float | None = None) -> "Figure":
        return Figure(f"{self.name} / {other.name}", self.value / other.value, "", (), at_most)

    def paired_with(self, other: "Figure", at_most: float | None = None) -> "Figure":
        """The ratio within each round of an interleaved run, which cancels slow drift."""
        ratios = [a / b for a, b in zip(self.samples, other.samples, strict=True)]
        return Figure.median_of(f"{self.name} / {other.name}", ratios, "", at_most)

    def __str__(self) -> str:
        text = f"{self.name}: {self.value:.5g} {self.unit}".rstrip()
        if interval := median_interval(self.samples):
            low, high = interval
            text += f" (median of {len(self.samples)}, 95% interval {low:.4g} to {high:.4g})"
            if not self.unit and low <= 1 <= high:
                text += " (no detectable difference)"
        elif self.samples:
            low, high = min(self.samples), max(self.samples)
            text += f" (median of {len(self.samples)}, from {low:.4g} to {high:.4g})"
        if self.at_most is not None:
            verdict = "met" if self.value <= self.at_most else "MISSED"
            text += f" (target: at most {self.at_most:g}, {verdict})"
        return text


def time_unit(guest: Guest, unit: str) -> str:
    return f"{unit}, emulated" if guest.emulated else unit


def repeats(guest: Guest, emulated: int) -> int:
    """As many as take about as long as `emulated` do under emulation."""
    return emulated if guest.emulated else 20 * emulated


def interleaved(
    guest: Guest,
    name: str,
    unit: str,
    settings: dict[str, str],
    measure: Callable[[], float],
    rounds: int,
) -> list[Figure]:
    """Measure after each of the shell commands in turn, in alternating order."""
    samples: dict[str, list[float]] = {setting: [] for setting in settings}
    measure()  # an emulator translates code the first time that it runs
    for number in range(rounds):
        for setting in list(settings)[:: -1 if number % 2 else 1]:
            guest.run(settings[setting])
            samples[setting].append(measure())
    return [Figure.median_of(f"{name}, {key}", found, unit) for key, found in samples.items()]


def timed(guest: Guest, command: str) -> float:
    """Milliseconds, on the host's clock."""
    started = time.monotonic()
    guest.run(command)
    return 1000 * (time.monotonic() - started)


def instructions_each_second(guest: Guest, pid: int) -> float:
    """What one task takes, in a guest whose clock counts instructions."""
    ran = f"cut -d' ' -f1 /proc/{pid}/schedstat"
    before, after = map(int, guest.run(f"{ran}; sleep 20; {ran}", timeout=900).split())
    return (after - before) / 20
