# SPDX-License-Identifier: GPL-2.0
from unittest.mock import Mock

import pytest

from tools.testing.measure import require_isolation
from tools.testing.timing import MeasuredAgain, best_attempt
from tools.testing.vm.guest import Failed


def test_a_miss_is_measured_again_and_reported():
    test = Mock(side_effect=[AssertionError("too few rounds"), None])
    with pytest.warns(MeasuredAgain, match="attempt 1 of 3: too few rounds"):
        best_attempt(test)
    assert test.call_count == 2


def test_three_misses_fail():
    test = Mock(side_effect=AssertionError("too few rounds"))
    with pytest.warns(MeasuredAgain), pytest.raises(AssertionError, match="too few rounds"):
        best_attempt(test)
    assert test.call_count == 3


def test_a_breach_of_isolation_is_final():
    test = Mock(side_effect=lambda: require_isolation({"verdict": "violation"}))
    with pytest.raises(Failed, match="violation"):
        best_attempt(test)
    assert test.call_count == 1
