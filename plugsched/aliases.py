# SPDX-License-Identifier: GPL-2.0
"""Keep every module and name of an earlier release importable from where it was."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

# A released module, or a name in one, and where it is now. A name that is not listed went with
# its module. A place that ends in () is a function that returns the value.
MOVED = {
    "analyse": "analysis.boundary",
    "atoms": "objects.atoms",
    "build": "author.build",
    "cli": "commands.authors",
    "cli_host": "commands.operators",
    "collect": "objects.collect",
    "compare": "analysis.compare",
    "compdb": "author.compdb",
    "control": "operate.control",
    "debian": "kernel.debian",
    "diffs": "edit.diffs",
    "dwarf": "emit.dwarf",
    "elf": "base.elf",
    "emulator": "guest.emulator",
    "entries": "analysis.entries",
    "errors": "base.errors",
    "explain": "analysis.explain",
    "extract": "emit.extract",
    "facts": "objects.facts",
    "files": "base.files",
    "host": "base.host",
    "images": "guest.images",
    "install": "operate.install",
    "kasan": "objects.kasan",
    "klp": "emit.klp",
    "link": "emit.link",
    "live": "operate.live",
    "mails": "edit.mails",
    "modfile": "operate.modfile",
    "obstacles": "operate.obstacles",
    "package": "operate.package",
    "patching": "edit.patching",
    "plan": "analysis.plan",
    "reach": "analysis.reach",
    "refusals": "analysis.refusals",
    "schedule": "analysis.schedule",
    "tables": "emit.tables",
    "target": "kernel.target",
    "tryout": "guest.tryout",
    "verify": "analysis.verify",
    "vmlinux": "kernel.vmlinux",
    "workspace": "author.workspace",
    "x86": "arch.x86.code",
    "analyse.callers_of": "analysis.graph:callers_of",
    "analyse.spread": "analysis.graph:spread",
    "atoms.load": "objects.cutting:load",
    "cli.commands": "commands.main:whole()",
    "cli.main": "commands.main:main",
    "collect.SCHED": "kernel.scope:SCHED",
    "compare.same_code": "arch.x86.code:same_code",
    "elf.R_32": "arch.x86.code:R_32",
    "elf.R_32S": "arch.x86.code:R_32S",
    "elf.R_64": "arch.x86.code:R_64",
    "elf.R_PC32": "arch.x86.code:R_PC32",
    "elf.R_PC64": "arch.x86.code:R_PC64",
    "elf.R_PLT32": "arch.x86.code:R_PLT32",
    "elf.is_relative": "arch.x86.code:is_relative",
    "elf.width": "arch.x86.code:width",
    "facts.in_scheduler": "kernel.profile:LINUX_6_12.scope.holds",
    "images.remember": "kernel.known:remember",
    "link.sign": "emit.sign:sign",
    "schedule.Frame": "arch.interface:Frame",
    "schedule.SWITCH": "arch.x86.frame:SWITCH",
}


def _find(place: str) -> object:
    module, _, path = place.partition(":")
    found: object = importlib.import_module(f"{__package__}.{module}")
    for name in filter(None, path.removesuffix("()").split(".")):
        found = getattr(found, name)
    return found() if callable(found) and path.endswith("()") else found


class _Alias(ModuleType):
    """Reads and assignments go to the module's successor."""

    def _place(self, name: str) -> str:
        module = self.__name__.rpartition(".")[2]
        return MOVED.get(f"{module}.{name}", f"{MOVED[module]}:{name}")

    def __getattr__(self, name: str) -> object:
        if name == "__all__":
            return [name for name in dir(self) if not name.startswith("_")]
        return _find(self._place(name))

    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("__"):
            super().__setattr__(name, value)
        else:
            module, _, name = self._place(name).partition(":")
            setattr(_find(module), name, value)

    def __dir__(self) -> list[str]:
        module = self.__name__.rpartition(".")[2]
        listed = (old.partition(".")[2] for old in MOVED if old.startswith(f"{module}."))
        return sorted({*dir(_find(MOVED[module])), *listed})


class _Importer:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, module = name.rpartition(".")
        return ModuleSpec(name, self) if package == __package__ and module in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Alias(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """An alias has no code of its own."""


def install() -> None:
    sys.meta_path.insert(0, _Importer())
