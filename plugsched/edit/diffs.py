# SPDX-License-Identifier: GPL-2.0
"""Cut unified diffs into files and hunks, whichever program wrote them."""

import codecs
import re
from dataclasses import dataclass, field

from plugsched.base.errors import Error

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@")
_GIT = re.compile(r'diff --git ("(?:\\.|[^"\\]){0,1024}"|\S+) (.*)')
_ESCAPE = re.compile(rb'\\(?:[0-3][0-7]{2}|[abfnrtv"\\])')
_MOST_CONTEXT = 3
_MAX_PATH = 1024


@dataclass(frozen=True)
class Hunk:
    header: str
    start: int  # in the old file
    lines: tuple[str, ...]
    context: str = ""  # the function that it lies in, if the header says


@dataclass
class FileDiff:
    """The paths are as written, and None for /dev/null."""

    old: str | None
    new: str | None
    move: str = ""  # "rename" or "copy"
    binary: bool = False
    new_mode: bool = False
    hunks: list[Hunk] = field(default_factory=list)


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return codecs.decode(escape.group(), "unicode_escape").encode("latin-1")


def _path(text: str) -> str | None:
    """A name may be quoted as in C, and followed by a date."""
    name = text.split("\t")[0].rstrip()
    if len(name) > _MAX_PATH:
        raise Error(f"the name {name[:40]!r}... is over {_MAX_PATH} characters long")
    if name.startswith('"'):
        quoted = name.strip('"').encode(errors="replace")
        name = _ESCAPE.sub(_unescaped, quoted).decode(errors="replace")
    name = re.sub(r"(?<! ) +\d{4}-\d\d-\d\d \d\d:.*", "", name)  # pasting turns a tab into spaces
    return None if name == "/dev/null" else name


def _hunk(lines: list[str], at: int, name: str | None) -> tuple[Hunk, int]:
    """The hunk whose header is lines[at], and the index of the line after it."""
    header, body = _HUNK.match(lines[at]), []
    assert header
    old, new = (int(count or 1) for count in header.group(2, 3))
    for line in (lines[index] for index in range(at + 1, len(lines))):
        kind = line[:1] or " "  # mailers drop the space of a blank line
        is_owed = {" ": old and new, "-": old, "+": new, "\\": True}.get(kind)
        if not is_owed:
            break
        old, new = old - (kind in " -"), new - (kind in " +")
        body.append(line or " ")
    end = at + 1 + len(body)

    # Whatever takes the last newline off a file may take its last blank lines too.
    if end == len(lines) and old == new <= _MOST_CONTEXT:
        body += [" "] * old
    elif old or new or re.match(r"\+(?!\+\+ )", "".join(lines[end : end + 1])):
        cause = ", as by wrapped lines or --word-diff" if end < len(lines) else ""
        raise Error(f"the hunk {header.group()} of {name} is cut short or mangled{cause}")
    return Hunk(header.group(), int(header.group(1)), tuple(body), lines[at][header.end() :]), end


def _read_git_header(diff: FileDiff, line: str) -> None:
    if line.startswith("new file mode"):
        diff.old = None
    elif line.startswith("deleted file mode"):
        diff.new = None
    elif line.startswith(("rename to ", "copy to ")):
        diff.move = line.split()[0]
    elif line.startswith(("GIT binary patch", "Binary files ")):
        diff.binary = True
    elif line.startswith("new mode "):
        diff.new_mode = True


def parse(text: str) -> list[FileDiff]:
    """Text between the diffs, such as a commit message, is passed over."""
    lines, at = text.removesuffix("\n").split("\n"), 0
    found: list[FileDiff] = []
    in_git_header = False
    while at < len(lines):
        line, following = lines[at], lines[at + 1 : at + 3]
        if names := _GIT.fullmatch(line):
            found.append(FileDiff(_path(names.group(1)), _path(names.group(2))))
            in_git_header = True
        elif line.startswith("--- ") and following and following[0].startswith("+++ "):
            if not _HUNK.match(following[-1]):
                raise Error(f"the diff of {_path(following[0][4:])} is cut short or mangled")
            if not in_git_header:
                found.append(FileDiff(None, None))
            found[-1].old, found[-1].new = _path(line[4:]), _path(following[0][4:])
            in_git_header, at = False, at + 1
        elif found and _HUNK.match(line):
            hunk, at = _hunk(lines, at, found[-1].new or found[-1].old)
            found[-1].hunks.append(hunk)
            continue
        elif found and re.match(r"\s*@@ (-\d|@@)", line):
            raise Error(f"{found[-1].new or found[-1].old} has the mangled hunk {line[:40]!r}")
        elif lone := re.fullmatch(r"Only in (.*sched): (\w+\.[ch])", line):
            raise Error(f"it leaves out {'/'.join(lone.groups())}, as diff does without -N")
        elif in_git_header:
            _read_git_header(found[-1], line)
            in_git_header = bool(re.match(r"[A-Za-z]", line)) and not line.startswith("From ")
        at += 1
    for diff in found:
        if not diff.old and not diff.new:
            raise Error("one of its diffs has neither an old nor a new file")
        if diff.old and diff.new and not (diff.hunks or diff.move or diff.binary or diff.new_mode):
            raise Error(f"the diff of {diff.new} is cut short or mangled")
    return found
