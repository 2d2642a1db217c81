# SPDX-License-Identifier: GPL-2.0
"""What the series costs in instructions, against the unpatched kernel."""

from collections.abc import Iterator
from statistics import mean, median

from ..testing import edits
from ..testing.measure import FEATURES, TRACING
from ..testing.vm.guest import Guest
from ..testing.vm.machine import COUNTING, Machine
from .context import Bench
from .figures import Figure

ROUNDS = {"pingpong": 20000, "pipe": 20000, "fork": 1000, "syscall": 100000}
PINNED_CPUS = 7


def _count(guest: Guest, kind: str) -> float:
    command = f"sleep 1; taskset 1 repeat {kind} {ROUNDS[kind]}"
    return median(float(guest.run(command)) for _ in range(5))


def _durations(guest: Guest, function: str, command: str) -> list[float]:
    """Instructions for each call, the tracer's own included."""
    output = guest.run(
        f"""cd {TRACING}; echo {function} > set_ftrace_filter; echo function_graph > current_tracer
        {command}; echo 0 > tracing_on
        sed -n 's/.* \\([0-9.]*\\) us .*/\\1/p' trace | head -n 2000
        echo nop > current_tracer; echo 1 > tracing_on""",
        timeout=900,
    )
    return [float(microseconds) * 1000 for microseconds in output.split()]


def _fork_hooks(guest: Guest) -> float:
    """The functions in which the series adds to a fork and an exit."""
    functions = ("sched_core_fork", "cgroup_post_fork", "sched_core_free")
    return sum(median(_durations(guest, name, "taskset 1 repeat fork 100")) for name in functions)


def _costs(bench: Bench, flavour: str, setting: str) -> dict[str, float]:
    """Two CPUs, so that there is a cache domain. The second one stays idle."""
    options = "nokaslr norandmaps"
    with bench.boot(flavour, name="bench-overhead", accel=COUNTING, cmdline=options) as guest:
        guest.run(f"{setting}; sleep 5")
        found = {kind: _count(guest, kind) for kind in ROUNDS}
        found["fork hooks"] = _fork_hooks(guest)
    return found | {"switch": found["pingpong"] - found["pipe"]}


def overhead(bench: Bench) -> Iterator[Figure]:
    """Instructions for a context switch, a fork and a system call, with nothing tagged."""
    costs = {
        "unpatched": _costs(bench, "unpatched", "true"),
        "NO_STEAL": _costs(bench, "default", f"echo NO_STEAL > {FEATURES}"),
        "STEAL": _costs(bench, "default", "true"),
    }
    figures = {
        (kernel, kind): Figure(f"{kind}, {kernel}", value, "instructions")
        for kernel, found in costs.items()
        for kind, value in found.items()
    }
    yield from figures.values()
    for kernel, kind, limit in (
        ("NO_STEAL", "switch", 1.002),
        ("NO_STEAL", "pingpong", None),
        ("NO_STEAL", "fork", 1.002),
        ("STEAL", "switch", 1.015),
        ("STEAL", "pingpong", None),
    ):
        yield figures[kernel, kind].over(figures["unpatched", kind], limit)
    # A whole fork varies from build to build by more than the target.
    more = costs["NO_STEAL"]["fork hooks"] - costs["unpatched"]["fork hooks"]
    yield Figure("more in the hooks of a fork", 100 * more / costs["unpatched"]["fork"], "%")
    more = costs["STEAL"]["syscall"] - costs["unpatched"]["syscall"]
    yield Figure("more for a system call", more, "instructions", at_most=5)


def search(bench: Bench) -> Iterator[Figure]:
    """Instructions to look for a task in a cache of 2 to 64 CPUs, by stealing and by balancing."""
    files = [bench.workspace("default").build_plain(edits.MODULES / "halt.c")]
    for cpus in (2, 8, 32, 64):
        # CPUs that spin while they wait to be started would take turns with the one that works.
        options = {"accel": COUNTING, "cmdline": "cpuhp.parallel=0", "files": files, "timeout": 900}
        with bench.boot("default", Machine(cores=cpus), name="bench-search", **options) as guest:
            tracer = median(_durations(guest, "__do_sys_getppid", "repeat syscall 100"))
            # Tasks wait on some of the other CPUs, and none of them may move. They halt in place
            # of spinning, since the emulator's CPUs take turns and share one counter.
            others = [cpu for cpu in range(cpus) if cpu != 1][:PINNED_CPUS]
            pinned = "".join(f"taskset -c {cpu} wc /proc/halt >/dev/null & " for cpu in others * 8)
            script = f"{pinned}load burst 1 1; echo 0 > tracing_on; killall -9 wc"
            wakeups = f"taskset -c 1 sh -c '{script}'"
            guest.run(f"insmod /halt.ko; echo NO_NI_RANDOM > {FEATURES}")
            for name, function in (("steal", "__sched_steal"), ("balance", "sched_balance_rq")):
                guest.run(f"echo 2 > {TRACING}/tracing_cpumask")
                calls = [time - tracer for time in _durations(guest, function, wakeups)]
                limit = 1000 if name == "steal" else None
                yield Figure(f"{name}, {cpus} CPUs", median(calls), "instructions")
                yield Figure(f"mean, {name}, {cpus} CPUs", mean(calls), "instructions", (), limit)
