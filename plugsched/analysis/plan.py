# SPDX-License-Identifier: GPL-2.0
"""Stage 3, for an edit: what the module holds, and what it redirects."""

from dataclasses import dataclass

from plugsched.analysis import compare
from plugsched.analysis.boundary import Boundary, callers_of, spread
from plugsched.objects.atoms import Key, Program

HOOKS = {Key("", f"plugsched_{name}") for name in ("setup", "started", "teardown")}
SERVICES = {
    Key("", f"plugsched_{name}")
    for name in ("attach_to_tasks", "attach_to_groups", "task_state", "group_state")
}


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
    """Such as the flag of a WARN_ONCE(). An edit may renumber these within their function."""
    return ":_" in key.name


def _resigned(old: Program, new: Program) -> set[Key]:
    def signature(program: Program, key: Key) -> str | None:
        source = program.source(program.functions[key])
        return source.signature if source else None

    both = old.functions.keys() & new.functions.keys()
    return {key for key in both if signature(old, key) != signature(new, key)}


def make(boundary: Boundary, new: Program) -> Plan:
    old = boundary.kernel.program
    added = new.functions.keys() - old.functions.keys()
    resigned = _resigned(old, new)
    callers = callers_of(new)

    def has_entry(key: Key) -> bool:
        return key in boundary.entries and key not in resigned

    # With no entry to redirect, a new version is reached only through new callers.
    ways = spread(
        compare.changed_functions(old, new) | resigned,
        lambda key: () if has_entry(key) or key in boundary.pinned else callers.get(key, ()),
    )
    changed = {key: way[::-1] for key, way in ways.items() if key not in added}
    redirected = {
        key
        for key in new.functions
        if has_entry(key) and (key in changed or not boundary.stays(key))
    }

    own = added | (changed.keys() - redirected) | (new.variables.keys() - old.variables.keys())
    own |= set(filter(is_made_by_macro, compare.changed_variables(old, new)))
    atoms = new.functions | new.variables
    reachable = spread(redirected | (HOOKS & added), lambda key: atoms[key].uses() & own)
    removed = old.functions.keys() - new.functions.keys()
    private = reachable.keys() - redirected
    return Plan(boundary, new, changed, added, removed, resigned, redirected, private)
