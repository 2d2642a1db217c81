# SPDX-License-Identifier: GPL-2.0
"""What a release says of each patch in a stack."""

import difflib

import pytest

from plugsched.author import build
from plugsched.author.choices import Choices
from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.edit import patching
from plugsched.release import outcomes
from tools.testing import toy as toys

# Each is a file, and one text in it with another. THERE is the reverse of that.
WORKS = ("kernel/sched/fair.c", "quota = percent;", "quota = percent + 1;")
THERE = ("kernel/sched/core.c", "+= 117", "+= 100")
LEFT_OUT = ("kernel/sched/fair.c", "rq->nr_enqueued++;", "rq->nr_enqueued += 2;")
PINNED = ("kernel/sched/core.c", "= QUEUE_IDLE;", "= QUEUE_BUSY;")
STALE = ("kernel/sched/core.c", "jiffies + 4", "jiffies + 5")


def patch(path, edit):
    file, old, new = edit
    before = (toys.LINUX / file).read_text()
    after = before.replace(old, new)
    if edit == THERE:
        before, after = after, before
    if edit == STALE:
        before = before.replace(old, "jiffies + 9")
    lines = (text.splitlines(keepends=True) for text in (before, after))
    path.write_text("".join(difflib.unified_diff(*lines, f"a/{file}", f"b/{file}")))
    return path


@pytest.mark.parametrize(
    ("stack", "results"),
    [
        ([WORKS, THERE, LEFT_OUT], ["applied", "already there", "not compiled"]),
        ([THERE, LEFT_OUT], ["already there", "not compiled"]),
        ([WORKS, PINNED], ["applied", "refused"]),
        ([WORKS, STALE, LEFT_OUT], ["applied", "refused", "not tried"]),
    ],
)
def test_each_patch_has_its_own_result(toy, tmp_path, stack, results):
    # One name is the beginning of the next.
    paths = [patch(tmp_path / f"fix{'.1' * n}", edit) for n, edit in enumerate(stack)]
    choices = Choices(skip_applied=True)
    intake = build.new_intake(toy.workspace, choices)
    with host.scratch() as stage:
        try:
            ending = build.prepare(toy.workspace, stage, paths, choices, intake)[0].effect
        except Error as error:
            ending = error

    found = outcomes.of_patches([p for path in paths for p in patching.read(path)], intake, ending)
    assert [outcome.result for outcome in found] == results
    assert all(bool(outcome.reason) == (outcome.result == "refused") for outcome in found)
