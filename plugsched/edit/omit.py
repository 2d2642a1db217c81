# SPDX-License-Identifier: GPL-2.0
"""Take the changes to one function back out of an edited file."""

from difflib import SequenceMatcher
from pathlib import Path

from plugsched.base.errors import Error


def revert(original: Path, edited: Path, first: int, last: int) -> None:
    """Undo what changed from line `first` to line `last` of `original`."""
    old, new = (path.read_bytes().splitlines(keepends=True) for path in (original, edited))
    result = []
    for _, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        # What is inserted just before or after the function is not a part of it.
        is_inside = first <= a < last if a == b else first <= a + 1 and b <= last
        if not is_inside and a < last and b >= first and old[a:b] != new[c:d] and a != b:
            raise Error(
                f"{edited.name}:{c + 1}: this change reaches beyond the function that --without "
                "names. Leave the whole file out, or take the change out of the patch."
            )
        result += old[a:b] if is_inside else new[c:d]
    edited.write_bytes(b"".join(result))
