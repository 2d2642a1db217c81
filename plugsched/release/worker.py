# SPDX-License-Identifier: GPL-2.0
"""Build, test and package for one kernel. Each has a process, so that none can stop the others."""

import hashlib
import os
import pickle
import sys
from dataclasses import dataclass
from pathlib import Path

from plugsched.author import build
from plugsched.author.choices import Choices
from plugsched.author.workspace import Workspace
from plugsched.base import host
from plugsched.base.errors import Error, NoEffect, reported
from plugsched.edit import patching
from plugsched.guest import images, tryout
from plugsched.operate import modfile, package
from plugsched.release import kernels, outcomes
from plugsched.release.outcomes import OfKernel

_TEST = Path(__file__).with_name("test.sh")
_TEST_SECONDS = 900


@dataclass(frozen=True)
class Order:
    """What is asked for every kernel."""

    name: str
    patches: tuple[Path, ...]
    choices: Choices
    version: str
    signature: tuple[Path | str, Path] | None = None
    formats: tuple[str, ...] = ()  # "deb" and "rpm"
    watchdog: int | None = None
    test: bool = False


def _test(module: modfile.ModuleFile, kbuild: Path | None) -> None:
    command = ("sh", "-c", _TEST.read_text(), "test", module.name)
    images.find(module, kbuild)  # its downloads and builds are steps of their own
    # The guest can write to the current directory.
    with host.scratch() as work, host.step("Testing in a guest"):
        os.chdir(work)
        status = tryout.run(module, command, kbuild, 2, 1024, _TEST_SECONDS)
        os.chdir("/")
    if status:
        raise Error("The module has failed its test in a guest. The log says how.")


def _build(order: Order, work: Workspace, output: Path, outcome: OfKernel) -> None:
    intake = build.new_intake(work, order.choices)
    patches = [patch for path in order.patches for patch in patching.read(path, intake.series)]
    options = order.signature, False, order.choices, intake
    try:
        plan = build.build(work, output, order.name, order.patches, *options)
    except Error as error:
        outcome.patches = outcomes.of_patches(patches, intake, error)
        raise
    outcome.patches = outcomes.of_patches(patches, intake, plan.effect)


def _make(order: Order, given: kernels.Given, directory: Path, outcome: OfKernel) -> None:
    work = kernels.workspace_for(given)
    outcome.release, outcome.kernel_build_id = work.target.release, work.build_id
    _build(order, work, directory / f"{order.name}.ko", outcome)

    module = modfile.read(directory / f"{order.name}.ko")
    if order.test:
        _test(module, work.target.kbuild if given.kind == "builds" else None)
        outcome.tested = True
    described = package.of_module(module, order.version, order.watchdog)
    for form in order.formats:
        with host.step(f"Packaging as .{form}"):
            outcome.packages.append(getattr(package, form)(described, directory).name)
    outcome.module, outcome.module_build_id = module.path.name, module.build_id
    outcome.sha256 = hashlib.sha256(module.data).hexdigest()


def main() -> None:
    """Its argument is a directory with the job. It leaves its files there, and the outcome."""
    directory = Path(sys.argv[1])
    order, given = pickle.loads((directory / "job").read_bytes())
    outcome = OfKernel(given.text)
    with reported():
        try:
            _make(order, given, directory, outcome)
            outcome.result = outcomes.BUILT
        except NoEffect:
            outcome.result = outcomes.UNNEEDED
        except (Error, OSError) as error:
            outcome.reason, outcome.packages = str(error), []
            print(f"error: {error}", file=sys.stderr)
        (directory / "outcome").write_bytes(pickle.dumps(outcome))
