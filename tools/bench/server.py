# SPDX-License-Identifier: GPL-2.0
"""A real server across a swap and a rollback."""

from collections import defaultdict
from collections.abc import Iterator

from ..testing.measure import Module
from ..testing.vm.guest import Guest
from .context import Bench
from .figures import Figure, repeats, time_unit
from .redis import Redis, results

ROUNDS, SECONDS = 8, 3


def _requests(guest: Guest, server: Redis, count: int, meanwhile: str = ":") -> dict[str, str]:
    """The client has to outlast the command `meanwhile`."""
    (row,) = results(guest.run(f"{server.client(count)} & {meanwhile}; kill -0 $!; wait $!"))
    return row


def server(bench: Bench) -> Iterator[Figure]:
    """Redis on loopback: throughput and the longest request, with a switch in mid-run."""
    files = [bench.unedited("default")]
    rates: dict[str, list[float]] = defaultdict(list)
    longest: dict[str, list[float]] = defaultdict(list)
    with bench.boot("default", name="bench-server", files=files, host_usr=True) as guest:
        module = Module(guest, "unedited")
        module.load("enable=0")
        redis = Redis.start(guest)
        # An emulator translates code the first time that it runs.
        _, rate = (float(_requests(guest, redis, repeats(guest, 5000))["rps"]) for _ in range(2))

        # Each case leaves the scheduler that the next one starts with.
        cases = {"built-in": 0, "swap": 1, "module": 1, "rollback": 0}
        for _ in range(ROUNDS):
            for name, enabled in cases.items():
                switch = f"usleep 700000; echo {enabled} > {module.path('enabled')}"
                row = _requests(guest, redis, round(SECONDS * rate), switch)
                rates[name].append(float(row["rps"]))
                longest[name].append(float(row["max_latency_ms"]))

    for what, unit, found in (("throughput", "1/s", rates), ("longest request", "ms", longest)):
        unit = time_unit(guest, unit)
        first, *others = (Figure.median_of(f"{what}, {n}", s, unit) for n, s in found.items())
        yield from (first, *others, *(figure.paired_with(first) for figure in others))
