# SPDX-License-Identifier: GPL-2.0
"""Find flag macros that an edit has renumbered.

The runtime passes such flags as they were, and live objects hold them, so no comparison of code
would show the harm. A macro counts as a flag if the source uses it as a bit or compares with it
for equality. Any other number is an amount, which an edit may change.
"""

import operator
from collections.abc import Callable, Iterator

from plugsched.analysis.differences import FlagChanged
from plugsched.analysis.versions import Version
from plugsched.edit import ctext
from plugsched.kernel.profile import matches
from plugsched.objects.facts import Facts

_FLAG_OPERATORS = {"&", "|", "^", "&=", "|=", "^=", "~", "==", "!="}
_OPERATORS: dict[str, Callable[[int, int], int]] = {"+": operator.add, "<<": operator.lshift}
_NO_VALUE = {"(", ")", "unsigned", "int", "long", "u8", "u16", "u32", "u64"}  # as in a cast
_DEEPEST = 8


class _Numbers:
    def __init__(self, unit: Facts) -> None:
        self.macros, self.enumerators = unit.macros, unit.enumerators
        self.names = self.macros.keys() | self.enumerators.keys()

    def value(self, name: str, depth: int = 0) -> int | None:
        """None for all but a number, a BIT(), a shift or a sum. A mask of flags is no flag."""
        if name not in self.macros or depth > _DEEPEST:
            return self.enumerators.get(name)
        text = self.macros[name].removeprefix(name)
        words = [word for word in ctext.words(ctext.tokens(text)) if word not in _NO_VALUE]
        return self._evaluate(words, depth + 1) if text.startswith(" ") else None

    def _evaluate(self, words: list[str], depth: int) -> int | None:
        match words:
            case [word] if word[0].isdigit():
                return _literal(word)
            case [name]:
                return self.value(name, depth)
            case ["-", *rest]:
                return None if (number := self._evaluate(rest, depth)) is None else -number
            case ["BIT" | "BIT_ULL", *rest]:
                return self._evaluate(["1", "<<", *rest], depth)
            case [left, sign, *rest] if sign in _OPERATORS:
                a, b = self._evaluate([left], depth), self._evaluate(rest, depth)
                return None if a is None or b is None or not 0 <= b < 64 else _OPERATORS[sign](a, b)
        return None


def _literal(word: str) -> int | None:
    digits = word.lower().rstrip("ul")
    try:
        return int(digits, 8 if digits.isdigit() and digits.startswith("0") else 0)
    except ValueError:
        return None


def _is_flag(name: str, source: ctext.Tree) -> bool:
    for file in (file for file in source.files() if name in source.text(file)):
        words = [
            "",
            "",
            *(word for word in ctext.words(source.tokens(file)) if word not in "()"),
            "",
        ]
        for at in (at for at, word in enumerate(words) if word == name):
            before, after = words[at - 1], words[at + 1]
            is_bit = before.startswith("BIT") or before.endswith("_bit")
            is_shift = before == "<<" and _literal(words[at - 2]) == 1
            if is_bit or is_shift or before == "case" or {before, after} & _FLAG_OPERATORS:
                return True
    return False


def _changed(before: _Numbers, after: _Numbers) -> Iterator[FlagChanged]:
    """Enumerators that stay such are left to compare.py."""
    families = {name.partition("_")[0] for name in after.names - before.names}
    for name in before.macros.keys() | (before.enumerators.keys() & after.macros.keys()):
        # One that is gone may live on under a new name in its family.
        if name in after.names or name.partition("_")[0] in families:
            was, now = before.value(name), after.value(name)
            if was is not None and was != now:
                yield FlagChanged(name, was, now)


def renumbered(old: Version, new: Version) -> Iterator[FlagChanged]:
    before, after = old.program.facts, new.program.facts
    units = (
        (_Numbers(before[unit]), _Numbers(after[unit])) for unit in before.keys() & after.keys()
    )
    for flag in {flag for unit in units for flag in _changed(*unit)}:
        if not matches(flag.name, old.program.profile.passing_flags) and _is_flag(
            flag.name, old.source
        ):
            yield flag
