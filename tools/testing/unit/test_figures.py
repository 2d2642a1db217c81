# SPDX-License-Identifier: GPL-2.0
import pytest

from tools.bench.figures import Figure, median_interval


@pytest.mark.parametrize(
    ("count", "ranks"), [(0, None), (5, None), (6, (1, 6)), (12, (3, 10)), (100, (40, 61))]
)
def test_the_interval_has_the_sign_test_s_ranks(count, ranks):
    assert median_interval(range(count, 0, -1)) == ranks


def test_a_difference_has_to_stand_out_from_the_noise():
    before = Figure.median_of("before", [10, 20, 30, 40, 50, 60], "s")
    drifting = Figure.median_of("after", [11, 21, 31, 41, 51, 61], "s")
    noisy = Figure.median_of("after", [11, 19, 31, 39, 51, 61], "s")
    assert "no detectable difference" not in str(drifting.paired_with(before))
    assert "no detectable difference" in str(noisy.paired_with(before))
