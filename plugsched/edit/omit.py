# SPDX-License-Identifier: GPL-2.0
"""Take the changes to one function back out of an edited file."""

from difflib import SequenceMatcher
from pathlib import Path


def revert(original: Path, edited: Path, first: int, last: int) -> bool:
    """Undo what changed from line `first` to `last` of `original`. Returns whether anything had."""
    old, new = (path.read_bytes().splitlines(keepends=True) for path in (original, edited))
    result, is_changed = [], False
    for kind, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        # What is inserted just before or after the function is not a part of it.
        is_inside = first <= a < last if a == b else first <= a + 1 and b <= last
        is_changed |= is_inside and kind != "equal"
        result += old[a:b] if is_inside else new[c:d]
    edited.write_bytes(b"".join(result))
    return is_changed
