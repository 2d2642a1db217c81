# SPDX-License-Identifier: GPL-2.0
"""The sections that Linux's linker script and its module loader know, from their source."""

import re
from collections.abc import Callable

Reader = Callable[[str], str]  # gives the text of a file of Linux

_SCRIPTS = ("arch/x86/kernel/vmlinux.lds.S", "include/asm-generic/vmlinux.lds.h")
_LOADER = ("kernel/module/main.c", "arch/x86/kernel/module.c")
FILES = (*_SCRIPTS, *_LOADER)
# Other macros of the scripts, and the parameters of those that take a section.
_NO_SECTIONS = re.compile(r"[A-Z]+_MAIN|_sec_?|name|#")


def _code(read: Reader, files: tuple[str, ...]) -> str:
    return re.sub(r"/\*.*?\*/", "", "".join(map(read, files)), flags=re.DOTALL)


def of_the_linker(read: Reader) -> set[str]:
    text = re.sub(r"##\w+##|(?<=\w)##\w+", "x", _code(read, _SCRIPTS))
    lists = re.findall(r"\*\(+(?:SORT\w*\()?([^()]*)\)|BOUNDED_SECTION\w*\(([^,)]*)", text)
    names = {name for found in lists for name in " ".join(found).replace("*", "x").split()}
    return {name for name in names - {"##", "\\"} if not _NO_SECTIONS.fullmatch(name)}


def of_the_loader(read: Reader) -> set[str]:
    return set(re.findall(r'"([._][A-Za-z_][\w.]+)"', _code(read, _LOADER)))
