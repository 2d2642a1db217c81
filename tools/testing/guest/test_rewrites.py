# SPDX-License-Identifier: GPL-2.0
"""A rewrite that keeps the scheduler's meaning is refused, or keeps its state and behaviour."""

import pytest

from plugsched.author.workspace import load as load_workspace
from plugsched.base.errors import Error
from tools.testing import rewrites
from tools.testing.measure import Module
from tools.testing.state import State

# Gives the edit an effect, even if all else compiles to the same code.
HOOK = '#include <plugsched.h>\nvoid plugsched_started(void) { pr_info("rewritten\\n"); }'


@pytest.fixture(scope="module")
def candidates(workspace):
    stock = workspace("stock")
    with stock.edited() as source:
        return rewrites.subjects(load_workspace(stock.path).boundary(), source)


def accepted(workspace, name, chosen):
    """Modules that hold the rewrites. A refused batch is halved, down to single refused ones."""

    def edit(source):
        for rewrite in chosen:
            rewrite.apply(source)
        source.append("fair.c", HOOK)

    try:
        return {workspace.build(name, edit): len(chosen)}
    except Error as error:
        assert "cannot be applied to a running kernel" in str(error), (*map(str, chosen), error)
        print("Refused:", *chosen, error, sep="\n")
    halves = {"a": chosen[::2], "b": chosen[1::2]} if len(chosen) > 1 else {}
    return {
        module: count
        for suffix, half in halves.items()
        for module, count in accepted(workspace, name + suffix, half).items()
    }


@pytest.mark.parametrize(
    ("seed", "count"),
    [(0, 6), *(pytest.param(seed, 24, marks=pytest.mark.slow) for seed in range(1, 10))],
)
def test_rewrites(boot, workspace, candidates, seed, count):
    modules = accepted(workspace("stock"), f"seed{seed}", rewrites.choose(candidates, seed, count))
    assert sum(modules.values()) > count / 2, "too many were refused to show anything"
    for module in modules:
        said = module.with_suffix(".txt").read_text()
        assert "New variables" not in said and "Variables that are gone" not in said, said

    with boot("stock", files=list(modules)) as guest:
        state = State.set_up(guest)
        before = state.tunables(), state.domains()
        for module in modules:
            Module(guest, module.stem).load("trap=1")
            state.hotplug()
            guest.run("chrt -f 1 usleep 1000; load deadline 1 1 & hackbench -g 1 -l 5; wait")
            assert (state.tunables(), state.domains()) == before
            assert state.shares_hold() == {"quota": True, "weights": True}
        assert guest.run("dmesg | grep -c rewritten") == str(len(modules))
        Module(guest, module.stem).switch(False)
        assert state.shares_hold() == {"quota": True, "weights": True}
