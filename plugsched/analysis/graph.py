# SPDX-License-Identifier: GPL-2.0
"""Who calls whom in the compiled scheduler, and which functions a rule of the profile selects."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from plugsched.base.errors import Error
from plugsched.edit.ctext import Tree
from plugsched.kernel.profile import Rule, matches
from plugsched.objects.atoms import Key, Program, source_name

Ways = dict[Key, tuple[str, ...]]


def callers_of(program: Program) -> dict[Key, list[Key]]:
    callers = defaultdict(list)
    for key, function in program.functions.items():
        for used in function.callees():
            callers[used].append(key)
    return callers


def spread(seeds: Iterable[Key], neighbours: Callable[[Key], Iterable[Key]]) -> Ways:
    """Everything that `seeds` lead to, each with the names along a shortest way there."""
    queue = sorted(seeds)
    ways: Ways = {key: (key.name,) for key in queue}
    for key in queue:
        for neighbour in sorted(neighbours(key)):
            if neighbour not in ways:
                ways[neighbour] = (*ways[key], neighbour.name)
                queue.append(neighbour)
    return ways


def select(program: Program, rule: Rule) -> Ways:
    functions, directory = program.functions, f"{program.profile.scope}/"
    named = [
        key
        for key, atom in functions.items()
        if atom.section in rule.sections
        or program.file(atom).removeprefix(directory) in rule.files
        or matches(source_name(key.name), rule.functions)
    ]
    return spread(
        named, lambda key: functions.keys() & functions[key].callees() if rule.callees else ()
    )


def _unmatched(program: Program, source: Tree, rule: Rule) -> Iterator[str]:
    sections = {atom.section for atom in program.functions.values()}
    yield from (name for name in rule.sections if name not in sections)
    yield from (name for name in rule.files if not source.text(f"{source.scope}/{name}"))

    compiled = {name for unit in program.facts.values() for name in unit.defined}
    for pattern in rule.functions:
        # The configuration may leave a function out, but then the source still has it.
        texts = map(source.text, source.files())
        written = (n for text in texts for n in re.findall(r"^(?:\w.*[ *])?(\w+)\(", text, re.M))
        if not any(matches(name, (pattern,)) for names in (compiled, written) for name in names):
            yield f"{pattern}()"


def check_rules(program: Program, source: Tree) -> None:
    """A rule that matches nothing would leave its subject, under another name, unprotected."""
    profile = program.profile
    rules = (*profile.pinned, profile.recurring, profile.domains, profile.weights, profile.queues)
    rules += (Rule(functions=profile.runtime),)
    missing = [name for rule in rules for name in _unmatched(program, source, rule)]
    # These have to find their functions in the objects, from which GCC may have inlined them away.
    lost = (rule for rule in (profile.domains, profile.weights) if not select(program, rule))
    if missing := missing or [f"{name}() of its own" for rule in lost for name in rule.functions]:
        raise Error(
            f"This kernel's {profile.scope} has no {', '.join(missing)}, which plugsched relies "
            f"on in Linux {profile.series}. Use a kernel whose scheduler is closer to upstream's."
        )
