# SPDX-License-Identifier: GPL-2.0
"""Commands of the manual, as they are printed there."""

import re
import textwrap

from scripts.linux import ROOT


def recipe(name: str) -> str:
    """The code block that has this `:name:`."""
    pages = (path.read_text() for path in (ROOT / "Documentation").rglob("*.rst"))
    pattern = rf":name: {name}\n\n((?:   .*\n|\n(?=   ))+)"
    (block,) = (found for page in pages for found in re.findall(pattern, page))
    return textwrap.dedent(block)
