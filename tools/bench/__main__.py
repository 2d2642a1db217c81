# SPDX-License-Identifier: GPL-2.0
"""make bench"""

import time
from pathlib import Path

import click

from plugsched.base import host
from plugsched.base.errors import Error, note, reported
from scripts.linux import ROOT

from ..testing.vm.guest import once_more_on_emulator_fault
from . import (
    examples,
    fields,
    here,
    overhead,
    protect,
    report,
    results,
    scx,
    server,
    small,
    steal,
    swap,
    tenants,
)
from .context import Bench, HostBench

BENCHMARKS = {
    function.__name__: function
    for function in (
        *(swap.pause, swap.groups, swap.cost, fields.fields, swap.insmod, swap.busy, swap.build),
        *(small.fix, small.watchdog, small.livepatch, scx.scx, server.server),
        *(examples.batch, examples.bvt, examples.tiny, examples.crossings),
        *(overhead.overhead, overhead.search),
        *(steal.missed, steal.caches, steal.example, steal.throughput, steal.requests),
        *(steal.features, tenants.policy),
        *(tenants.sharing, tenants.tagging, protect.protection, protect.stalls, protect.latency),
    )
}
# These count instructions in the emulator, need a machine of a certain shape, boot several
# kernels, or are about the stock one.
ONLY_IN_GUESTS = (
    *("groups", "fix", "watchdog", "livepatch", "scx", "policy"),
    "cost",
    "fields",
    "insmod",
    "busy",
    "build",
    "tiny",
    "crossings",
    "overhead",
    "search",
    "example",
    "sharing",
    "tagging",
    "stalls",
    "latency",
)
WITH_MODULES = ("pause", "server", "batch", "bvt")


def _possible_here(names: tuple[str, ...]) -> tuple[str, ...]:
    here.check()
    obstacles = dict.fromkeys(ONLY_IN_GUESTS, "runs only in guests")
    if not here.kernel_build():
        obstacles |= dict.fromkeys(WITH_MODULES, "needs the running kernel's KERNEL_BUILD")
    if not here.has_smt():
        obstacles["protection"] = "needs SMT, which is off on this host"
    for name, obstacle in obstacles.items():
        if name in names:
            raise Error(f"'{name}' {obstacle}. Leave it out of BENCH, or leave out HERE=1.")
    if not names:
        for name, obstacle in obstacles.items():
            note(f"'{name}' is left out: it {obstacle}.")
    return names or tuple(name for name in BENCHMARKS if name not in obstacles)


@click.command()
@click.argument("names", nargs=-1, envvar="BENCH", type=click.Choice(list(BENCHMARKS)))
@click.option("--baseline", envvar="BASELINE", type=click.Path(path_type=Path))
@click.option("--here", "on_host", envvar="HERE", type=bool, default=False)
def main(names: tuple[str, ...], baseline: Path | None, on_host: bool) -> None:
    """Run the named benchmarks, or all. Keep the machine quiet meanwhile."""
    earlier = baseline and results.load(baseline)
    names = _possible_here(names) if on_host else names
    path = ROOT / "build/bench" / time.strftime("%Y%m%dT%H%M%SZ.json", time.gmtime())
    path.parent.mkdir(parents=True, exist_ok=True)
    with host.scratch() as directory:
        bench = HostBench(directory) if on_host else Bench(directory)
        run = results.Run(bench.kernel("stock").name, bench.accelerator())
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
