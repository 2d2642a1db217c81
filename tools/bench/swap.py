# SPDX-License-Identifier: GPL-2.0
"""The live swap, with an unedited module on Debian's kernel."""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from plugsched.base import host

from ..testing import kernels
from ..testing.edits import Source
from ..testing.measure import CGROUPS, Module, make_cgroups, start, wait_until
from ..testing.vm.guest import Guest
from ..testing.vm.machine import COUNTING, Machine
from .context import Bench
from .figures import Figure, time_unit

SLEEPERS, FEWER_SLEEPERS = 10_000, (16, 1000)
RUNNABLE, GROUPS = (16, 64, 256), (1000, 10_000)
ROUNDS, SWITCHES = 4, 6
LOADS_EACH = 20
LOADS = {
    "hackbench": "sh -c 'while :; do hackbench -g 2 -l 50; done'",
    **{kind: f"load {kind} 4" for kind in ("fork", "futex", "affinity", "yield")},
}


def pauses(module: Module) -> list[float]:
    """Milliseconds, for switches in both directions."""
    found = []
    for number in range(SWITCHES):
        module.switch(number % 2 == 0)
        found.append(int(module.read("pause_ns")) / 1e6)
    return found


def baseline(guest: Guest, name: str) -> list[float]:
    read = f"cat /sys/module/baseline/parameters/{name}_ns"
    return [int(guest.run(read)) / 1e6 for _ in range(SWITCHES)]


def threads(guest: Guest, kind: str, count: int) -> int:
    # In a group of their own, so that spinners leave the shell its share.
    pid = start(guest, f"load {kind} {count}", "load")
    wait_until(guest, f"grep -q 'Threads:.{count}$' /proc/{pid}/status", 600)
    guest.run("sleep 1")
    return pid


def end(guest: Guest, pid: int) -> None:
    guest.run(f"kill {pid}")
    wait_until(guest, "grep -q 'populated 0' /sys/fs/cgroup/load/cgroup.events", 600)
    guest.run("sleep 2")


def pause(bench: Bench) -> Iterator[Figure]:
    """The pause, against sleeping threads, runnable tasks and two baselines."""
    files = [
        bench.unedited(),
        bench.workspace().build_plain(Path(__file__).with_name("baseline.c")),
    ]
    samples: dict[str, list[float]] = defaultdict(list)
    with bench.boot(
        "stock", Machine(node_megabytes=2048), name="bench-pause", files=files
    ) as guest:
        unit, module = time_unit(guest, "ms"), Module(guest, "unedited")
        make_cgroups(guest, "load")
        guest.run("insmod /baseline.ko")
        module.load("enable=0")
        pauses(module)  # an emulator translates code the first time that it runs
        for _ in range(ROUNDS):
            samples["idle"] += pauses(module)
            samples["empty stop_machine"] += baseline(guest, "empty")
            for count in FEWER_SLEEPERS:
                pid = threads(guest, "sleep", count)
                samples[f"{count} sleeping"] += pauses(module)
                end(guest, pid)
            pid = threads(guest, "sleep", SLEEPERS)
            samples[f"{SLEEPERS} sleeping"] += pauses(module)
            samples["serial check"] += baseline(guest, "serial")
            end(guest, pid)
        for count in RUNNABLE:
            pid = threads(guest, "spin", count)
            samples[f"{count} runnable"] += pauses(module)
            end(guest, pid)

    figures = {name: Figure.median_of(name, found, unit) for name, found in samples.items()}
    yield from figures.values()
    yield figures[f"{SLEEPERS} sleeping"].over(figures["idle"], at_most=1.5)
    yield figures[f"{SLEEPERS} sleeping"].over(figures["serial check"], at_most=0.1)
    yield figures["idle"].over(figures["empty stop_machine"])


def groups(bench: Bench) -> Iterator[Figure]:
    """The pause with many task groups, idle and with a runnable task in each."""
    machine = Machine(node_megabytes=6144)
    with bench.boot("stock", machine, name="bench-groups", files=[bench.unedited()]) as guest:
        unit, module = time_unit(guest, "ms"), Module(guest, "unedited")
        # Below one parent, so that their tasks leave the shell its share.
        make_cgroups(guest, "load", "load/0")
        module.load("enable=0")
        pauses(module)  # an emulator translates code the first time that it runs
        yield Figure.median_of("no groups", pauses(module), unit)
        for count in GROUPS:
            guest.run(f"cd {CGROUPS}/load; seq {count} | xargs mkdir -p; sleep 3", timeout=900)
            yield Figure.median_of(f"{count} idle groups", pauses(module), unit)

            guest.run(f"echo 100000 > {CGROUPS}/load/0/cpu.max")
            yield Figure.median_of(f"{count} idle groups, and a quota", pauses(module), unit)
            guest.run(f"echo max > {CGROUPS}/load/0/cpu.max")

            guest.run(f"cd {CGROUPS}/load; crowd {count}", timeout=1800)
            yield Figure.median_of(f"{count} runnable groups", pauses(module), unit)
            guest.run(f"echo 1 > {CGROUPS}/load/cgroup.kill")
            wait_until(guest, f"grep -q 'populated 0' {CGROUPS}/load/cgroup.events", 900)


def cost(bench: Bench) -> Iterator[Figure]:
    """Instructions for each context switch of a pipe ping-pong, with its system calls."""
    samples: dict[str, list[float]] = defaultdict(list)
    files = [bench.unedited()]
    with bench.boot(
        "stock", Machine(cores=1), name="bench-cost", files=files, accel=COUNTING
    ) as guest:
        module = Module(guest, "unedited")
        module.load("enable=0")
        for _ in range(ROUNDS):
            for name in ("module", "built-in"):
                module.switch(name == "module")
                samples[name].append(float(guest.run("sleep 1; repeat pingpong 20000")))
    ours, theirs = (Figure.median_of(n, found, "instructions") for n, found in samples.items())
    yield from (ours, theirs, ours.over(theirs, at_most=1.02))


def insmod(bench: Bench) -> Iterator[Figure]:
    """How long insmod takes on each series, without the switch."""
    figures = {}
    for kernel in ("stock", "linux6.1", "linux7.3"):
        files, samples = [bench.unedited(kernel)], []
        with bench.boot(kernel, name="bench-insmod", files=files) as guest:
            module, unit = Module(guest, "unedited"), time_unit(guest, "ms")
            for _ in range(SWITCHES + 1):
                started = time.monotonic()
                module.load("enable=0")
                samples.append(1000 * (time.monotonic() - started))
                module.remove()
        name = f"Linux {kernels.STOCK[kernel][2]}"
        figures[kernel] = Figure.median_of(name, samples[1:], unit)
    yield from figures.values()
    yield figures["linux6.1"].over(figures["stock"], at_most=2)


def busy(bench: Bench) -> Iterator[Figure]:
    """How many loads and rollbacks fail under each kind of load and preemption."""
    failed = total = 0
    for preempt in ("none", "voluntary", "full"):
        for name, command in LOADS.items():
            options = f"preempt={preempt}"
            with bench.boot(
                "stock", name="bench-busy", cmdline=options, files=[bench.unedited()]
            ) as guest:
                start(guest, command)
                module, tries = Module(guest, "unedited"), []
                for _ in range(LOADS_EACH):
                    total += 1
                    if guest.attempt("insmod /unedited.ko").status:
                        failed += 1
                        continue
                    tries.append(int(module.report()["tries"]))
                    failed += bool(guest.attempt(f"echo 0 > {module.path('enabled')}").status)
                    wait_until(guest, f"echo 0 > {module.path('enabled')}")
                    module.remove()
            yield Figure.median_of(f"{name}, {options}", tries, "tries")
    yield Figure(f"failures in {total} loads and their rollbacks", 100 * failed / total, "%", (), 1)


def build(bench: Bench) -> Iterator[Figure]:
    """How long an author waits, with the packages at hand."""
    bench.unedited()  # fetches them
    for kept in ("plugin", "runtime", "scheduler-source", "unedited"):
        shutil.rmtree(host.cache(kept))

    started = time.monotonic()
    fresh = kernels.Workspace.create(kernels.stock(), bench.directory / "fresh")
    yield Figure("init", time.monotonic() - started, "s", at_most=180)
    for file, function in (("fair.c", "update_curr"), ("core.c", "sched_tick")):
        started = time.monotonic()
        fresh.build(
            "edited", partial(Source.start_with, file=file, function=function, code="mb();")
        )
        yield Figure(f"build after an edit to {file}", time.monotonic() - started, "s", at_most=10)
