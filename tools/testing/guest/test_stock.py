# SPDX-License-Identifier: GPL-2.0
"""Debian's other kernels, beside the one that most tests run on."""

import pytest

from tools.testing import kernels
from tools.testing.measure import Hackbench, Module

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kernel", [name for name in kernels.STOCK if name != "stock"])
def test_swaps_under_load(boot, module, kernel):
    with boot(kernel, files=[module(kernel, "witness")]) as guest:
        witness, load = Module(guest, "witness"), Hackbench.start(guest)
        witness.load("trap=1")
        for is_on in (False, True) * 5:
            witness.switch(is_on)
            assert ("5/99" in guest.run("chrt -m")) == is_on
        load.next_run()
