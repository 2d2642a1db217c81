# SPDX-License-Identifier: GPL-2.0
"""make demo"""

from plugsched.base.errors import reported

from ..testing.vm.guest import once_more_on_emulator_fault
from .steps import STEPS

with reported():
    for number, step in enumerate(STEPS, start=1):
        print(f"\n{number}. {step.__doc__}", flush=True)
        once_more_on_emulator_fault(step)
    print("\nAll four steps held. The guests' consoles are in build/consoles/.")
