# SPDX-License-Identifier: GPL-2.0
"""The kernel that a module is built for, and its Kbuild."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.kernel import profile as profiles
from plugsched.kernel.profile import Profile

# make's own account of a failure, and modpost's of the symbols that klp.py resolves later.
_NOISE = re.compile(
    r"^(make(\[\d+\])?: \*\*\* \[|WARNING: modpost: (.* undefined!$|suppressed \d+ unres)).*\n",
    re.MULTILINE,
)
# Modules get no BTF, so this is of no account.
_PAHOLE = re.compile(r"^warning: pahole version differs.*\n(  .*\n)*", re.MULTILINE)
# What a kernel may have been built with, beside its configuration.
MAKE_VARIABLES = ("CC", "CROSS_COMPILE", "KAFLAGS", "KCFLAGS", "KCPPFLAGS", "LD")


def make_variable(text: str) -> str:
    """Check a NAME=VALUE. make and the shell would both expand anything but plain words."""
    if not re.fullmatch(rf"({'|'.join(MAKE_VARIABLES)})=([\w/.+=,:@ -]|(?<=[\w/])~)*", text):
        raise Error(
            f"{text!r} is no setting that plugsched passes to make. Give NAME=VALUE, with plain "
            f"words for the value and one of these names: {', '.join(MAKE_VARIABLES)}."
        )
    return text


@dataclass(frozen=True)
class Target:
    kbuild: Path  # a Kbuild output tree, or a headers package
    vmlinux: Path
    variables: tuple[str, ...] = ()  # for make, as NAME=VALUE
    files: tuple[str, ...] = field(default=(), kw_only=True)  # that widen the scope for one edit

    @property
    def release(self) -> str:
        text = (self.kbuild / "include/generated/utsrelease.h").read_text()
        return text.split('"')[1]

    @property
    def series_profile(self) -> Profile:
        return profiles.of(self.release)

    @property
    def profile(self) -> Profile:
        found = self.series_profile
        return replace(found, scope=replace(found.scope, files=self.files)) if self.files else found

    @property
    def options(self) -> set[str]:
        return enabled_options(self.kbuild / "include/config/auto.conf")

    @property
    def namespaces(self) -> dict[str, str]:
        """What vmlinux exports, each with the namespace that a module has to import, or ""."""
        text = (self.kbuild / "Module.symvers").read_text()
        return dict(re.findall(r"^\S+\t(\S+)\tvmlinux\t\S+\t?(\S*)$", text, re.MULTILINE))

    @property
    def exported(self) -> set[str]:
        """What vmlinux exports to every module."""
        return {name for name, namespace in self.namespaces.items() if not namespace}

    @property
    def reserved(self) -> set[str]:
        """What vmlinux exports only to modules that it names. No other may import it."""
        return {name for name, space in self.namespaces.items() if space.startswith("module:")}

    def check(self) -> None:
        for name in ("include/generated/utsrelease.h", "Module.symvers"):
            if not (self.kbuild / name).exists():
                raise Error(
                    f"{self.kbuild} has no {name}. It must be the output tree of a finished "
                    "kernel build, modules included, or an installed headers package."
                )
        profile, options = self.profile, self.options
        problems = [
            *(
                f"CONFIG_{o} is off: {why}"
                for o, why in profile.required.items()
                if o not in options
            ),
            *(f"CONFIG_{o} is on: {why}" for o, why in profile.unsupported.items() if o in options),
        ]
        if problems:
            raise Error(
                f"{self.release} has a configuration that is not supported. "
                "Use a kernel without these obstacles:\n  " + "\n  ".join(problems)
            )

    def make(self, directory: Path, *arguments: str, failure: str) -> str:
        """Run Kbuild on an external directory, and return its warnings."""
        host.require_plain_path(self.kbuild, "Move the kernel's build tree.")
        command = ("make", "-s", f"-j{host.JOBS}", "-C", self.kbuild, f"M={directory}")
        # Lines and inlining, with no path of this machine. Types are in vmlinux.
        paths = "-fdebug-prefix-map=$(CURDIR)=. -ffile-prefix-map=$(srctree)/="
        paths += f" -fdebug-prefix-map=$(objtree)=. -ffile-prefix-map={directory}/="
        debug = "-g1 -gz=none -gno-split-dwarf -gno-record-gcc-switches"
        ours = {"KCFLAGS": f"{debug} {paths}", "KAFLAGS": paths}
        given = dict(text.split("=", 1) for text in self.variables)
        given |= {name: f"{given.get(name, '')} {value}" for name, value in ours.items()}
        settings = (f"{name}={value}" for name, value in given.items())
        done = host.attempt(*command, *settings, *arguments, inherit=False)
        messages = _PAHOLE.sub("", done.stderr.replace(f"{directory}/", ""))
        if done.returncode:
            messages = _NOISE.sub("", messages)
            raise Error(f"{failure}\n{host.tail(messages, 60)}")
        return messages

    def make_modules(self, directory: Path, *arguments: str, failure: str) -> str:
        """Unexported symbols stay undefined, for klp.py, which would also outdate any BTF."""
        options = ("KBUILD_MODPOST_WARN=1", "CONFIG_DEBUG_INFO_BTF_MODULES=")
        return self.make(directory, "modules", *options, *arguments, failure=failure)

    def _expand(self, expression: str) -> str:
        with host.scratch() as work:
            (work / "Kbuild").write_text(f"$(obj)/asked.o:\n\t@$(file >$@,{expression})\n")
            self.make(work, "asked.o", failure=f"Kbuild does not work in {self.kbuild}.")
            return (work / "asked.o").read_text().strip()

    def tool(self, variable: str) -> str:
        """The command that Kbuild has in a variable such as LD."""
        return self._expand(f"$({variable})")

    def compiler(self) -> list[str]:
        """The command that Kbuild compiles with."""
        return self.tool("CC").split()

    def source_of_kbuild(self) -> Path:
        """Where Kbuild finds the makefiles and headers that are not generated."""
        return Path(self._expand("$(abspath $(srctree))"))


def enabled_options(config: Path) -> set[str]:
    return set(re.findall(r"^CONFIG_(\w+)=y", config.read_text(), re.MULTILINE))


def require_supported(release: str) -> None:
    profiles.of(release)
