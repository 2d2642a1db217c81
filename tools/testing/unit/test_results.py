# SPDX-License-Identifier: GPL-2.0
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugsched.base.errors import Error
from tools.bench import report, results
from tools.bench.figures import Figure

FIRST_FORM = json.dumps(
    {
        "format": 1,
        "kernel": "6.12.1",
        "accelerator": "tcg",
        "results": {
            "missed": [
                {"name": "missed, A", "value": 1, "unit": "%", "samples": [1] * 6, "at_most": 2}
            ]
        },
    }
)


def run(*samples, at_most=None, unit="%"):
    figures = [Figure.median_of("missed, A", samples, unit, at_most)]
    return results.Run("6.12.2", "tcg", {"missed": figures})


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        (run(0, 1, 1, 2, 2, 2), "no detectable difference"),
        (run(*[1.5] * 6, at_most=2), "higher"),
        (run(*[0.5] * 6), "lower"),
        (run(9), "too few samples"),
        (run(3, at_most=2), "REGRESSION"),
    ],
)
def test_comparison_with_the_first_form_of_the_json(new, verdict):
    (line,) = results.compare(results.parse(Path("old"), FIRST_FORM), new)
    assert f"({verdict}" in line


def test_times_are_not_compared_across_runs():
    assert list(results.compare(run(1, unit="ms"), run(9, unit="ms"))) == []


@given(st.lists(st.floats(0, 1e9), min_size=1), st.data())
def test_results_read_back_whole_or_not_at_all(samples, data):
    text = run(*samples).json()
    assert results.parse(Path("x"), text) == results.Run(
        "6.12.2", "tcg", {"missed": [Figure.median_of("missed, A", samples, "%")]}
    )
    with pytest.raises(Error, match="holds no results"):
        results.parse(Path("x"), text[: data.draw(st.integers(0, len(text) - 1))])


def test_the_report_plots_and_says_emulated():
    found = run(1, 2)
    found.results["missed"] += [Figure(f"p{n} delay, <A>", n, "us") for n in (50, 99.9)]
    assert "are emulated" not in report.page(found, [])
    found.results["missed"] += [Figure("p90 delay, <A>", 90, "us, emulated")]
    page = report.page(found, [])
    assert page.count("<svg") == 2 and "are emulated" in page and "<A>" not in page.split("<ul>")[1]
