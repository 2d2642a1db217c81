# SPDX-License-Identifier: GPL-2.0
"""Say which patch and hunk a problem comes from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from plugsched.edit.diffs import Hunk

_SUBJECT = re.compile(r"([\w./+-]+): (?:struct )?(\w+)?")
_SHOWN = 3


@dataclass(frozen=True)
class Applied:
    """One file's part of a patch."""

    patch: str
    file: str
    hunks: Sequence[Hunk]

    def numbers(self, name: str) -> list[int]:
        """The hunks that lie in the function or struct `name`, or else mention it."""
        word = re.compile(rf"\b{name}\b")
        texts = [(hunk.context, *hunk.lines) for hunk in self.hunks]
        return [n for n, text in enumerate(texts, start=1) if any(map(word.search, text))]


def explain(problem: str, applied: Sequence[Applied]) -> str:
    """A problem begins with its file and, as a rule, the name of what is refused."""
    subject = _SUBJECT.match(problem)
    if not subject:
        return problem
    file, name = subject.groups()
    names = [name, *re.findall(r"by inlining (\w+)", problem)] if name else []
    own = [part for part in applied if part.file == file]
    places = [
        f"{part.patch.rstrip(',')}, hunk {', '.join(map(str, numbers))} of {part.file}"
        for part in own
        if (numbers := sorted({number for name in names for number in part.numbers(name)}))
    ] or [part.patch.rstrip(",") for part in own]
    more = ["others"] if places[_SHOWN:] else []
    return f"{problem} [{'; '.join([*places[:_SHOWN], *more])}]" if places else problem
