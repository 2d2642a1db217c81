# SPDX-License-Identifier: GPL-2.0
"""Decide which function or variable of the edited build is which of vmlinux.

A variable holds live state, so it has to stay the same variable when an edit changes its linkage,
its scope, its file or its name. Where the evidence is not enough, that is reported, not guessed.

A variable that a macro hides in a function, such as the flag of a printk_once(), has no name of
its own. It belongs to its statement, and a statement that is not found again gets a new one.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property

from plugsched.analysis import compare, values
from plugsched.analysis.differences import VariableUnclear
from plugsched.analysis.plan import HOOKS
from plugsched.analysis.versions import Version
from plugsched.kernel.profile import matches
from plugsched.objects.atoms import Atom, Key, Program, is_clone, source_name
from plugsched.objects.facts import Variable

_CONTEXT = 8  # tokens on either side of a statement
_LONGEST_STATEMENT = 30  # lines


@dataclass(frozen=True, eq=False)
class _Variable:
    key: Key
    atom: Atom
    declared: Variable
    version: Version
    is_edited: bool  # its file is

    @cached_property
    def name(self) -> str:
        return re.sub(r"(__UNIQUE_ID_\w*?)\d+$", r"\1", source_name(self.atom.name))

    @property
    def owner(self) -> str:
        return self.declared.scope

    @property
    def is_hidden(self) -> bool:
        return is_hidden(self.version.program, self.key)

    @property
    def holds_state(self) -> bool:
        return not self.is_hidden and not self.atom.section.startswith((".rodata", ".init."))

    @cached_property
    def users(self) -> set[str]:
        if self.owner:
            return {self.owner}
        units = [self.atom.unit] if self.key.unit else self.version.program.facts
        return {user for unit in units for user in self.version.mentions.get((unit, self.name), ())}

    def shares_a_user(self, other: "_Variable") -> bool:
        """A function that has only been renamed counts as the same."""
        ours, theirs = ({v.version.body(user) for user in v.users} for v in (self, other))
        return bool(self.users & other.users or (ours & theirs) - {()})

    @cached_property
    def statement(self) -> tuple[str, ...]:
        """From its line until the parentheses close. Outside the scope, no line can have moved."""
        file, line, source = self.declared.file, self.declared.line, self.version.source
        if not source.scope.holds(file):
            return file, str(line)
        for last in range(line, line + _LONGEST_STATEMENT):
            words = source.words(file, line, last)
            if words.count("(") <= words.count(")"):
                break
        return tuple(word for word in words if word not in "{}")

    @cached_property
    def context(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        file, line, words = self.declared.file, self.declared.line, self.version.source.words
        before = words(file, line - _LONGEST_STATEMENT, line - 1)
        after = words(file, line, line + _LONGEST_STATEMENT)
        return before[-_CONTEXT:], after[: len(self.statement) + _CONTEXT]


def is_hidden(program: Program, key: Key) -> bool:
    """Whether a macro or the compiler made this variable up, so that no author has named it."""
    declared = program.declaration(program.variables[key])
    is_numbered = ":" in key.name
    return bool(declared and is_numbered and (declared.from_macro or not declared.scope))


def _variables(version: Version, other: Version) -> list[_Variable]:
    """In the order of their declarations."""
    found = []
    for key, atom in version.program.variables.items():
        if declared := version.program.declaration(atom):
            is_edited = version.source.text(declared.file) != other.source.text(declared.file)
            found.append(_Variable(key, atom, declared, version, is_edited))
    return sorted(found, key=lambda variable: variable.declared.order)


class _Matching:
    def __init__(self, old: Version, new: Version) -> None:
        self.all_old, self.all_new = _variables(old, new), _variables(new, old)
        self.old, self.new = list(self.all_old), list(self.all_new)  # those still unmatched
        self.pairs: dict[_Variable, _Variable] = {}  # from new to old

    def match(
        self,
        signature: Callable[[_Variable], Hashable | None],
        in_order: bool = False,
        agree: Callable[[_Variable, _Variable], bool] = lambda old, new: True,
    ) -> None:
        """Pair those that alone have some signature, or with `in_order`, equally many."""
        groups: dict[Hashable, tuple[list[_Variable], list[_Variable]]] = defaultdict(
            lambda: ([], [])
        )
        for side, variables in enumerate((self.old, self.new)):
            for variable in variables:
                if found := signature(variable):
                    groups[found][side].append(variable)
        for old, new in groups.values():
            if len(old) == len(new) and (in_order or len(old) == 1) and agree(old[0], new[0]):
                self.pairs.update(zip(new, old, strict=True))
        taken = set(self.pairs.values())
        self.old = [variable for variable in self.old if variable not in taken]
        self.new = [variable for variable in self.new if variable not in self.pairs]


def _in_unchanged_code(v: _Variable) -> Hashable:
    if not v.is_edited:
        return v.atom.unit, v.owner, v.name, v.declared.file
    return v.owner and (v.atom.unit, v.owner, v.name, v.version.body(v.owner))


def _message(v: _Variable) -> tuple[str, ...]:
    return tuple(word for word in v.statement if word.startswith('"'))


# From the strongest evidence to the weakest.
_SIGNATURES: tuple[Callable[[_Variable], Hashable], ...] = (
    lambda v: (v.owner or v.is_hidden) and (v.owner, v.name, v.statement, v.context),
    lambda v: v.is_hidden and (v.owner, v.name, v.statement, v.context[0]),
    lambda v: v.is_hidden and (v.owner, v.name, v.statement, v.context[1]),
    lambda v: v.is_hidden and (v.owner, v.name, v.statement),
    lambda v: v.is_hidden and _message(v) and (v.owner, v.name, _message(v)),
    lambda v: v.is_hidden and (v.name, v.statement),
)


def _substitute(old: Version, new: Version, variable: _Variable) -> str | None:
    """The name that stands in every place of the variable's, if its users are otherwise alike."""
    names = set()
    for user in variable.users:
        before, after = old.body(user), new.body(user)
        if len(before) != len(after):
            return None
        changed = [(a, b) for a, b in zip(before, after, strict=True) if a != b]
        if not all(a.isidentifier() and b.isidentifier() for a, b in changed):
            return None
        names |= {b for a, b in zip(before, after, strict=True) if a == variable.name}
    return names.pop() if len(names) == 1 and variable.name not in names else None


def _match_variables(old: Version, new: Version) -> _Matching:
    matching = _Matching(old, new)
    matching.match(lambda v: ":" not in v.key.name and v.key)
    matching.match(_in_unchanged_code, in_order=True)
    for signature in _SIGNATURES:
        matching.match(lambda v: (found := signature(v)) and (v.atom.unit, found))  # noqa: B023
        matching.match(signature)

    # Only a name that was there once, and is there once, can tell a function's statics apart.
    counts = [[(v.owner, v.name) for v in side] for side in (matching.all_old, matching.all_new)]

    def is_single(v: _Variable) -> bool:
        return not v.owner or all(side.count((v.owner, v.name)) < 2 for side in counts)

    matching.match(lambda v: not v.is_hidden and is_single(v) and (v.atom.unit, v.owner, v.name))
    matching.match(
        lambda v: not v.is_hidden and is_single(v) and v.name,
        agree=lambda before, after: before.shares_a_user(after) and not _is_declared(new, before),
    )

    renamed = {v: _substitute(old, new, v) for v in matching.old if not v.is_hidden}
    matching.match(
        lambda v: v.holds_state and (renamed[v] if v.version is old else v.name),
        agree=lambda before, after: before.users == after.users and not _is_declared(new, before),
    )
    return matching


def _is_declared(version: Version, variable: _Variable) -> bool:
    """Whether `version` still has the declaration, though perhaps no use, of an old variable."""
    unit = version.program.facts.get(variable.atom.unit)
    return unit is not None and variable.owner in unit.declared.get(variable.name, ())


def _doubts(old: Version, new: Version, matching: _Matching) -> Iterator[tuple[_Variable, str]]:
    """New variables that may be old ones, each with the old name."""
    derived = old.program.profile.derived  # the runtime computes these anew
    gone = [v for v in matching.old if v.holds_state and not matches(v.name, derived)]
    for after in (v for v in matching.new if v.holds_state):
        for before in gone:
            is_alike = before.shares_a_user(after) or _is_same_type(before, after)
            if before.name == after.name or (is_alike and not _is_declared(new, before)):
                yield after, before.name
        # It may shadow a variable that its function used before, be that of the scope or not.
        for unit in old.program.facts.values():
            if after.name not in unit.declared and any(
                after.name in unit.functions[user].variables
                for user in after.users & unit.functions.keys()
            ):
                yield after, after.name
        for before in (v for v in matching.all_old if v.name == after.name and v.holds_state):
            if before.users & after.users:
                yield after, before.name

    # Two names may have changed places. A hook that hands the state over is no sign of that.
    hooks = {key.name for key in HOOKS}
    edited = {
        n for n, f in old.definitions.items() if old.source.text(f.file) != new.source.text(f.file)
    }
    for after, before in matching.pairs.items():
        is_kept = before.name == after.name and before.holds_state and before.users <= edited
        if is_kept and after.users - hooks and (other := _substitute(old, new, before)):
            yield from (
                (v, before.name) for v in matching.all_new if v.name == other and v.holds_state
            )


def _is_same_type(before: _Variable, after: _Variable) -> bool:
    old, new = ((v.declared.type, v.declared.fields, len(v.atom.data)) for v in (before, after))
    return old == new


def _match_functions(old: Program, new: Program) -> dict[Key, Key]:
    """One that has gained or lost `static`, or has moved to another unit, keeps its entry."""
    by_name: dict[str, tuple[list[Key], list[Key]]] = defaultdict(lambda: ([], []))
    for key in old.functions.keys() ^ new.functions.keys():
        if not is_clone(key.name):
            by_name[key.name][key in new.functions].append(key)
    pairs = {added[0]: gone[0] for gone, added in by_name.values() if len(gone) == len(added) == 1}

    def is_successor(added: Key, gone: Key) -> bool:
        """A header's inline function that takes over from a global one leaves that as it is."""
        return bool(gone.unit) or not new.file(new.functions[added]).endswith(".h")

    return {added: gone for added, gone in pairs.items() if is_successor(added, gone)}


def _rename(program: Program, keys: dict[Key, Key]) -> None:
    for table in (program.functions, program.variables):
        renamed = {keys.get(key, key): atom for key, atom in table.items()}
        table.clear()
        table.update(renamed)
    atoms = (*program.functions.values(), *program.variables.values())
    for part in {part for atom in atoms for part in atom.parts()}:
        part.refs = [
            ref._replace(target=keys[ref.target])
            if isinstance(ref.target, Key) and ref.target in keys
            else ref
            for ref in part.refs
        ]


def _fresh(key: Key) -> Key:
    """A number says only where a variable stands, and must not make it one of vmlinux."""
    return key._replace(name=f"{key.name}:new") if ":" in key.name else key


def optimised_away(old: Version, new: Version) -> set[str]:
    """Variables that hold state and are still declared, but that the edit lets GCC drop.

    GCC drops one that is no longer read, with every write to it, and replaces one that is no
    longer written by its initial value. Both would lose what vmlinux has in it.
    """
    kept = {(v.atom.unit, v.owner, v.name) for v in _variables(new, old)}
    dropped = (v for v in _variables(old, new) if (v.atom.unit, v.owner, v.name) not in kept)
    return {v.name for v in dropped if v.holds_state and _is_declared(new, v)}


def align(old: Version, new: Version) -> set[VariableUnclear]:
    """Give all of `new` that vmlinux has its key in `old`. Returns what could not be decided."""
    matching = _match_variables(old, new)
    doubts = {
        VariableUnclear(after.declared.file, after.name, former)
        for after, former in _doubts(old, new, matching)
    }
    keys = _match_functions(old.program, new.program)
    keys |= {after.key: before.key for after, before in matching.pairs.items()}
    keys |= {after.key: _fresh(after.key) for after in matching.new}
    _rename(new.program, {ours: theirs for ours, theirs in keys.items() if ours != theirs})

    # A hidden variable with another initial value, such as a new rate limit, starts anew.
    while changed := {
        key
        for key in compare.changed_variables(old.program, new.program)
        if is_hidden(old.program, key)
    } or set(values.copies(old.program, new.program)):
        _rename(new.program, {key: key._replace(name=key.name + values.COPY) for key in changed})
    values.share_features(old.program, new.program)
    return doubts
