# SPDX-License-Identifier: GPL-2.0
"""make bench"""

import time
from pathlib import Path

import click

from plugsched import host
from plugsched.errors import reported
from scripts.linux import ROOT

from ..testing import kernels
from ..testing.vm.guest import once_more_on_emulator_fault
from ..testing.vm.machine import accelerator
from . import examples, overhead, report, results, server, steal, swap, tenants
from .context import Bench

BENCHMARKS = {
    function.__name__: function
    for function in (
        *(swap.pause, swap.cost, swap.busy, swap.build, server.server),
        *(examples.batch, examples.bvt, examples.tiny, examples.crossings),
        *(overhead.overhead, overhead.search),
        *(steal.missed, steal.caches, steal.example, steal.throughput, steal.features),
        *(tenants.sharing, tenants.protection),
    )
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option("--baseline", envvar="BASELINE", type=click.Path(path_type=Path))
def main(names: tuple[str, ...], baseline: Path | None) -> None:
    """Run the named benchmarks, or all. Keep the machine quiet meanwhile."""
    earlier, stock = baseline and results.load(baseline), kernels.stock()
    run = results.Run(stock.name, accelerator(stock.image))
    path = ROOT / "build/bench" / time.strftime("%Y%m%dT%H%M%SZ.json", time.gmtime())
    path.parent.mkdir(parents=True, exist_ok=True)
    with host.scratch() as directory:
        bench = Bench(directory)
        for name in names or BENCHMARKS:
            bench.guests.clear()
            with host.step(f"\n{name}: {BENCHMARKS[name].__doc__}"):
                figures = once_more_on_emulator_fault(lambda: list(BENCHMARKS[name](bench)))  # noqa: B023
            print(*(f"  {figure}" for figure in figures), sep="\n", flush=True)
            run.results[name], run.guests[name] = figures, list(dict.fromkeys(bench.guests))
            host.write_atomically(path, run.json().encode())

    comparison = list(results.compare(earlier, run)) if earlier else []
    if earlier:
        print(f"\nAgainst {baseline}:", *comparison or ["Nothing is in both."], sep="\n  ")
    host.write_atomically(path.with_suffix(".html"), report.page(run, comparison).encode())
    print(f"\nThe samples are in {path}, and the report is beside it as .html")


with reported():
    main()
