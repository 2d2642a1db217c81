# SPDX-License-Identifier: GPL-2.0
"""tiny beside scx_simple, the plain scheduler for sched_ext in Linux's own tools/."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import quantiles

from plugsched.base import host
from scripts.linux import locate

from ..testing.measure import start
from ..testing.vm.machine import COUNTING, Machine
from .context import Bench
from .figures import Figure, time_unit, timed

ROUNDS = 6
KERNEL = "ext"  # Debian's 6.12 has no sched_ext
_STATE = "/sys/kernel/sched_ext/state"
# How to attach each, and how to detach it.
_SCHEDULERS = {
    "built-in": (":", ":"),
    "scx_simple": (
        f"/scx_simple -f >/dev/null 2>&1 & until grep -qx enabled {_STATE}; do usleep 5000; done",
        f"killall scx_simple; until grep -qx disabled {_STATE}; do usleep 5000; done",
    ),
    "tiny": ("insmod /tiny.ko", "echo 0 > /sys/module/tiny/plugsched/enabled; rmmod tiny"),
}


def _scx_simple(vmlinux: Path) -> Path:
    def build(new: Path) -> None:
        with host.scratch() as work, host.step("Building scx_simple"):
            variables = f"O={work}", f"VMLINUX_BTF={vmlinux}", "CLANG=clang-19"
            tools = locate().pristine / "tools/sched_ext"
            host.run("make", f"-j{host.JOBS}", "-C", tools, *variables, "CC=gcc", "scx_simple")
            (work / "build/bin/scx_simple").rename(new / "scx_simple")

    key = host.digest("scx_simple", str(vmlinux), locate().fingerprint())
    return host.cached(host.cache("programs") / key, build) / "scx_simple"


def _figures(what: str, unit: str, samples: dict[str, list[float]]) -> Iterator[Figure]:
    """The first round is left out: an emulator translates code the first time that it runs."""
    found = {n: Figure.median_of(f"{what}, {n}", s[1:], unit) for n, s in samples.items()}
    yield from found.values()
    limit = 1 if unit == "instructions" else None
    yield found["tiny"].paired_with(found["scx_simple"], limit)


def scx(bench: Bench) -> Iterator[Figure]:
    """A context switch, wakeup delay beside two hogs, and the time to attach and to detach."""
    theirs = _scx_simple(bench.kernel(KERNEL).output / "vmlinux")
    files = [theirs, bench.workspace(KERNEL).build_example("tiny")]
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    with bench.boot(
        KERNEL, Machine(cores=1), name="bench-scx", files=files, accel=COUNTING
    ) as guest:
        for _ in range(3):
            for name, (attach, detach) in _SCHEDULERS.items():
                count = guest.run(f"{attach}; sleep 5; repeat pingpong 5000; {detach}")
                samples["context switch"][name].append(float(count))
    yield from _figures("context switch", "instructions", samples["context switch"])

    with bench.boot(KERNEL, name="bench-scx", files=files) as guest:
        for _ in range(ROUNDS + 1):
            for name, (attach, detach) in _SCHEDULERS.items():
                samples["attach"][name].append(timed(guest, attach))
                hogs = start(guest, "load spin 2")
                delays = map(int, guest.run(f"latency 2; kill {hogs}").split())
                samples["p99 delay"][name].append(quantiles(delays, n=100)[-1] / 1000)
                samples["detach"][name].append(timed(guest, detach))
        for what in ("p99 delay", "attach", "detach"):
            if what != "p99 delay":
                del samples[what]["built-in"]
            yield from _figures(what, time_unit(guest, "ms"), samples[what])
