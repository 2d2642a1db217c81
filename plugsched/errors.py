# SPDX-License-Identifier: GPL-2.0
"""The one exception whose text is meant for the user."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """Says what went wrong and what to do about it."""


@contextmanager
def reported() -> Iterator[None]:
    """Turn a failure into a message and exit status 1."""
    try:
        yield
    except Error as error:
        sys.exit(f"error: {error}")
    except BrokenPipeError:
        raise
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"error: {where}{error.strerror or error}")
