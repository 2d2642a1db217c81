# SPDX-License-Identifier: GPL-2.0
"""Find what can sleep, from the calls in vmlinux itself."""

from collections.abc import Set

from plugsched.analysis.graph import Ways, callers_of, spread
from plugsched.analysis.verify import Kernel
from plugsched.base import elf
from plugsched.kernel.profile import matches
from plugsched.objects.atoms import Key, Program, source_name

SCHEDULE = Key("core", "__schedule")
_DEPTH = 4


def in_vmlinux(kernel: Kernel, recurring: Set[Key]) -> set[int]:
    """The address of each function that is a few direct calls from the kernel's sleep path.

    The kernel marks that path as __sched, and might_sleep() leads there from near the top of what
    can sleep. Given enough calls, even kfree() gets there on some error path, so the search is
    bounded. It also stops at whatever the scheduler calls with preemption off, such as printk().
    """
    program, callers = kernel.program, kernel.vmlinux.callers
    atomic = {*recurring, *(used for key in recurring for used in program.functions[key].callees())}
    stops = {symbol.value for symbol in map(kernel.symbol, atomic) if symbol}

    def passes(function: elf.Symbol) -> bool:
        return function.value not in stops and not matches(
            function.name, program.profile.preempting
        )

    found = {function.value for function in kernel.vmlinux.sleep_path() if passes(function)}
    latest = set(found)
    for _ in range(_DEPTH):
        latest = {f.value for at in latest for f in callers.get(at, ()) if passes(f)} - found
        found |= latest
    return found


def sleepers(kernel: Kernel, program: Program, sleeping: Set[int], recurring: Set[Key]) -> Ways:
    """The functions of `program` that can sleep, each with the calls that lead there."""
    callers, profile = callers_of(program), program.profile

    def sleeps(key: Key) -> bool:
        symbol = None if key in program.functions else kernel.symbol(key)
        is_listed = matches(source_name(key.name), profile.sleeping)
        return key == SCHEDULE or is_listed or (symbol is not None and symbol.value in sleeping)

    def callers_that_sleep(key: Key) -> list[Key]:
        found = (caller for caller in callers.get(key, ()) if caller not in recurring)
        return [caller for caller in found if not matches(caller.name, profile.preempting)]

    ways = spread(filter(sleeps, list(callers)), callers_that_sleep)
    return {
        key: way[::-1] for key, way in ways.items() if key in program.functions and key != SCHEDULE
    }
