# SPDX-License-Identifier: GPL-2.0
"""C source as tokens, so that comments and white space make no difference."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

from plugsched.kernel.scope import Scope

_TOKEN = re.compile(
    r"""(?P<blank>  (?: /\*.*?(?:\*/|\Z) | //(?:\\\n|[^\n])* | \\\n | [^\S\n] )+ )
      | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' | \w+
      | <<=? | >>=? | -> | \+\+ | -- | && | \|\| | \#\# | [-+*/%&|^!=<>]= | .""",
    re.VERBOSE | re.DOTALL,
)
_CONDITIONALS = ("if", "ifdef", "ifndef", "elif", "elifdef", "elifndef", "else", "endif")


class Token(NamedTuple):
    text: str
    line: int
    directive: str  # such as "define", or "" outside a directive
    macro: str  # the one that it helps to define, or ""
    region: int  # rises at each conditional directive

    @property
    def is_conditional(self) -> bool:
        return self.directive in _CONDITIONALS


def _logical_lines(text: str) -> Iterator[list[tuple[str, int]]]:
    words: list[tuple[str, int]] = []
    line = 1
    for match in _TOKEN.finditer(f"{text}\n"):
        word = match.group()
        if word == "\n":
            yield words
            words = []
        elif not match.group("blank"):
            words.append((word, line))
        line += word.count("\n")
    yield words


def tokens(text: str) -> list[Token]:
    """A directive ends with a token that is a newline."""
    found, region = [], 0
    for words in filter(None, _logical_lines(text)):
        directive = macro = ""
        if words[0][0] == "#":
            words.append(("\n", words[-1][1]))
            directive = words[1][0]
            macro = words[2][0] if directive == "define" else ""
            region += directive in _CONDITIONALS
        found += [Token(word, line, directive, macro, region) for word, line in words]
    return found


def words(found: Sequence[Token]) -> tuple[str, ...]:
    return tuple(token.text for token in found)


class Change(NamedTuple):
    old: list[Token]
    new: list[Token]


def changes(old: list[Token], new: list[Token]) -> list[Change]:
    """The stretches of lines in which two files differ."""
    lines = [[list(own) for _, own in groupby(side, lambda t: t.line)] for side in (old, new)]
    before, after = ([words(line) for line in side] for side in lines)
    matcher = SequenceMatcher(None, before, after)
    found = (
        Change(list(chain(*lines[0][a:b])), list(chain(*lines[1][c:d])))
        for kind, a, b, c, d in matcher.get_opcodes()
        if kind != "equal"
    )
    is_same = words(old) == words(new)
    return [change for change in found if not is_same and words(change.old) != words(change.new)]


class Tree:
    """The scope's source, edited or not. Files are named from the top of Linux."""

    def __init__(self, root: Path, scope: Scope) -> None:
        self.root, self.scope = root, scope
        self.text, self.tokens = cache(self._text), cache(self._tokens)
        self._lines = cache(self._by_line)

    def files(self) -> set[str]:
        paths = [*(self.root / self.scope.directory).rglob("*")]
        paths += (self.root / name for name in self.scope.files)
        return {str(path.relative_to(self.root)) for path in paths if path.is_file()}

    def _text(self, file: str) -> str:
        """Empty for a file that is absent or outside the scope."""
        path = self.root / file
        is_ours = self.scope.holds(file) and path.is_file()
        return path.read_text(encoding="utf-8-sig", errors="surrogateescape") if is_ours else ""

    def _tokens(self, file: str) -> list[Token]:
        return tokens(self.text(file))

    def _by_line(self, file: str) -> dict[int, tuple[str, ...]]:
        by_line = groupby(self.tokens(file), lambda token: token.line)
        return {line: words(list(own)) for line, own in by_line}

    def words(self, file: str, first: int, last: int) -> tuple[str, ...]:
        """Those of the lines from `first` to `last`."""
        lines = self._lines(file)
        return tuple(word for line in range(first, last + 1) for word in lines.get(line, ()))
