# SPDX-License-Identifier: GPL-2.0
"""For an edit: what the module holds, and what it redirects."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property

from plugsched.analysis import compare, initcalls, parameters, values, waiters
from plugsched.analysis import differences as d
from plugsched.analysis.boundary import Boundary
from plugsched.analysis.extensions import Extension
from plugsched.analysis.graph import callers_of, spread
from plugsched.analysis.timers import Timer
from plugsched.objects import holes
from plugsched.objects.atoms import Key, Program, source_name

HOOK_SIGNATURES = {
    "plugsched_setup": "int()",
    "plugsched_started": "void()",
    "plugsched_teardown": "void()",
}
HOOKS = {Key("", name) for name in HOOK_SIGNATURES}
# The GCC plugin calls these.
_FOR_FIELDS = ("side", "instance", "sides_retire", "admit_task", "admit_group", "admit_domains")
SERVICES = {
    Key("", f"plugsched_{name}")
    for name in ("attach_to_tasks", "attach_to_groups", "task_state", "group_state")
} | {Key("", f"plugsched_{name}") for name in _FOR_FIELDS}
# The runtime gives these a value, by the ids of the structs.
HOLES = {Key("", f"{holes.SYMBOL}{number}"): number for number in range(64)}
SERVICES |= HOLES.keys()


@dataclass(frozen=True)
class Effect:
    """What the author has to know of an accepted edit. effect.py finds it."""

    unapplied: list[str] = field(default_factory=list)  # parts that have no effect, and why
    new_variables: list[str] = field(default_factory=list)
    gone_variables: list[str] = field(default_factory=list)
    not_derived: list[str] = field(default_factory=list)  # functions whose results stay stored
    sleepers: list[str] = field(default_factory=list)  # functions that can hold a switch up
    rebuilds_domains: bool = False
    reweighs_tasks: bool = False
    # By file, the text of the changed lines, each with whether it has an effect.
    lines: dict[str, set[tuple[str, bool]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    boundary: Boundary
    program: Program  # the edited one
    changed: dict[Key, tuple[str, ...]]  # each with the calls that lead to the real change
    added: set[Key]
    removed: set[Key]
    resigned: set[Key]  # functions with a new signature
    redirected: set[Key]
    private: set[Key]  # functions and variables that only the module's own code can reach
    differences: list[d.Difference] = field(default_factory=list)
    effect: Effect = field(default_factory=Effect)
    without: Set[str] = frozenset()  # functions whose changes are left out on purpose
    kept: Set[Key] = frozenset()  # functions that the edit removes, but vmlinux still calls
    cells: list[values.Cell] = field(default_factory=list)
    initcalls: list[Key] = field(default_factory=list)
    tables: Sequence[Extension] = ()
    rebuilds_queues: bool = True
    boot_parameters: Sequence[parameters.Parameter] = ()  # that the host must not have been given
    timers: Sequence[Timer] = ()

    @property
    def stand_ins(self) -> dict[str, str]:
        """Functions of vmlinux in whose place all of the module calls the runtime's."""
        profile, has_features = (
            self.program.profile,
            values.features(self.boundary.kernel.program, self.program),
        )
        return (profile.undoers if self.initcalls else {}) | (
            profile.feature_setters if has_features else {}
        )

    @property
    def starters(self) -> set[Key]:
        """The new functions that the runtime or a table of vmlinux leads to."""
        methods = {cell.new for cell in self.cells if isinstance(cell.new, Key)}
        methods |= {timer.callback for timer in self.timers if timer.callback}
        return (HOOKS | methods | set(self.initcalls)) & self.added

    @property
    def undone(self) -> set[Key]:
        """The functions that only initcalls run. The runtime undoes what they register."""
        own = self.private & self.program.functions.keys()
        others = (self.redirected | self.starters) - set(self.initcalls)
        booting, running = (initcalls.code(self.program, r, own) for r in (self.initcalls, others))
        return booting - running

    @property
    def retired(self) -> set[Key]:
        """The functions of vmlinux that must not run while the module does."""
        return self.redirected | self.changed.keys() | self.removed

    @cached_property
    def waited_in(self) -> tuple[set[Key], set[Key]]:
        """The functions of vmlinux and of the module that a switch moves waiting tasks out of."""
        old, held = self.boundary.kernel.program, self.redirected | self.private
        return waiters.among(old, self.retired), waiters.among(self.program, held)

    def optimised_away(self) -> set[Key]:
        """Functions that vmlinux still enters, but that the edit let GCC inline, clone or drop."""
        boundary, old, new = self.boundary, self.boundary.kernel.program, self.program
        lost = {key for key in self.kept & boundary.entered.keys() if key.unit}
        for caller in self.changed.keys() & boundary.pinned.keys():
            lost |= old.functions[caller].uses() - new.functions[caller].uses()
        written = {name for unit in new.facts.values() for name in unit.defined}
        return {key for key in lost & boundary.entries.keys() if key.name in written}


def is_made_by_macro(key: Key) -> bool:
    """A guess from the name alone. identity.is_hidden() knows."""
    return ":_" in key.name


def boot_parameter(program: Program, key: Key) -> str | None:
    """The handler of the parameter that a variable describes, if __setup() has made it."""
    found = re.fullmatch(r"__setup_(?:str_)?(\w+)", key.name)
    return found.group(1) if found and program.variables[key].section.startswith(".init.") else None


def _is_left_out(boundary: Boundary, new: Program, key: Key, without: Set[str]) -> bool:
    """Any other function that is to be left out has had its source put back."""
    # The struct that a weak default copies may have grown, which is of no account.
    old = boundary.kernel.program.functions
    is_unused = key in boundary.kernel.overridden and any(
        used in SERVICES for used in new.functions[key].uses() - old[key].uses()
    )
    return is_unused or (source_name(key.name) in without and boundary.stays(key))


def _still_called(boundary: Boundary, removed: set[Key], staying: set[Key]) -> set[Key]:
    """Those of the removed functions that the code and the tables of vmlinux lead to."""
    old = boundary.kernel.program.functions
    roots = (removed & (boundary.entered.keys() | boundary.boot)) | staying
    return removed & spread(roots, lambda key: old[key].uses() & removed).keys()


def make(
    boundary: Boundary,
    new: Program,
    without: Set[str] = frozenset(),
    idle: Set[Key] = frozenset(),
    tables: Sequence[Extension] = (),
    timers: Sequence[Timer] = (),
) -> Plan:
    """The changes to the functions in `idle` are known to do nothing."""
    old = boundary.kernel.program
    boot_parameters = parameters.changed(old, new, without)
    unused = {key for parameter in boot_parameters for key in parameter.parts}
    idle = idle | (unused & boundary.boot)
    left_out = {
        key
        for key in old.functions.keys() & new.functions.keys()
        if key in idle or _is_left_out(boundary, new, key, without)
    }

    def counts(found: d.Difference) -> bool:
        match found:
            case d.CodeChanged(key):
                return key not in left_out
            case d.RegistrationChanged(_, name):
                return name not in without
            case d.VariableAdded(key) | d.VariableChanged(key, _):
                return key not in unused and boot_parameter(new, key) not in without
        return True

    differences = list(filter(counts, compare.objects(old, new)))
    added = {found.key for found in differences if isinstance(found, d.FunctionAdded)}
    removed = {found.key for found in differences if isinstance(found, d.FunctionRemoved)}
    resigned = {found.key for found in differences if isinstance(found, d.SignatureChanged)}
    callers = callers_of(new)

    def has_entry(key: Key) -> bool:
        return key in boundary.entries and key not in resigned

    # With no entry to redirect, a new version is reached only through new callers.
    ways = spread(
        {found.key for found in differences if isinstance(found, d.CodeChanged)} | resigned,
        lambda key: () if has_entry(key) or key in boundary.pinned else callers.get(key, ()),
    )
    changed = {key: way[::-1] for key, way in ways.items() if key not in added | left_out}
    redirected = {
        key
        for key in new.functions
        if has_entry(key) and (key in changed or not boundary.stays(key))
    }

    variables = (found.key for found in differences if isinstance(found, d.VariableChanged))
    kept = _still_called(boundary, removed, left_out)
    plan = Plan(
        boundary,
        new,
        changed,
        added,
        removed - kept,
        resigned,
        redirected,
        set(),
        differences,
        without=without,
        kept=kept,
        tables=tables,
        timers=timers,
        boot_parameters=boot_parameters,
        cells=[cell for key in sorted(variables) for cell in values.cells(old, new, key) or ()],
        initcalls=[key for key in initcalls.added(old, new) if key.name not in without],
    )

    own = added | (changed.keys() - redirected)
    own |= {found.key for found in differences if isinstance(found, d.VariableAdded)}
    atoms = new.functions | new.variables
    # The runtime uses the module's copy of the features, whether or not its code does.
    features = {values.feature_key(new, role) for role in ("bits", "keys")} & own
    roots = (
        redirected | plan.starters | set(filter(None, features)) | {table.key for table in tables}
    )
    reachable = spread(roots, lambda key: atoms[key].uses() & own)
    return replace(plan, private=reachable.keys() - redirected)
