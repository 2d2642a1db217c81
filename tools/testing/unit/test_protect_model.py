# SPDX-License-Identifier: GPL-2.0
"""Check the protocol of kernel protection with Spin, and that each ingredient is needed."""

import re
import shutil

import pytest

from plugsched.base import host
from scripts.linux import ROOT


@pytest.mark.parametrize(
    ("defines", "holding", "failing"),
    [
        ("", "overlap_is_ending comes_to_rest", "never_overlaps"),
        ("STRICT", "never_overlaps comes_to_rest", ""),
        ("STRICT NO_BARRIER", "", "never_overlaps"),
        ("NO_IDLE_CHECK", "", "overlap_is_ending"),
        ("NO_KICK_WAIT", "", "comes_to_rest"),
        ("NO_OUTSIDE_WAIT", "", "comes_to_rest"),
        ("STRICT NO_PUBLISH_FIRST", "", "comes_to_rest"),
        ("STRICT PICKS", "never_mixes", ""),
        ("STRICT PICKS ENTRIES=1", "never_overlaps comes_to_rest", ""),
        ("STRICT PICKS NO_TRUSTED_WAIT", "", "never_mixes"),
        ("STRICT PICKS NO_MARK_CHECK", "", "never_mixes"),
        ("STRICT FLUSH", "l1d_is_flushed buffers_are_cleared", ""),
        ("STRICT FLUSH NO_COUNT_EXITS NO_CLEAR", "", "l1d_is_flushed buffers_are_cleared"),
    ],
)
def test_model(tmp_path, defines, holding, failing):
    shutil.copy(ROOT / "tools/testing/models/core_protect.pml", tmp_path / "model.pml")
    host.run("spin", *(f"-D{name}" for name in defines.split()), "-a", "model.pml", cwd=tmp_path)
    host.run("gcc", "-O1", "-DNFAIR=4", "-DNOREDUCE", "-o", "pan", "pan.c", cwd=tmp_path)

    for claim in f"{holding} {failing}".split():
        fair = ["-f"] if claim == "comes_to_rest" else []
        output = host.run(tmp_path / "pan", "-a", *fair, "-m100000", "-N", claim, cwd=tmp_path)
        assert "too small" not in output
        errors = int(re.search(r"errors: (\d+)", output).group(1))
        assert bool(errors) == (claim in failing), output
