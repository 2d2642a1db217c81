# SPDX-License-Identifier: GPL-2.0
"""Entries that an edit adds to a table of sysctls or of cgroup files.

vmlinux has registered its table as it was. The new entries become a table of the module's
own, which the runtime registers beside it.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace

from plugsched.analysis import compare
from plugsched.analysis.versions import Version
from plugsched.objects.atoms import Atom, Key, Kind, Program, Ref, source_name


@dataclass(frozen=True)
class Extension:
    table: Key  # of vmlinux
    key: Key  # of the module's table
    kind: str  # "sysctl", or as the profile says for cgroup files
    path: str  # under /proc/sys
    count: int


@dataclass(frozen=True)
class _Entry:
    data: bytes
    refs: tuple[Ref, ...]

    @property
    def identity(self) -> Hashable:
        def target(ref: Ref) -> Hashable:
            return ref.target if isinstance(ref.target, Key) else ref.target.data

        return self.data, tuple(sorted((r.offset, repr(target(r)), r.addend) for r in self.refs))


def _entries(atom: Atom, size: int) -> list[_Entry]:
    assert atom.symbol
    return [
        _Entry(
            atom.data[at : at + size],
            tuple(
                r._replace(offset=r.offset - at) for r in atom.refs if at <= r.offset < at + size
            ),
        )
        for at in range(0, atom.symbol.size, size)
    ]


def _registration(old: Program, key: Key) -> tuple[str, str] | None:
    """The kind of a table, and its path. Nothing that still runs may look into it."""
    path = old.facts[old.variables[key].unit].sysctls.get(key.name)
    kind = "sysctl" if path else old.profile.cgroup_files.get(key.name)
    users = (function for function in old.functions.values() if key in function.uses())
    is_left_alone = all(function.section.startswith(".init.") for function in users)
    return (kind, path or "") if kind and is_left_alone else None


def split(old: Program, new: Program) -> list[Extension]:
    """Leave in `new` the tables as vmlinux has them, and beside them those of the new entries."""
    found = []
    for key in sorted(compare.changed_variables(old, new)):
        before, after = old.variables[key], new.variables[key]
        declared, registration = new.declaration(after), _registration(old, key)
        if not declared or not registration or not after.symbol:
            continue
        was, now = (_entries(atom, declared.element_size) for atom in (before, after))
        known = {entry.identity for entry in was}
        added = [entry for entry in now if entry.identity not in known]
        if not added or not known <= {entry.identity for entry in now}:
            continue

        # A table of cgroup files ends with an empty entry.
        data = b"".join(entry.data for entry in added) + bytes(declared.element_size)
        refs = [
            ref._replace(offset=number * declared.element_size + ref.offset)
            for number, entry in enumerate(added)
            for ref in entry.refs
        ]
        symbol = after.symbol._replace(name=f"{after.name}.more", size=len(data))
        own = Key(after.unit, f"{key.name}.more")
        new.variables[key] = before
        new.variables[own] = replace(
            after, kind=Kind.VARIABLE, section=".data", data=data, symbol=symbol, refs=refs
        )
        found.append(Extension(key, own, *registration, len(added)))
    return found


def registrars(old: Version, new: Version, extensions: list[Extension]) -> set[Key]:
    """The boot functions that differ only since they pass the size of such a table."""
    tables = {extension.table for extension in extensions}
    return {
        key
        for key, function in old.program.functions.items()
        if function.uses() & tables
        and old.body(source_name(key.name)) == new.body(source_name(key.name))
    }
