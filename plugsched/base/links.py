# SPDX-License-Identifier: GPL-2.0
"""Tell a broken symbolic link from a missing file, since 'ls' shows the first."""

import errno
import os
from pathlib import Path

_FAULTS = {
    **dict.fromkeys((errno.ENOENT, errno.ENOTDIR), "does not exist"),
    errno.ELOOP: "leads into a loop of links",
}


def dangling(path: Path) -> str | None:
    """What to tell the user if `path`, or a directory on the way to it, is such a link."""
    for link in filter(os.path.islink, (path, *path.parents)):
        try:
            link.stat()
        except OSError as error:
            if fault := _FAULTS.get(error.errno or 0):
                return (
                    f"{link} is a dangling symbolic link: its target {link.readlink()} {fault}. "
                    "Mend the link, or remove it."
                )
    return None
