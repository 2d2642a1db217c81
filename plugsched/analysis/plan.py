# SPDX-License-Identifier: GPL-2.0
"""For an edit: what the module holds, and what it redirects."""

from dataclasses import dataclass, field

from plugsched.analysis import compare
from plugsched.analysis import differences as d
from plugsched.analysis.boundary import Boundary
from plugsched.analysis.graph import callers_of, spread
from plugsched.objects.atoms import Key, Program

HOOK_SIGNATURES = {
    "plugsched_setup": "int()",
    "plugsched_started": "void()",
    "plugsched_teardown": "void()",
}
HOOKS = {Key("", name) for name in HOOK_SIGNATURES}
SERVICES = {
    Key("", f"plugsched_{name}")
    for name in ("attach_to_tasks", "attach_to_groups", "task_state", "group_state")
}


@dataclass(frozen=True)
class Effect:
    """What the author has to know of an accepted edit. effect.py finds it."""

    unapplied: list[str] = field(default_factory=list)  # parts that have no effect, and why
    new_variables: list[str] = field(default_factory=list)
    gone_variables: list[str] = field(default_factory=list)
    not_derived: list[str] = field(default_factory=list)  # functions whose results stay stored
    sleepers: list[str] = field(default_factory=list)  # functions that can hold a switch up
    rebuilds_domains: bool = False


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

    @property
    def retired(self) -> set[Key]:
        """The functions of vmlinux that must not run while the module does."""
        return self.redirected | self.changed.keys() | self.removed

    def optimised_away(self) -> set[Key]:
        """Functions that vmlinux still enters, but that the edit let GCC inline, clone or drop."""
        boundary, old, new = self.boundary, self.boundary.kernel.program, self.program
        lost = self.removed & boundary.entered.keys()
        for caller in self.changed.keys() & boundary.pinned.keys():
            lost |= old.functions[caller].uses() - new.functions[caller].uses()
        return lost & boundary.entries.keys()


def is_made_by_macro(key: Key) -> bool:
    """A guess from the name alone. identity.is_hidden() knows."""
    return ":_" in key.name


def make(boundary: Boundary, new: Program) -> Plan:
    differences = compare.objects(boundary.kernel.program, new)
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
    changed = {key: way[::-1] for key, way in ways.items() if key not in added}
    redirected = {
        key
        for key in new.functions
        if has_entry(key) and (key in changed or not boundary.stays(key))
    }

    own = added | (changed.keys() - redirected)
    own |= {found.key for found in differences if isinstance(found, d.VariableAdded)}
    atoms = new.functions | new.variables
    reachable = spread(redirected | (HOOKS & added), lambda key: atoms[key].uses() & own)
    private = reachable.keys() - redirected
    return Plan(boundary, new, changed, added, removed, resigned, redirected, private, differences)
