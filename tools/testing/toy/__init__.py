# SPDX-License-Identifier: GPL-2.0
"""A kernel of a few small C files, which the real GCC, plugin and stages work on in a second.

It is compiled and linked but never run, so its modules end before the link with the runtime.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from plugsched.analysis import reach
from plugsched.analysis.plan import Plan
from plugsched.author import build, workspace
from plugsched.author.choices import Choices
from plugsched.author.workspace import Workspace
from plugsched.base import elf, host
from plugsched.emit import extract
from plugsched.kernel.profile import LINUX_6_12, Guard, Profile, Rule
from plugsched.kernel.scope import SCHED, Scope
from plugsched.kernel.target import Target
from plugsched.kernel.vmlinux import Vmlinux
from tools.testing.edits import Source

LINUX = Path(__file__).with_name("linux")
REAL = ("fair.c", "rq->nr_running++", "rq->nr_running += 2")  # an edit that has an effect
PROFILE = replace(
    LINUX_6_12,
    series="0.1",
    scope=Scope(SCHED),
    required={},
    pinned=(
        Rule("it runs only at boot", sections=(".init.text",)),
        Rule("sleeping tasks have it on their stacks", sections=(".sched.text",)),
        Rule("it finishes the context switch", functions=("finish_task_switch",)),
        Rule("it may run in an NMI", files=("clock.c",), callees=True),
    ),
    recurring=Rule(functions=("__schedule", "sched_tick", "*_fair"), callees=True),
    domains=Rule(functions=("partition_domains",), callees=True),
    weights=Rule(functions=("set_user_nice",)),
    queues=Rule(functions=("enqueue_task_fair",), callees=True),
    queued_records=("entity",),
    further_units=("kernel/*.c",),
    never_units=("kernel/smp.c",),
    owners={"task": "task", "rq": "rq"},
    growing=("task", "entity", "rq"),
    static_owners=("runqueue", "init_task"),
    guards=(Guard("sched_fork", 0, -12, "plugsched_admit_task", ("task",)),),
    runtime=(),
    sleeping=(),
)


@dataclass(frozen=True)
class ToyTarget(Target):
    series: Profile = PROFILE

    @property
    def series_profile(self) -> Profile:
        return self.series


def real(source: Source) -> None:
    source.replace(*REAL)


def link(tree: Path, *variables: str) -> Path:
    """Build the kernel in a copy of LINUX."""
    for name, text in {
        "include/generated/utsrelease.h": '#define UTS_RELEASE "0.1.0"\n',
        "include/config/auto.conf": "CONFIG_TOY=y\n",
        "Module.symvers": "",
    }.items():
        (tree / name).parent.mkdir(exist_ok=True)
        (tree / name).write_text(text)
    host.run("make", "-s", "-C", tree, *variables, inherit=False)
    return tree


def built() -> Path:
    def fill(new: Path) -> None:
        link(shutil.copytree(LINUX, new, dirs_exist_ok=True))

    key = host.digest(host.tree_digest(LINUX), host.run("gcc", "--version"))
    return host.cached(host.cache("toy") / key, fill)


@dataclass(frozen=True)
class Module:
    plan: Plan
    extracted: extract.Extracted

    @property
    def changed(self) -> set[str]:
        return {key.name for key in self.plan.changed}

    @property
    def imports(self) -> set[str]:
        """The names of the symbols of vmlinux that it is bound to."""
        return {symbol.name for symbol in self.extracted.imports.values()}

    @property
    def file(self) -> elf.File:
        return elf.parse(Path("module"), self.extracted.content)

    def section(self, name: str) -> bytes:
        return b"".join(section.data for section in self.file.sections if section.name == name)

    def targets(self, section: str) -> list[tuple[str, int]]:
        """What a section's relocations point at: a symbol or a section, and the addend."""
        file = self.file
        found = file.relocations(lambda name: name == section).values()
        symbols = ((file.symbols[r.symbol], r.addend) for own in found for r in own)
        return [(s.name or file.sections[s.section].name, addend) for s, addend in symbols]


@dataclass(frozen=True)
class Toy:
    workspace: Workspace

    @classmethod
    def create(
        cls,
        root: Path,
        tree: Path,
        *variables: str,
        profile: Profile = PROFILE,
        source: Path | None = None,
    ) -> "Toy":
        target = ToyTarget(tree, tree / "vmlinux", variables, profile)
        workspace.create(root, target, source or tree)
        return cls(Workspace(root, target, Vmlinux(target.vmlinux).build_id, source or tree))

    @contextmanager
    def staged(self, edit: Callable[[Source], object]) -> Iterator[Path]:
        with host.scratch() as stage:
            self.workspace.stage(stage)
            edit(Source(stage / self.workspace.target.profile.scope.directory))
            yield stage

    def build(self, edit: Callable[[Source], object], *patches: Path, **choices: Any) -> Module:
        """`edit` works on a copy of the workspace."""
        with host.scratch() as root, host.scratch() as stage:
            shutil.copytree(self.workspace.root, root, dirs_exist_ok=True)
            work = replace(self.workspace, root=root)
            edit(Source(root / work.target.profile.scope.directory, work.linux))
            plan, _ = build.prepare(work, stage, patches, Choices(**choices))
            reach.check(plan.boundary.kernel.vmlinux, reach.retired_bodies(plan))
            return Module(plan, extract.extract(plan))
