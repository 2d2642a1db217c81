# SPDX-License-Identifier: GPL-2.0
"""The one exception whose text is meant for the user."""

import errno
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NoReturn

_NO_ROOM = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))
_REMEDIES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), ". Free some space, and try again."),
    errno.EACCES: ". Run this as a user who may use it.",
}


class Error(Exception):
    """Says what went wrong and what to do about it."""

    status = 1


class Busy(Error):
    """Worth another try."""

    status = os.EX_TEMPFAIL


class NoEffect(Error):
    """The edit is sound, but would change nothing on this kernel."""


class Refusal(Error):
    """All that keeps an edit from a running kernel. Each problem begins with its file."""

    SHOWN = 40

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = sorted(set(problems))
        left = len(self.problems) - self.SHOWN
        lines = [*self.problems[: self.SHOWN], *([f"... and {left} more."] if left > 0 else [])]
        super().__init__("\n  ".join(["The edit cannot be applied to a running kernel:", *lines]))

    @classmethod
    def of(cls, problems: Iterable[str | None]) -> None:
        """Raise one, if there are problems."""
        if found := [problem for problem in problems if problem]:
            raise cls(found)


def printable(text: str) -> str:
    """Somebody else's text as one line, which cannot steer a terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def note(text: str) -> None:
    print(f"note: {printable(text)}", file=sys.stderr)


def _fail(text: str, status: int = 1) -> NoReturn:
    lines = (printable(line.expandtabs()) for line in f"error: {text}".split("\n"))
    print(*lines, sep="\n", file=sys.stderr)
    sys.exit(status)


@contextmanager
def reported() -> Iterator[None]:
    """Turn a failure into a message and an exit status. A signal unwinds, and so cleans up."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: _fail("Interrupted.", 128 + number))
    try:
        yield
    except Error as error:
        # A program that ran out of room says so amid much else.
        if cause := next((text for text in _NO_ROOM if text in str(error)), None):
            _fail(f"{cause}. Free some space, or set SCHEDKIT_CACHE to a larger disk.")
        _fail(str(error), error.status)
    except BrokenPipeError:
        raise
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        _fail(f"{where}{error.strerror or error}{_REMEDIES.get(error.errno or 0, '')}")
