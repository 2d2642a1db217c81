# SPDX-License-Identifier: GPL-2.0
"""A real server across a swap and a rollback."""

import csv
from collections import defaultdict
from collections.abc import Iterator

from ..testing import kernels
from ..testing.measure import Module, start, wait_until
from .context import Bench
from .figures import Figure, time_unit

ROUNDS = 8
_ENV = "env LD_LIBRARY_PATH=/usr/lib/x86_64-linux-gnu"
_CLIENT = f"{_ENV} /usr/bin/redis-benchmark --csv -t get -c 4 -n 15000"


def server(bench: Bench) -> Iterator[Figure]:
    """Redis on loopback: throughput and the longest request, with a switch in mid-run."""
    kernel = kernels.patched()
    tree = kernels.Workspace.create(kernel, bench.directory / "patched")
    files = [tree.build("unedited", lambda source: None)]
    rates: dict[str, list[float]] = defaultdict(list)
    longest: dict[str, list[float]] = defaultdict(list)
    with bench.boot(kernel.image, name="bench-server", files=files, host_usr=True) as guest:
        module = Module(guest, "unedited")
        module.load("enable=0")
        # One program is both. Its own package would start a server on the build host.
        guest.run("ln -s /usr/bin/redis-check-rdb /tmp/redis-server")
        start(guest, f"{_ENV} /tmp/redis-server --save ''")
        wait_until(guest, f"{_ENV} /usr/bin/redis-cli ping")
        guest.run(_CLIENT)  # an emulator translates code the first time that it runs

        # Each case leaves the scheduler that the next one starts with.
        cases = {"built-in": 0, "swap": 1, "module": 1, "rollback": 0}
        for _ in range(ROUNDS):
            for name, enabled in cases.items():
                switch = f"usleep 700000; echo {enabled} > {module.path('enabled')}; kill -0 $!"
                (row,) = csv.DictReader(guest.run(f"{_CLIENT} & {switch}; wait $!").splitlines())
                rates[name].append(float(row["rps"]))
                longest[name].append(float(row["max_latency_ms"]))

    for what, unit, found in (("throughput", "1/s", rates), ("longest request", "ms", longest)):
        unit = time_unit(guest, unit)
        first, *others = (Figure.median_of(f"{what}, {n}", s, unit) for n, s in found.items())
        yield from (first, *others, *(figure.paired_with(first) for figure in others))
