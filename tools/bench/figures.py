# SPDX-License-Identifier: GPL-2.0
"""What a benchmark reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    samples: Sequence[float] = ()
    at_most: float | None = None  # the target

    @classmethod
    def median_of(cls, name: str, samples: Sequence[float], unit: str) -> "Figure":
        return cls(name, median(samples), unit, samples)

    def over(self, other: "Figure", at_most: float | None = None) -> "Figure":
        return Figure(f"{self.name} / {other.name}", self.value / other.value, "", (), at_most)

    def __str__(self) -> str:
        text = f"{self.name}: {self.value:.4g} {self.unit}".rstrip()
        if self.samples:
            low, high = min(self.samples), max(self.samples)
            text += f" (median of {len(self.samples)}, from {low:.4g} to {high:.4g})"
        if self.at_most is not None:
            verdict = "met" if self.value <= self.at_most else "MISSED"
            text += f" (target: at most {self.at_most:g}, {verdict})"
        return text
