# SPDX-License-Identifier: GPL-2.0
"""One guest, tortured in rounds. Each round swaps and disturbs at the same time."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from random import Random

from plugsched.base.errors import note

from ..testing.measure import (
    CGROUPS,
    cpu_count,
    keep_core_scheduling_on,
    make_tenants,
    poll_long_for_sockets,
    protect,
    start,
    wait_until,
)
from ..testing.vm.guest import Failed, Guest
from . import actions
from .actions import GROUPS, SCHEDULERS, Action

ROUND_SECONDS = 900  # after which the guest counts as hung
STAGE_SECONDS = 600  # after which the audit and the memory are checked
GROWTH_KIB = 4096
_MOST_SWAPS = 400  # in a round
_MOST_REFUSALS = 20  # of one kind of action, in a row
_LOADS = ("burst 1", "burst 1", "spin 1", "syscall 1")


def _lane(steps: Iterable[Action], until: str = "false") -> str:
    """Prints each outcome. The serial line is slow, so a command is spelt out only once."""
    numbers: dict[Action, int] = {}
    order = " ".join(str(numbers.setdefault(step, len(numbers))) for step in steps)
    cases = "".join(
        f"{number}) {{ {command}; }} >/dev/null 2>&1 && r=done || r=refused; echo $r {kind};;\n"
        for (kind, command), number in numbers.items()
    )
    return f"for step in {order}; do if {until}; then break; fi; case $step in\n{cases}esac; done"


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


@dataclass(frozen=True)
class Audit:
    guest: Guest
    pid: int
    stem: str  # of its files

    @classmethod
    def start(cls, guest: Guest) -> "Audit":
        stem = guest.run("mktemp")
        # Its command starts once it is watching.
        watch = f"schedaudit --json -- sh -c ': >{stem}.on; read line <{stem}.end'"
        guest.run(f"mkfifo {stem}.end")
        pid = start(guest, f'chrt -R -f 20 sh -c "exec {watch} >{stem}"')
        wait_until(guest, f"[ -e {stem}.on ]", 600)
        return cls(guest, pid, stem)

    def finish(self) -> None:
        self.guest.run(f"echo > {self.stem}.end")
        wait_until(self.guest, f"! grep -qs 'State:.[^Z]' /proc/{self.pid}/status")
        text = self.guest.run(f"cat {self.stem}; rm {self.stem}*")
        if json.loads(text)["verdict"] != "clean":
            raise Failed(f"FAIL: schedaudit reports:\n{text}")


@dataclass
class Outcomes:
    """How often each kind of action was done, and how often the kernel refused it."""

    done: Counter[str] = field(default_factory=Counter)
    refused: Counter[str] = field(default_factory=Counter)
    _in_a_row: Counter[str] = field(default_factory=Counter)

    def add_round(self, done: Counter[str], refused: Counter[str]) -> None:
        self.done += done
        self.refused += refused
        self._in_a_row += refused
        for kind in done:
            del self._in_a_row[kind]
        for kind, count in self._in_a_row.items():
            if count >= (_MOST_REFUSALS if self.done[kind] else 3):
                raise Failed(f"FAIL: '{kind}' was refused {count} times in a row")


@dataclass
class Torture:
    """The guest has this machine's /usr, recount.ko and the SCHEDULERS."""

    guest: Guest
    random: Random
    outcomes: Outcomes = field(default_factory=Outcomes)
    pids: list[int] = field(default_factory=list)
    kvm: bool = False
    growth_kib: int = 0

    @property
    def switches(self) -> int:
        """By the kernel's log: after a refusal, a write can succeed and switch nothing."""
        return self.guest.console().count(": switched to ")

    def summary(self) -> str:
        return f"{self.switches} switches, {self.growth_kib:+} KiB of kernel memory"

    def _prepare(self) -> None:
        guest = self.guest
        guest.run("insmod /recount.ko")
        self.kvm = not guest.attempt("test -e /dev/kvm").status
        if not self.kvm:
            note("No nested guest runs: it needs AMD's virtualisation, or SCHEDKIT_ACCEL=tcg.")
        for name in SCHEDULERS:
            guest.run(f"insmod /{name}.ko enable=0 trap=1")
        for path in (CGROUPS, *(f"{CGROUPS}/{name}" for name in GROUPS)):
            guest.run(f"mkdir -p {path}/tasks; echo +cpu +cpuset > {path}/cgroup.subtree_control")
        if guest.emulated:
            keep_core_scheduling_on(guest)
        guest.run(f"echo 1 > {CGROUPS}/a/cpu.tag; echo 1 > {CGROUPS}/b/cpu.tag")
        make_tenants(guest, actions.STALLING)
        poll_long_for_sockets(guest)

    def _round(self, cpus: int) -> None:
        """The swaps go on for as long as the disturbances do. The checks meet any scheduler."""
        swaps = _lane(actions.swaps(self.random, _MOST_SWAPS), until="[ -e /tmp/over ]")
        others = _lane(actions.disturbances(self.random, self.pids, cpus, self.kvm))
        script = f"""rm -f /tmp/over; {{ {actions.ROLLBACK}; }} 2>/dev/null || true
            {{ {swaps}; }} >/tmp/swaps & renice -n -20 $!
            {others} >/tmp/others; : >/tmp/over; wait; sort /tmp/swaps /tmp/others | uniq -c"""
        counts: dict[str, Counter[str]] = {"done": Counter(), "refused": Counter()}
        for line in self.guest.run(script, ROUND_SECONDS).splitlines():
            count, outcome, kind = line.split(maxsplit=2)
            counts[outcome][kind] = int(count)
        self.outcomes.add_round(**counts)
        check_counters(self.guest)
        check_progress(self.guest, self.pids)

    def _check_memory(self, before: int) -> None:
        self.growth_kib = _kernel_kib(self.guest) - before
        if self.growth_kib > GROWTH_KIB:
            raise Failed(f"FAIL: the kernel's memory grew by {self.growth_kib} KiB")

    def run(self, seconds: int, switches: int = 0) -> None:
        """Until both are reached."""
        self._prepare()
        cpus, audit = cpu_count(self.guest), Audit.start(self.guest)
        for group, load in zip(GROUPS, _LOADS, strict=True):
            self.pids.append(start(self.guest, f"load {load}", f"{group}/tasks"))

        end = time.monotonic() + seconds
        self._round(cpus)  # what is allocated on first use is no growth
        before = _kernel_kib(self.guest)

        def unfinished() -> bool:
            return time.monotonic() < end or self.switches < switches

        while True:
            self._stage(cpus, unfinished)
            self._check_memory(before)
            if not unfinished():
                break
            earlier, audit = audit, Audit.start(self.guest)
            earlier.finish()
        audit.finish()

    def _stage(self, cpus: int, unfinished: Callable[[], bool]) -> None:
        end, switches = time.monotonic() + STAGE_SECONDS, self.switches
        self._round(cpus)
        while unfinished() and time.monotonic() < end:
            self._round(cpus)
        if self.switches == switches:
            raise Failed("FAIL: the scheduler can no longer be switched")

    def rcutorture(self, seconds: int) -> None:
        """Beside the tagged tasks of run(), with protection on."""
        protect(self.guest, "on")
        self.guest.run(
            f"""for name in a b; do echo 1 > {CGROUPS}/$name/cpu.tag; done
            insmod /torture.ko; insmod /rcutorture.ko fwd_progress=0; sleep {seconds}
            rmmod rcutorture; dmesg | grep 'rcu-torture:--- End of test: SUCCESS'""",
            seconds + ROUND_SECONDS,
        )
