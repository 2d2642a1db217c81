# SPDX-License-Identifier: GPL-2.0
"""Kernels as parameters of tests. 'make test' runs the first of each list."""

from functools import partial

import pytest

slow = partial(pytest.param, marks=pytest.mark.slow)

LINUX_7 = ("linux7.2", "linux7.3")
BEFORE_6_12 = ("linux6.1", "linux6.6")
AFTER_6_12 = ("linux6.18", *LINUX_7)
OTHER_SERIES = (*BEFORE_6_12, *AFTER_6_12)

LINUX_6_12 = ("stock", slow("lockdep"), slow("debian13"))
WITH_FAIR_SERVER = (*LINUX_6_12, *map(slow, AFTER_6_12))
EVERY_SERIES = (*LINUX_6_12, *map(slow, OTHER_SERIES))
