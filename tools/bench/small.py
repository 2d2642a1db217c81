# SPDX-License-Identifier: GPL-2.0
"""A fix to one function: as a small module, beside a whole one, and beside a livepatch."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ..testing import edits
from ..testing.measure import Module, make_cgroups, start
from ..testing.vm.guest import Guest
from ..testing.vm.machine import COUNTING, Machine
from .context import Bench
from .figures import Figure, instructions_each_second, interleaved, time_unit, timed
from .swap import SLEEPERS, baseline, end, pauses, threads

ROUNDS = 6
_PATCH = "/sys/kernel/livepatch/livepatch"
_LIVEPATCH_ON = f"""insmod /livepatch.ko function=__x64_sys_sched_get_priority_min
    while grep -q 1 {_PATCH}/transition; do usleep 5000; done"""
_LIVEPATCH_OFF = f"echo 0 > {_PATCH}/enabled; until rmmod livepatch; do usleep 50000; done"


def _fix(bench: Bench) -> Path:
    return bench.workspace().build("fix", edits.fix)


def fix(bench: Bench) -> Iterator[Figure]:
    """What a one-function fix costs a context switch, and its pause."""
    files = [_fix(bench)]
    with bench.boot(
        "stock", Machine(cores=1), name="bench-fix", files=files, accel=COUNTING
    ) as guest:
        Module(guest, "fix").load("enable=0")
        enabled = Module(guest, "fix").path("enabled")
        settings = {"built-in": f"echo 0 > {enabled}", "module": f"echo 1 > {enabled}"}
        settings["with the watchdog"] = (
            f"{settings['module']}; echo 1 > /sys/module/fix/parameters/watchdog"
        )
        settings["module"] += "; echo 0 > /sys/module/fix/parameters/watchdog"

        def count() -> float:
            return float(guest.run("sleep 3; repeat pingpong 20000"))

        before, after, watched = interleaved(guest, "ping-pong", "instructions", settings, count, 4)
    yield from (before, after, watched, after.over(before, at_most=1.002), watched.over(before))

    files += bench.unedited(), bench.workspace().build_plain(Path(__file__).with_name("baseline.c"))
    samples: dict[str, list[float]] = defaultdict(list)
    with bench.boot("stock", name="bench-fix", files=files) as guest:
        guest.run("insmod /baseline.ko; insmod /fix.ko enable=0; insmod /unedited.ko enable=0")
        for number in range(ROUNDS + 1):
            if number == 1:
                samples.clear()  # an emulator translates code the first time that it runs
            samples["fix"] += pauses(Module(guest, "fix"))
            samples["whole"] += pauses(Module(guest, "unedited"))
            samples["empty stop_machine"] += baseline(guest, "empty")
        unit = time_unit(guest, "ms")
    small, whole, empty = (Figure.median_of(name, found, unit) for name, found in samples.items())
    yield from (small, whole, empty, small.over(whole, at_most=1 / 3), small.over(empty, at_most=5))


def watchdog(bench: Bench) -> Iterator[Figure]:
    """The instructions that the watchdog takes each second, by the number of threads."""
    machine = Machine(cores=1, node_megabytes=2048)
    with bench.boot(
        "stock", machine, name="bench-watchdog", files=[_fix(bench)], accel=COUNTING
    ) as guest:
        make_cgroups(guest, "load")
        Module(guest, "fix").load("watchdog=1")
        comm = guest.run("grep -slx plugsched/watch /proc/[0-9]*/comm || true")
        watcher = int(Path(comm).parent.name)
        for name, count in (("idle", 1), (f"{SLEEPERS} sleeping", SLEEPERS)):
            threads(guest, "sleep", count)
            yield Figure(name, instructions_each_second(guest, watcher), "instructions/s")


def _until_in_force(guest: Guest, name: str) -> Iterator[Figure]:
    """From the start of insmod, until it has returned and the livepatch's transition is over."""
    ways = {
        "livepatch": (_LIVEPATCH_ON, _LIVEPATCH_OFF),
        "module": ("insmod /fix.ko", "echo 0 > /sys/module/fix/plugsched/enabled; rmmod fix"),
    }
    samples: dict[str, list[float]] = defaultdict(list)
    for _ in range(ROUNDS + 1):
        for way, (on, off) in ways.items():
            samples[way].append(timed(guest, on))
            guest.run(f"{off}; usleep 300000")
    unit = time_unit(guest, "ms")
    theirs, ours = (Figure.median_of(f"{name}, {way}", s[1:], unit) for way, s in samples.items())
    yield from (theirs, ours, ours.paired_with(theirs, at_most=1))


def livepatch(bench: Bench) -> Iterator[Figure]:
    """The same fix as a livepatch: each call, and the time until it is in force."""
    files = [_fix(bench), bench.workspace().build_plain(edits.MODULES / "livepatch.c")]
    with bench.boot(
        "stock", Machine(cores=1), name="bench-livepatch", files=files, accel=COUNTING
    ) as guest:
        steps = {
            "built-in": ":",
            "livepatch": _LIVEPATCH_ON,
            "module": f"{_LIVEPATCH_OFF}; insmod /fix.ko",
        }
        calls = {
            n: float(guest.run(f"{{ {s}; }} 2>/dev/null; sleep 10; repeat priority 100000"))
            for n, s in steps.items()
        }
    for name in ("livepatch", "module"):
        yield Figure(f"more for a call, {name}", calls[name] - calls["built-in"], "instructions")

    machine = Machine(node_megabytes=2048)
    with bench.boot("stock", machine, name="bench-livepatch", files=files) as guest:
        make_cgroups(guest, "load")
        pid = threads(guest, "sleep", SLEEPERS)
        yield from _until_in_force(guest, f"{SLEEPERS} sleeping")
        end(guest, pid)
        for load in ("load burst 4", "load spin 2"):
            start(guest, load, "load")
        yield from _until_in_force(guest, "under load")
