# SPDX-License-Identifier: GPL-2.0
"""Measure again when the host has disturbed a test that compares shares of a guest's time.

A guest's clock goes on while the host runs something else in place of one of its CPUs.
Only a failed assert is measured again. A kernel's report, a failed command, a time-out
and a breach of isolation are other exceptions, and end the test at once.
"""

import warnings
from collections.abc import Callable

ATTEMPTS = 3


class MeasuredAgain(UserWarning):
    """pytest lists these at the end of a run."""


def best_attempt(test: Callable[[], object]) -> None:
    for attempt in range(1, ATTEMPTS):
        try:
            test()
        except AssertionError as miss:
            warnings.warn(f"attempt {attempt} of {ATTEMPTS}: {miss}", MeasuredAgain, stacklevel=1)
        else:
            return
    test()
