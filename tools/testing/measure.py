# SPDX-License-Identifier: GPL-2.0
"""Set up loads in a guest, and observe its scheduler from user space."""

import json
import shlex
from dataclasses import dataclass
from typing import Any

from .vm.guest import Failed, Guest

CGROUPS = "/sys/fs/cgroup"
SCHEDSTAT_FIELDS = (
    "found_idle_cpu_easy",
    "found_idle_cpu",
    "found_idle_core",
    "nofound_idle_cpu",
    "find_time",
    "steal",
    "steal_fail",
    "steal_for_core",
    "steal_far",
    "steal_numa",
    "rt_pull_sparse",
    "newidle_skipped",
    "found_idle_sparse",
    "steal_kick",
)
FEATURES = "/sys/kernel/debug/sched/features"
TRACING = "/sys/kernel/tracing"
_MIN_WINDOWS = 50


def make_cgroups(guest: Guest, *names: str) -> None:
    """Parents come before their children. Each gets the cpu controller."""
    for name in names:
        path = f"{CGROUPS}/{name}"
        guest.run(f"mkdir {path}; echo +cpu > {path}/../cgroup.subtree_control")


def make_tenants(guest: Guest, *names: str) -> None:
    make_cgroups(guest, *names)
    for name in names:
        guest.run(f"echo 1 > {CGROUPS}/{name}/cpu.tag")


def tags_below(guest: Guest, cgroup: str) -> set[str]:
    """Those of all threads in a cgroup and its descendants, as the scheduler has them."""
    threads = f"$(find {shlex.quote(f'{CGROUPS}/{cgroup}')} -name cgroup.threads -exec cat {{}} +)"
    shown = guest.run(f"for id in {threads}; do grep -s ^core_tag /proc/$id/sched || :; done")
    return {line.split()[-1] for line in shown.splitlines()}


def stop_newidle_balancing(guest: Guest) -> None:
    """Have it seem too costly, until the domains are built again. Stealing goes on."""
    guest.run("""cd /sys/kernel/debug/sched; echo Y > verbose
        for cost in domains/*/*/max_newidle_lb_cost; do echo 1000000000000000 > $cost; done""")


def keep_core_scheduling_on(guest: Guest) -> None:
    """Switching it patches the entry code, which a busy emulator may not survive."""
    start(guest, "cookie sleep 100000")
    guest.run("usleep 300000")


def confine_all(guest: Guest, mask: int) -> None:
    """Keep every task that may move on these CPUs, and so the commands that follow."""
    guest.run(f"for pid in $(ps -o pid); do taskset -p {mask:x} $pid || :; done >/dev/null 2>&1")


def start(guest: Guest, command: str, cgroup: str = "") -> int:
    """Start a command in the background, and return its PID."""
    move = f"echo 0 > {CGROUPS}/{cgroup}/cgroup.procs; " if cgroup else ""
    return int(guest.run(f"({move}exec {command}) >/dev/null 2>&1 & echo $!"))


def start_load(guest: Guest, command: str, cgroup: str = "") -> int:
    """As start(), and wait until what comes ahead of 'load' in the command has been done."""
    pid = start(guest, command, cgroup)
    wait_until(guest, f"grep -qx load /proc/{pid}/comm")
    return pid


def shown_of_task(guest: Guest, pid: int | str = "self", prefix: str = "") -> dict[str, str]:
    """The lines of /proc/PID/sched, as a command that starts with `prefix` reads them."""
    lines = guest.run(f"{prefix} cat /proc/{pid}/sched").splitlines()
    pairs = (line.split(":") for line in lines if line.count(":") == 1)
    return {name.strip(): value.strip() for name, value in pairs}


def cpu_count(guest: Guest) -> int:
    return int(guest.run("nproc"))


def wait_until(guest: Guest, condition: str, seconds: int = 60) -> None:
    guest.run(
        f"for i in $(seq {seconds * 10}); do if {condition}; then exit; fi; usleep 100000; "
        "done; exit 1",
        timeout=seconds * 10,
    )


def overlap(guest: Guest, first: str, second: str, root: str = CGROUPS) -> float:
    """How much of the time spinners in two cgroups, on CPUs 0 and 1, run at once.

    See programs/overlap.c. Both must get to run: starving one is no isolation.
    """
    lines = guest.run(f"overlap 3 0 {root}/{first} 1 {root}/{second}").splitlines()
    windows, shared = zip(*(map(int, line.split()) for line in lines), strict=True)
    if min(windows) < _MIN_WINDOWS:
        raise Failed(f"FAIL: a spinner hardly ran: {windows} windows")
    return float(sum(shared) / sum(windows))


def audit(guest: Guest, arguments: str) -> Any:
    """What schedaudit reports as JSON. Its exit status has to agree."""
    result = guest.attempt(f"schedaudit --json {arguments} 2>/tmp/audit.errors")
    if not result.output.startswith("{"):
        raise Failed(f"FAIL: schedaudit: {guest.run('cat /tmp/audit.errors')}")
    report = json.loads(result.output)
    if result.status != {"clean": 0, "violation": 1, "inconclusive": 3}[report["verdict"]]:
        raise Failed(f"FAIL: schedaudit says {report['verdict']}, with status {result.status}")
    return report


def require_isolation(report: Any) -> Any:
    """Pass on a clean report of schedaudit. Not an assert, which a timing test measures again."""
    if report["verdict"] != "clean":
        raise Failed(f"FAIL: schedaudit: {report}")
    return report


def protect(guest: Guest, mode: str) -> None:
    guest.run(f"echo {mode} > /proc/sys/kernel/sched_core_kernel_protection")


def allow_solo(guest: Guest, allowed: bool) -> None:
    guest.run(f"echo {allowed:d} > /proc/sys/kernel/sched_core_solo")


def progress(guest: Guest, kind: str, cpu: int, cgroup: str, milliseconds: int) -> tuple[int, int]:
    """The rounds of programs/progress.c, and its longest wait in milliseconds."""
    output = guest.run(f"spawn {CGROUPS}/{cgroup} progress {kind} {cpu} {milliseconds}")
    rounds, longest = map(int, output.split())
    return rounds, longest


def poll_long_for_halted_guests(guest: Guest) -> None:
    guest.run("""cd /sys/module/kvm/parameters
        echo 20000000 | tee halt_poll_ns halt_poll_ns_grow_start""")


def poll_long_for_sockets(guest: Guest) -> None:
    guest.run("echo 20000 > /proc/sys/net/core/busy_poll")


def protection_stats(guest: Guest) -> dict[str, int]:
    """The columns of /proc/sched_core_protection, summed over the CPUs."""
    rows = (line.split()[1:] for line in guest.run("cat /proc/sched_core_protection").splitlines())
    return {name: sum(map(int, column)) for name, *column in zip(*rows, strict=True)}


def cpu_stat(guest: Guest, cgroup: str) -> dict[str, int]:
    lines = guest.run(f"cat {CGROUPS}/{cgroup}/cpu.stat").splitlines()
    return {name: int(value) for name, value in map(str.split, lines)}


def schedstats(guest: Guest) -> dict[str, int]:
    """Fields 10 and up of /proc/schedstat, summed over the CPUs."""
    rows = [line.split()[10:] for line in guest.run("grep ^cpu /proc/schedstat").splitlines()]
    totals = (sum(map(int, column)) for column in zip(*rows, strict=True))
    return dict(zip(SCHEDSTAT_FIELDS, totals, strict=True))


def steals_during(guest: Guest, command: str) -> int:
    guest.run("echo 1 > /proc/sys/kernel/sched_schedstats")
    before = schedstats(guest)["steal"]
    guest.run(command)
    return schedstats(guest)["steal"] - before


@dataclass(frozen=True)
class Waits:
    """What programs/waits.c saw under one setting."""

    idle_entries: int
    missed: int
    confirmed: int
    delay_50_us: int
    delay_90_us: int
    delay_99_us: int
    delay_999_us: int

    @property
    def missed_share(self) -> float:
        return self.missed / self.idle_entries


def waits(guest: Guest, workers: int, seconds: int, settings: list[str]) -> list[Waits]:
    """Under bursty load, after each of the shell commands in `settings`."""
    pid = start(guest, f"load burst {workers}")
    timeout = 120 + 2 * seconds * len(settings)
    lines = guest.run(f"waits {seconds} {shlex.join(settings)}; kill {pid}", timeout).splitlines()
    return [Waits(*map(int, line.split())) for line in lines]


def run_times(guest: Guest, pids: list[int], seconds: int) -> list[int]:
    """The nanoseconds that each task runs for during the next `seconds`."""
    read = f"cut -d' ' -f1 {' '.join(f'/proc/{pid}/schedstat' for pid in pids)}"
    times = list(map(int, guest.run(f"{read}; sleep {seconds}; {read}").split()))
    return [after - before for before, after in zip(times, times[len(pids) :], strict=False)]


@dataclass(frozen=True)
class BatchPair:
    """A SCHED_BATCH spinner and a normal one, which compete for CPU 0."""

    guest: Guest
    pids: list[int]

    @classmethod
    def start(cls, guest: Guest) -> "BatchPair":
        make_cgroups(guest, "pair")
        policies = ("--batch", "--other")
        pids = [start_load(guest, f"taskset 1 chrt {p} 0 load spin 1", "pair") for p in policies]
        return cls(guest, pids)

    def batch_share(self) -> float:
        batch, normal = run_times(self.guest, self.pids, 3)
        return batch / (batch + normal)


@dataclass(frozen=True)
class Hackbench:
    """hackbench, run over and over until it fails."""

    guest: Guest

    @classmethod
    def start(cls, guest: Guest) -> "Hackbench":
        make_cgroups(guest, "hackbench")
        guest.run(": > /tmp/runs")
        loop = "sh -c 'while hackbench -g 2 -l 50; do echo >> /tmp/runs; done'"
        start(guest, loop, "hackbench")
        running = cls(guest)
        running.next_run()
        return running

    def next_run(self) -> int:
        """Wait for another run to finish, and return how many have."""
        count = "$(wc -l < /tmp/runs)"
        runs = int(self.guest.run(f"echo {count}"))
        wait_until(self.guest, f"[ {count} -gt {runs} ]")
        return runs + 1


@dataclass(frozen=True)
class Module:
    """A scheduler module that lies in the guest's /."""

    guest: Guest
    name: str

    def path(self, file: str) -> str:
        return f"/sys/module/{self.name}/plugsched/{file}"

    def read(self, file: str) -> str:
        return self.guest.run(f"cat {self.path(file)}")

    def _fields(self, file: str) -> dict[str, str]:
        return dict(line.split(": ", 1) for line in self.read(file).splitlines())

    def report(self) -> dict[str, str]:
        return self._fields("report")

    def trial(self) -> dict[str, str]:
        return self._fields("trial")

    def load(self, parameters: str = "") -> None:
        self.guest.run(f"insmod /{self.name}.ko {parameters}")

    def switch(self, enabled: bool) -> None:
        self.guest.run(f"echo {enabled:d} > {self.path('enabled')}")

    def remove(self) -> None:
        self.guest.run(f"rmmod {self.name}; [ ! -e /sys/module/{self.name} ]")
