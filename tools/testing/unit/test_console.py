# SPDX-License-Identifier: GPL-2.0
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tools.testing.vm.console import first_report, is_emulator_fault
from tools.testing.vm.guest import EmulatorFault, Panicked, once_more_on_emulator_fault

REPORTS = [
    "WARNING: CPU: 1 PID: 7 at kernel/sched/fair.c:1 update_curr+0x1/0x2",
    "WARNING: possible circular locking dependency detected",
    "WARNING: suspicious RCU usage",
    "BUG: sleeping function called from invalid context",
    "kernel BUG at kernel/jump_label.c:1!",
    "rcu: INFO: rcu_preempt detected stalls on CPUs/tasks:",
    "INFO: rcu_tasks detected stalls on tasks:",
    "INFO: task sh:9 blocked for more than 120 seconds.",
    "INFO: trying to register non-static key.",
    "Oops: 0000 [#1] PREEMPT SMP",
    "psi: task underflow! cpu=0",
]
HARMLESS = [
    "Speculative Return Stack Overflow: WARNING: See the documentation for mitigation options.",
    "rcu: Preemptible hierarchical RCU implementation.",
    "batch: tainting kernel with TAINT_LIVEPATCH",
    "ACPI: DEBUG: nothing",
]
harmless = st.lists(st.sampled_from(HARMLESS))


def console(lines):
    return "".join(f"[    1.000000] {line}\r\n" for line in lines)


@given(harmless, st.sampled_from(REPORTS), harmless)
def test_a_report_is_found_wherever_it_is(before, report, after):
    assert first_report(console(before + after)) is None
    assert report in first_report(console([*before, report, *after])).splitlines()[0]


def test_only_an_int3_that_comes_first_is_the_emulators_fault():
    int3 = "Oops: int3: 0000 [#1] PREEMPT SMP"
    assert is_emulator_fault(console([int3]))
    assert is_emulator_fault(console([int3.removeprefix("Oops: "), "Kernel panic"]))
    assert not any(is_emulator_fault(console([report, int3])) for report in REPORTS)


@pytest.mark.parametrize(
    ("fault", "runs"), [(EmulatorFault, [*3 * ["tcg"], "tcg-single"]), (Panicked, ["tcg"])]
)
def test_only_that_fault_is_rerun_and_at_last_on_one_thread(fault, runs, monkeypatch):
    monkeypatch.setenv("SCHEDKIT_ACCEL", "tcg")
    seen = []

    def scenario():
        seen.append(os.environ["SCHEDKIT_ACCEL"])
        raise fault("This one is simulated by a unit test.")

    with pytest.raises(fault):
        once_more_on_emulator_fault(scenario)
    assert seen == runs
