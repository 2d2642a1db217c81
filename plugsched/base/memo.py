# SPDX-License-Identifier: GPL-2.0
"""Keep what was worked out about an unedited kernel, so that no build does that again.

These pickles are no format: only the code that wrote one will ever look for it. They are
trusted as the rest of the cache is, which holds compilers and their plugin.
"""

import copyreg
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

from plugsched.base import host
from plugsched.base.errors import Error

T = TypeVar("T")
_FILE = "pickle"
# Read at import, so that it is of the code that runs, even if that is upgraded meanwhile.
_CODE = host.digest(
    sys.version, *(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
)


class _Pickler(pickle.Pickler):
    dispatch_table = copyreg.dispatch_table | {memoryview: lambda view: (bytes, (bytes(view),))}


def stamp(file: Path) -> tuple[Path, int, int]:
    """An input that changes whenever the file is written or replaced."""
    status = file.stat()
    return file, status.st_size, status.st_ctime_ns


def kept(make: Callable[[], T], *inputs: object) -> T:
    """A new copy of what `make` returns. The repr() of `inputs` is all that it depends on."""

    def fill(new: Path) -> None:
        with (new / _FILE).open("wb") as stream:
            _Pickler(stream).dump(make())

    entry = host.cached(host.cache("unedited") / host.digest(_CODE, repr(inputs)), fill)
    try:
        return cast(T, pickle.loads((entry / _FILE).read_bytes()))
    except (pickle.UnpicklingError, EOFError):
        raise Error(f"{entry} is damaged. Run 'plugsched prune', and try again.") from None
