# SPDX-License-Identifier: GPL-2.0
"""What new fields cost in a module, where they lie in side storage."""

from collections.abc import Iterator
from typing import Any

from ..testing import edits
from ..testing.measure import Module
from ..testing.vm.guest import Guest, boot
from ..testing.vm.machine import COUNTING, Machine
from .context import Bench
from .figures import Figure

ROUNDS = 6


def fields(bench: Bench) -> Iterator[Figure]:
    """Instructions for a step of the ping-pong under an edit with new fields, and built in."""
    work, machine = bench.workspace("default"), Machine(cores=1)
    options: dict[str, Any] = {"name": "bench-fields", "accel": COUNTING}

    def measure(name: str, guest: Guest) -> Figure:
        counts = [float(guest.run("sleep 1; repeat pingpong 20000")) for _ in range(ROUNDS)]
        return Figure.median_of(name, counts, "instructions")

    files = [work.build("published", edits.published)]
    with bench.boot("default", machine, files=files, **options) as guest:
        Module(guest, "published").load()
        ours = measure("module", guest)
    with boot(work.rebuilt(edits.published), machine, **options) as guest:
        theirs = measure("built in", guest)
    yield from (ours, theirs, ours.over(theirs, at_most=1.05))
