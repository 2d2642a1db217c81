# SPDX-License-Identifier: GPL-2.0
import pytest

from tools.demo.steps import STEPS


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.__name__)
def test_demo_step(step, capsys):
    step()  # raises Failed unless each measurement, and its control, holds
    assert capsys.readouterr().out.strip()
