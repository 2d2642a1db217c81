# SPDX-License-Identifier: GPL-2.0
"""For the unedited scheduler: which functions stay in vmlinux, and who enters the others."""

from collections.abc import Set
from dataclasses import dataclass

from plugsched.analysis import entries, sleep, waiters
from plugsched.analysis.entries import Entry
from plugsched.analysis.graph import callers_of, select, spread
from plugsched.analysis.sleep import SCHEDULE as SCHEDULE
from plugsched.analysis.verify import Kernel
from plugsched.base.errors import Error
from plugsched.kernel.profile import matches
from plugsched.objects.atoms import Atom, Key, Program, is_clone


@dataclass(frozen=True)
class Why:
    reason: str
    chain: tuple[str, ...] = ()  # each calls the next

    def __str__(self) -> str:
        return f"{self.reason} ({' -> '.join(self.chain)})" if self.chain else self.reason


@dataclass(frozen=True)
class Boundary:
    kernel: Kernel
    pinned: dict[Key, Why]  # stay, and cannot be edited
    parked: dict[Key, Why]  # stay unless the edit changes them
    entries: dict[Key, Entry]
    no_entry: dict[Key, str]
    entered: dict[Key, Why]  # from beyond the scope, or through a pointer
    boot: Set[Key] = frozenset()  # those pinned ones that never run after boot
    recurring: Set[Key] = frozenset()  # see the profile
    sleeping: Set[int] = frozenset()  # the addresses of vmlinux's functions that can sleep

    def stays(self, key: Key) -> bool:
        return key in self.pinned or key in self.parked


def _pinned(kernel: Kernel) -> dict[Key, Why]:
    program = kernel.program
    pinned = {
        key: Why("the architecture overrides this weak default")
        for key in kernel.overridden & program.functions.keys()
    }
    for rule in program.profile.pinned:
        for key, way in select(program, rule).items():
            pinned.setdefault(key, Why(rule.reason, way if len(way) > 1 else ()))
    for key in callers_of(program).get(SCHEDULE, ()):
        pinned.setdefault(
            key, Why("sleeping tasks have it on their stacks", (key.name, SCHEDULE.name))
        )
    for key, atom in program.functions.items():
        waits = waiters.waits_of(program, atom)
        if waits and not waiters.is_restartable(program, atom):
            pinned.setdefault(key, Why("tasks wait in it without limit", (key.name, waits[0])))
    pinned.pop(SCHEDULE, None)  # only its lower half stays; see schedule.py
    return pinned


def is_init(atom: Atom) -> bool:
    return atom.section.startswith(".init.")


def live(program: Program, roots: Set[Key]) -> set[Key]:
    """All that can run or be used after boot, if vmlinux enters only `roots`."""
    atoms = program.functions | program.variables
    return set(
        spread(atoms.keys() & {*roots, SCHEDULE}, lambda key: atoms.keys() & atoms[key].uses())
    )


def _boot_only(kernel: Kernel, roots: Set[Key]) -> dict[Key, Why]:
    """The functions that are not __init, and yet run at boot or never."""
    program, targets = kernel.program, kernel.vmlinux.boot_targets
    functions = program.functions
    registered = {name for section, name in program.registrations if section.startswith(".init")}
    seeds = {key for key, atom in functions.items() if is_init(atom) or key.name in registered}
    seeds |= {key for key, atom in functions.items() if kernel.places[atom].value in targets}
    seeds |= {key for v in program.variables.values() if is_init(v) for key in v.uses()}
    ways = spread(seeds & functions.keys(), lambda key: functions.keys() & functions[key].callees())
    alive = live(program, roots)
    return {
        key: Why("only boot calls it", way if len(way) > 1 else ())
        for key, way in ways.items()
        if key not in alive
    }


def _entered(kernel: Kernel) -> dict[Key, Why]:
    program, vmlinux = kernel.program, kernel.vmlinux
    entered = {}
    own = {kernel.places[atom].value for atom in program.functions.values()}
    public = {
        kernel.places[atom].value: key for key, atom in program.functions.items() if not key.unit
    }
    exported = {n for s, n in program.registrations if matches(s, program.profile.exports)}
    for address, sites in vmlinux.referrers(public).items():
        key = public[address]
        outside = {f.name for f in map(vmlinux.function_at, sites) if f.value not in own}
        if outside:
            entered[key] = Why(
                f"it is called from outside {program.profile.scope}", (min(outside), key.name)
            )
        elif key.name in exported:
            entered[key] = Why("it is exported to modules")
        elif vmlinux.is_stored(address):
            entered[key] = Why("vmlinux stores its address")

    # A boot parameter's handler is called at boot. Other __initdata may be copied and kept.
    for variable in (v for v in program.variables.values() if v.section != ".init.setup"):
        for key in variable.uses() & program.functions.keys():
            entered[key] = Why(f"{variable.name} holds its address")
    for key, taker in address_takers(program).items():
        entered.setdefault(key, Why(f"{taker}() takes its address"))
    return entered


def address_takers(program: Program) -> dict[Key, str]:
    """For each function whose address the compiled code takes, a function that does."""
    return {
        key: function.name
        for function in program.functions.values()
        for key in function.pointees() & program.functions.keys()
    }


def analyse(kernel: Kernel) -> Boundary:
    program, profile = kernel.program, kernel.program.profile
    if SCHEDULE not in program.functions:
        raise Error(f"{profile.scope}/core.c has no __schedule(). Give --source the kernel's own.")
    needed = (key for key in program.functions if key.name in profile.runtime)
    entered = dict.fromkeys(needed, Why("the runtime uses it")) | _entered(kernel)

    pinned = _pinned(kernel)
    inits = {key for key, atom in program.functions.items() if is_init(atom)}
    boot_only = _boot_only(kernel, (entered.keys() | pinned.keys()) - inits)
    pinned = boot_only | pinned
    found = {
        key: entries.find(kernel, atom)
        for key, atom in program.functions.items()
        if key not in pinned
    }
    no_entry = {key: entry for key, entry in found.items() if isinstance(entry, str)}

    parked = {key: Why(reason) for key, reason in no_entry.items()}
    for key in found:
        atom = program.functions[key]
        if atom.unit in profile.scope.further_units:
            parked[key] = Why(f"it lies outside {profile.scope}")
        elif not is_clone(key.name) and not profile.scope.is_home(program.file(atom)):
            parked[key] = Why(f"it comes from a header outside {profile.scope}")
    recurring = frozenset(select(program, profile.recurring))
    sleeping = frozenset(sleep.in_vmlinux(kernel, recurring))
    for key, way in sleep.sleepers(kernel, program, sleeping, recurring).items():
        if key in found:
            parked[key] = Why("it can sleep", way if len(way) > 1 else ())

    usable = {key: entry for key, entry in found.items() if isinstance(entry, Entry)}
    boot = frozenset(inits | boot_only.keys())
    return Boundary(kernel, pinned, parked, usable, no_entry, entered, boot, recurring, sleeping)
