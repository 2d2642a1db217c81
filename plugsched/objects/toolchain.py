# SPDX-License-Identifier: GPL-2.0
"""The compiler that a kernel was built with, and our plugin for it."""

import re
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.kernel.target import Target

_PLUGIN = Path(__file__).with_name("gcc")


@dataclass(frozen=True)
class Toolchain:
    identity: str  # changes with an update of the compiler or the assembler, and with the plugin
    plugin: Path

    @property
    def remembered_probes(self) -> str:
        """A variable for make, which replaces try-run of Kbuild's scripts/Makefile.compiler.

        Each make tries some forty options on the compiler, which takes most of a second. This
        one records those that work. It records no failure, which a full disk could cause too.
        """
        record = host.cache("plugin") / self.identity
        entry = "[[$(subst $(KBUILD_EXTMOD),,$(1))]]"
        probe = (
            f"dir=$$(mktemp -d {host.cache('tmp')}/schedkit-XXXXXXXX) || exit; TMP=$$dir/tmp; "
            '($(1)) >/dev/null 2>&1 && echo y; rm -rf "$$dir"'
        )
        has_worked = f"$(findstring {entry},$(file <{record}))"
        works = f"$(and $(shell {probe}),$(file >>{record},{entry})y)"
        return f"try-run=$(if $(or {has_worked},{works}),$(2),$(3))"


def _stamp(program: str) -> str:
    """An update need not change what --version prints."""
    found = shutil.which(program)
    if not found:
        raise Error(f"The kernel's compiler needs {program}. Install it.")
    status = Path(found).stat()
    return f"{Path(found).resolve()} {status.st_size} {status.st_mtime_ns}"


def _compiler(target: Target) -> list[str]:
    """Kbuild takes most of a second to say."""
    inputs = ("Makefile", ".kernelvariables", "include/config/auto.conf")
    texts = (path.read_bytes() for name in inputs if (path := target.kbuild / name).exists())
    key = host.digest(str(target.kbuild), *target.variables, *texts)

    def ask(new: Path) -> None:
        (new / "command").write_text(" ".join(target.compiler()))

    return (host.cached(host.cache("plugin") / key, ask) / "command").read_text().split()


@cache
def of(target: Target) -> Toolchain:
    compiler = _compiler(target)
    if not shutil.which(compiler[-1]):
        raise Error(f"{target.release} was built with {compiler[-1]}. Install that compiler.")

    def ask(option: str) -> str:
        return host.run(*compiler, option, inherit=False).strip()

    headers = Path(ask("-print-file-name=plugin"), "include")
    if not (headers / "gcc-plugin.h").exists():
        major = ask("-dumpversion")
        raise Error(f"GCC's plugin headers are missing. Install gcc-{major}-plugin-dev.")

    def build(new: Path) -> None:
        options = ("-shared", "-fPIC", "-fno-rtti", "-O1", "-isystem", headers)
        # The plugin runs inside that compiler, and so with its C++ library.
        own = re.sub(r"gcc(?=[^/]*$)", "g++", compiler[-1])
        cxx = own if own != compiler[-1] and shutil.which(own) else "g++"
        with host.step("Building the GCC plugin"):
            host.run(cxx, *options, "-o", new / "facts.so", _PLUGIN / "facts.cc", inherit=False)

    cc1, assembler = (_stamp(ask(f"-print-prog-name={name}")) for name in ("cc1", "as"))
    key = host.digest(ask("--version"), cc1, host.tree_digest(_PLUGIN))
    plugin = host.cached(host.cache("plugin") / key, build) / "facts.so"
    return Toolchain(host.digest(key, _stamp(compiler[-1]), assembler), plugin)
