# SPDX-License-Identifier: GPL-2.0
"""One guest, tortured in rounds. Each round swaps and disturbs at the same time."""

import json
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from random import Random

from ..testing.measure import CGROUPS, keep_core_scheduling_on, protect, start, wait_until
from ..testing.vm.guest import Failed, Guest
from . import actions
from .actions import GROUPS, Action

SWITCHES = ("swap", "update", "rollback", "reload", "trial")
ROUND_SECONDS = 900  # after which the guest counts as hung
GROWTH_KIB = 4096
_SWAPS_EACH_ROUND = 30
_LOADS = ("burst 1", "burst 1", "spin 1", "syscall 1")


def _lane(steps: Iterable[Action]) -> str:
    lines = (
        f"if ({command}) >/dev/null 2>&1; then echo 'done {kind}'; else echo 'refused {kind}'; fi"
        for kind, command in steps
    )
    return "{ :\n" + "\n".join(lines) + "\n}"


def check_counters(guest: Guest) -> None:
    look = "for n in $(seq 10); do cat /sys/module/recount/parameters/wrong; done"
    if wrong := guest.run(look):
        raise Failed(f"FAIL: the run queues' counters are wrong:\n{wrong}")


def check_progress(guest: Guest, pids: Sequence[int], seconds: int = 60) -> None:
    for pid in pids:
        ran = f"$(cut -d' ' -f1 /proc/{pid}/schedstat)"
        wait_until(guest, f"[ {ran} -gt {guest.run(f'echo {ran}')} ]", seconds)


def _kernel_kib(guest: Guest) -> int:
    """Shrinking the caches also empties KASAN's quarantine."""
    shrink = "for cache in $(find /sys/kernel/slab -name shrink); do echo 1 > $cache; done"
    total = "awk '/^(SUnreclaim|VmallocUsed|Percpu):/ { n += $2 } END { print n }' /proc/meminfo"
    return int(guest.run(f"sleep 2; {shrink}; {total}", ROUND_SECONDS))


@dataclass
class Torture:
    """The guest has this machine's /usr, recount.ko and the scheduler `modules`."""

    guest: Guest
    random: Random
    modules: Sequence[str]
    done: Counter[str] = field(default_factory=Counter)
    refused: Counter[str] = field(default_factory=Counter)
    pids: list[int] = field(default_factory=list)
    growth_kib: int = 0

    @property
    def switches(self) -> int:
        return sum(self.done[kind] for kind in SWITCHES)

    def _prepare(self) -> int:
        """Returns schedaudit's PID."""
        guest = self.guest
        guest.run("insmod /recount.ko")
        for name in self.modules:
            guest.run(f"insmod /{name}.ko enable=0 trap=1")
        for path in (CGROUPS, *(f"{CGROUPS}/{name}" for name in GROUPS)):
            guest.run(f"mkdir -p {path}/tasks; echo +cpu +cpuset > {path}/cgroup.subtree_control")
        if guest.emulated:
            keep_core_scheduling_on(guest)
        guest.run(f"echo 1 > {CGROUPS}/a/cpu.tag; echo 1 > {CGROUPS}/b/cpu.tag")

        # Its command starts once it is watching.
        watch = "schedaudit --json -- sh -c ': >/tmp/watching; read line </tmp/end'"
        guest.run("mkfifo /tmp/end")
        auditor = start(guest, f'chrt -R -f 20 sh -c "exec {watch} >/tmp/audit"')
        wait_until(guest, "[ -e /tmp/watching ]", 600)
        for group, load in zip(GROUPS, _LOADS, strict=True):
            self.pids.append(start(guest, f"load {load}", f"{group}/tasks"))
        return auditor

    def _round(self, cpus: int) -> None:
        count = _SWAPS_EACH_ROUND if self.modules else 0
        swaps = _lane(actions.swaps(self.random, self.modules, count))
        others = _lane(actions.disturbances(self.random, self.pids, cpus))
        script = f"{swaps} >/tmp/swaps &\n{others}; wait; cat /tmp/swaps"
        for line in self.guest.run(script, ROUND_SECONDS).splitlines():
            outcome, kind = line.split(" ", 1)
            (self.done if outcome == "done" else self.refused)[kind] += 1
        check_counters(self.guest)
        check_progress(self.guest, self.pids)

    def _check_audit(self, auditor: int) -> None:
        self.guest.run("echo > /tmp/end")
        wait_until(self.guest, f"! grep -qs 'State:.[^Z]' /proc/{auditor}/status")
        text = self.guest.run("cat /tmp/audit")
        if json.loads(text)["verdict"] != "clean":
            raise Failed(f"FAIL: schedaudit reports:\n{text}")

    def run(self, seconds: int) -> None:
        cpus, auditor = int(self.guest.run("nproc")), self._prepare()
        end = time.monotonic() + seconds
        self._round(cpus)  # what is allocated on first use is no growth
        before = _kernel_kib(self.guest)
        while time.monotonic() < end:
            self._round(cpus)
        self.growth_kib = _kernel_kib(self.guest) - before
        self._check_audit(auditor)
        if self.growth_kib > GROWTH_KIB:
            raise Failed(f"FAIL: the kernel's memory grew by {self.growth_kib} KiB")
        if never := sorted(
            kind for kind, n in self.refused.items() if n > 2 and not self.done[kind]
        ):
            raise Failed(f"FAIL: these were refused every time: {', '.join(never)}")

    def rcutorture(self, seconds: int) -> None:
        """Beside the tagged tasks of run(), with protection on."""
        protect(self.guest, "on")
        self.guest.run(
            f"""for name in a b; do echo 1 > {CGROUPS}/$name/cpu.tag; done
            insmod /torture.ko; insmod /rcutorture.ko fwd_progress=0; sleep {seconds}
            rmmod rcutorture; dmesg | grep 'rcu-torture:--- End of test: SUCCESS'""",
            seconds + ROUND_SECONDS,
        )
