# SPDX-License-Identifier: GPL-2.0
"""make torture"""

from pathlib import Path
from random import Random, randrange

import click

from plugsched import host
from plugsched.errors import Error, reported
from plugsched.target import Target

from ..testing import edits, kernels
from ..testing.vm.guest import boot
from ..testing.vm.machine import Machine, accelerator
from .run import Torture


def _schedulers(kernel: kernels.Kernel, work: Path) -> list[Path]:
    tree = kernels.Workspace.create(kernel, work / "tree")
    return [*map(tree.build_example, ("bvt", "tiny")), tree.build("witness", edits.witness)]


def _torture(flavour: str, seed: int, seconds: int, cores: int) -> Torture:
    kernel = kernels.patched(flavour)
    output, machine = kernel.image.parents[3], Machine(cores=cores, threads=2, node_megabytes=2048)
    with host.scratch() as work:
        # With GCC, KASAN always instruments the stack, and plugsched refuses such a kernel.
        schedulers = _schedulers(kernel, work) if flavour == "lockdep" else []
        rcutorture = list(output.glob("kernel/**/*torture.ko"))
        target = Target(output, output / "vmlinux")
        recount = kernels.build_plain(target, edits.MODULES / "recount.c", work)
        files = [*schedulers, *rcutorture, recount]
        with boot(kernel.image, machine, name="torture", files=files, host_usr=True) as guest:
            torture = Torture(guest, Random(seed), [file.stem for file in schedulers])
            with host.step(
                f"Torturing the {flavour} kernel", lambda: f"{torture.switches} switches"
            ):
                torture.run(seconds)
            if flavour == "torture":
                with host.step("Running rcutorture"):
                    torture.rcutorture(seconds // 10 + 1)
    return torture


@click.command()
@click.option("--seed", envvar="SEED", type=int, default=lambda: randrange(1 << 32))
@click.option("--duration", envvar="DURATION", type=click.IntRange(1), default=3600)
@click.option("--cores", envvar="CORES", type=click.IntRange(1, 32))
def main(seed: int, duration: int, cores: int | None) -> None:
    """Torture two kernels, for DURATION seconds each."""
    # An emulator with more than two CPUs does not survive this much patching of text.
    cores = cores or (2 if accelerator(kernels.patched("lockdep").image) == "kvm" else 1)
    for flavour in ("torture", "lockdep"):
        try:
            torture = _torture(flavour, seed, duration, cores)
        except Error as error:
            raise Error(f"{error}\nRepeat these actions with SEED={seed} CORES={cores}.") from None
        for kind, count in sorted(torture.done.items()):
            print(f"  {kind}: {count} done, {torture.refused[kind]} refused")
        print(f"Passed with seed {seed}: {torture.switches} switches, {torture.growth_kib:+} KiB.")


with reported():
    main()
