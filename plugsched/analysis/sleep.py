# SPDX-License-Identifier: GPL-2.0
"""Find what can sleep, from the calls in vmlinux itself."""

from collections.abc import Set

from plugsched.analysis.graph import Ways, callers_of, spread
from plugsched.analysis.verify import Kernel
from plugsched.kernel.profile import matches
from plugsched.objects.atoms import Key, Program, source_name

SCHEDULE = Key("core", "__schedule")


def in_vmlinux(kernel: Kernel, recurring: Set[Key]) -> set[int]:
    """The address of each function that leads to __schedule() by direct calls.

    Nearly all do through some error path, such as a printk() that takes the console's lock. So
    the search stops at whatever the scheduler calls with preemption off, which cannot be asleep.
    """
    program, callers = kernel.program, kernel.vmlinux.callers
    atomic = {*recurring, *(used for key in recurring for used in program.functions[key].callees())}
    stops = {symbol.value for symbol in map(kernel.symbol, atomic) if symbol}
    queue = [kernel.places[program.functions[SCHEDULE]].value]
    found = set(queue)
    for address in queue:
        for caller in callers.get(address, ()):
            is_stop = caller.value in stops or matches(caller.name, program.profile.preempting)
            if caller.value not in found and not is_stop:
                found.add(caller.value)
                queue.append(caller.value)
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
