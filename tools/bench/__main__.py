# SPDX-License-Identifier: GPL-2.0
"""make bench"""

import json
import time
from dataclasses import asdict

import click

from plugsched import host
from plugsched.errors import reported
from scripts.linux import ROOT

from ..testing import kernels
from ..testing.vm.guest import once_more_on_emulator_fault
from ..testing.vm.machine import accelerator
from . import examples, overhead, steal, swap, tenants
from .context import Bench

FORMAT = 1
BENCHMARKS = {
    function.__name__: function
    for function in (
        *(swap.pause, swap.cost, swap.busy, swap.build),
        *(examples.batch, examples.bvt, examples.tiny, examples.crossings),
        *(overhead.overhead, overhead.search),
        *(steal.missed, steal.caches, steal.example, steal.throughput, steal.features),
        *(tenants.sharing, tenants.protection),
    )
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
def main(names: tuple[str, ...]) -> None:
    """Run the named benchmarks, or all. Keep the machine quiet meanwhile."""
    stock, results = kernels.stock(), {}
    record = {"format": FORMAT, "kernel": stock.name, "accelerator": accelerator(stock.image)}
    path = ROOT / "build/bench" / time.strftime("%Y%m%dT%H%M%SZ.json", time.gmtime())
    path.parent.mkdir(parents=True, exist_ok=True)
    with host.scratch() as directory:
        bench = Bench(directory)
        for name in names or BENCHMARKS:
            with host.step(f"\n{name}: {BENCHMARKS[name].__doc__}"):
                figures = once_more_on_emulator_fault(lambda: list(BENCHMARKS[name](bench)))  # noqa: B023
            print(*(f"  {figure}" for figure in figures), sep="\n", flush=True)
            results[name] = [asdict(figure) for figure in figures]
            host.write_atomically(path, json.dumps({**record, "results": results}).encode())
    print(f"\nThe samples are in {path}")


with reported():
    main()
