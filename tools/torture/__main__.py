# SPDX-License-Identifier: GPL-2.0
"""make torture"""

from random import Random, randrange

import click

from plugsched import host
from plugsched.errors import Error, reported

from ..testing import edits, kernels
from ..testing.vm.guest import boot
from ..testing.vm.machine import Machine, accelerator
from .run import Torture

EXAMPLES = ("bvt", "tiny")


@click.command()
@click.option("--seed", envvar="SEED", type=int, default=lambda: randrange(1 << 32))
@click.option("--duration", envvar="DURATION", type=click.IntRange(1), default=3600)
@click.option("--cores", envvar="CORES", type=click.IntRange(1, 32))
def main(seed: int, duration: int, cores: int | None) -> None:
    """Torture a guest for DURATION seconds, and run rcutorture for a tenth of that."""
    kernel = kernels.patched("torture")
    # An emulator with more than two CPUs does not survive this much patching of text.
    cores = cores or (2 if accelerator(kernel.image) == "kvm" else 1)
    with host.scratch() as work:
        with host.step("Building the modules"):
            tree = kernels.Workspace.create(kernel, work / "tree")
            files = [tree.build_example(name) for name in EXAMPLES]
            files += [tree.build("witness", edits.witness)]
        names = [file.stem for file in files]
        files += [tree.build_plain(edits.MODULES / "recount.c")]
        files += kernel.image.parents[3].glob("kernel/**/*torture.ko")

        machine = Machine(cores=cores, threads=2, node_megabytes=2048)
        try:
            with boot(
                kernel.image, machine, name="torture", files=files, host_usr=True, timeout=900
            ) as guest:
                torture = Torture(guest, Random(seed), names)
                with host.step(f"Torturing, seed {seed}", lambda: f"{torture.switches} switches"):
                    torture.run(duration)
                with host.step("Running rcutorture"):
                    torture.rcutorture(duration // 10 + 1)
        except Error as error:
            raise Error(
                f"{error}\nRepeat the same actions with SEED={seed} CORES={cores}."
            ) from None

    for kind, count in sorted(torture.done.items()):
        print(f"  {kind}: {count} done, {torture.refused[kind]} refused")
    print(f"Passed: {torture.switches} switches, and {torture.growth_kib:+} KiB of kernel memory.")


with reported():
    main()
