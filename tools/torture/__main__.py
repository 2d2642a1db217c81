# SPDX-License-Identifier: GPL-2.0
"""make torture"""

from random import Random, randrange

import click

from plugsched.base import host
from plugsched.base.errors import Error, reported

from ..testing import edits, kernels
from ..testing.vm.guest import boot
from ..testing.vm.machine import Machine, accelerator
from .run import Torture


def _torture(kernel: kernels.Kernel, seed: int, seconds: int, switches: int, cores: int) -> Torture:
    machine = Machine(cores=cores, threads=2, node_megabytes=2048)
    with host.scratch() as work:
        with host.step("Building the modules"):
            tree = kernels.Workspace.create(kernel, work / "tree")
            files = [
                *map(tree.build_example, ("bvt", "tiny")),
                tree.build("witness", edits.witness),
                tree.build_plain(edits.MODULES / "recount.c"),
                *kernel.output.glob("kernel/**/*torture.ko"),
            ]
        with boot(kernel.image, machine, name="torture", files=files, host_usr=True) as guest:
            torture = Torture(guest, Random(seed))
            with host.step(f"Torturing with seed {seed}", torture.summary):
                torture.run(seconds, switches)
            with host.step("Running rcutorture"):
                torture.rcutorture(seconds // 20 + 1)
    return torture


@click.command()
@click.option("--seed", envvar="SEED", type=int, default=lambda: randrange(1 << 32))
@click.option("--duration", envvar="DURATION", type=click.IntRange(1), default=3600)
@click.option("--switches", envvar="SWITCHES", type=click.IntRange(0), default=0)
@click.option("--cores", envvar="CORES", type=click.IntRange(1, 32))
def main(seed: int, duration: int, switches: int, cores: int | None) -> None:
    """Torture the kernel with lockdep, KASAN and UBSAN, for DURATION seconds."""
    kernel = kernels.patched("torture")
    # An emulator with more than two CPUs does not survive this much patching of text.
    cores = cores or (2 if accelerator(kernel.image) == "kvm" else 1)
    try:
        torture = _torture(kernel, seed, duration, switches, cores)
    except Error as error:
        raise Error(f"{error}\nRepeat these actions with SEED={seed} CORES={cores}.") from None
    done, refused = torture.outcomes.done, torture.outcomes.refused
    for kind in sorted(done + refused):
        print(f"  {kind}: {done[kind]} done, {refused[kind]} refused")
    print(f"Passed with seed {seed}: {torture.summary()}.")


with reported():
    main()
