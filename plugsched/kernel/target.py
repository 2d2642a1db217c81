# SPDX-License-Identifier: GPL-2.0
"""The kernel that a module is built for, and its Kbuild."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error

_REQUIRED = {
    "X86_64": "the runtime patches x86-64 code",
    "SMP": "the runtime is written for the SMP scheduler",
    "CC_IS_GCC": "the facts come from a GCC plugin",
    "LIVEPATCH": "the module loader must resolve unexported symbols",
    "MODULE_UNLOAD": "a scheduler could never be removed",
    "JUMP_LABEL": "the runtime expects static keys to patch code",
    "HAVE_RELIABLE_STACKTRACE": "stacks could not be inspected",
}
_UNSUPPORTED = {
    "RT_GROUP_SCHED": "the runtime does not rebuild real-time groups",
    "KASAN_STACK": "it changes the frame of __schedule()",
    "GCOV_PROFILE_ALL": "its counters cannot be shared with vmlinux",
    "PREEMPT_RT": "the runtime has not been validated on it",
}


@dataclass(frozen=True)
class Target:
    kbuild: Path  # a Kbuild output tree, or a headers package
    vmlinux: Path

    @property
    def release(self) -> str:
        text = (self.kbuild / "include/generated/utsrelease.h").read_text()
        return text.split('"')[1]

    @property
    def options(self) -> set[str]:
        text = (self.kbuild / "include/config/auto.conf").read_text()
        return set(re.findall(r"^CONFIG_(\w+)=y", text, re.MULTILINE))

    @property
    def exported(self) -> set[str]:
        """What vmlinux exports to every module."""
        text = (self.kbuild / "Module.symvers").read_text()
        return set(re.findall(r"^\S+\t(\S+)\tvmlinux\t\S+\t?$", text, re.MULTILINE))

    def check(self) -> None:
        for name in ("include/generated/utsrelease.h", "Module.symvers"):
            if not (self.kbuild / name).exists():
                raise Error(
                    f"{self.kbuild} has no {name}. It must be the output tree of a finished "
                    "kernel build, modules included, or an installed headers package."
                )
        require_supported(self.release)
        options = self.options
        problems = [f"CONFIG_{o} is off: {why}" for o, why in _REQUIRED.items() if o not in options]
        problems += [f"CONFIG_{o} is on: {why}" for o, why in _UNSUPPORTED.items() if o in options]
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
        paths = "-fdebug-prefix-map=$(CURDIR)=. -fdebug-prefix-map=$(srctree)/="
        paths += f" -ffile-prefix-map={directory}/="
        debug = "-g1 -gz=none -gno-split-dwarf -gno-record-gcc-switches"
        ours = {"KCFLAGS": f"{debug} {paths}", "KAFLAGS": paths}
        flags = (f"{name}={os.environ.get(name, '')} {value}" for name, value in ours.items())
        done = host.attempt(*command, *flags, *arguments)
        messages = done.stderr.replace(f"{directory}/", "")
        if done.returncode:
            messages = re.sub(r"^make(\[\d+\])?: \*\*\* \[.*\n", "", messages, flags=re.MULTILINE)
            raise Error(f"{failure}\n{host.tail(messages, 60)}")
        return messages

    def make_modules(self, directory: Path, *arguments: str, failure: str) -> str:
        """Unexported symbols stay undefined, for klp.py, which would also outdate any BTF."""
        options = ("KBUILD_MODPOST_WARN=1", "CONFIG_DEBUG_INFO_BTF_MODULES=")
        return self.make(directory, "modules", *options, *arguments, failure=failure)

    def compiler(self) -> list[str]:
        """The command that Kbuild compiles with."""
        with host.scratch() as work:
            (work / "Kbuild").write_text("$(obj)/cc.o:\n\t@$(file >$@,$(CC))\n")
            self.make(work, "cc.o", failure=f"Kbuild does not work in {self.kbuild}.")
            return (work / "cc.o").read_text().split()


def require_supported(release: str) -> None:
    if not re.match(r"6\.12(\D|$)", release):
        raise Error(
            f"Linux {release} is not supported, only 6.12.y. "
            "Name another kernel with --kernel RELEASE or --kernel-build DIR."
        )
