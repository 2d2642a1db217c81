# SPDX-License-Identifier: GPL-2.0
import pytest

from tools.demo.steps import STEPS, swap_scheduler


# The swap builds its module from nothing, as a user would.
@pytest.mark.parametrize(
    "step",
    [pytest.param(step, marks=[pytest.mark.slow] * (step is swap_scheduler)) for step in STEPS],
    ids=lambda step: step.__name__,
)
def test_demo_step(step, capsys):
    step()  # raises Failed unless each measurement, and its control, holds
    assert capsys.readouterr().out.strip()
