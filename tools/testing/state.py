# SPDX-License-Identifier: GPL-2.0
"""Live scheduler state that is set up before a switch, and how a guest behaves with it."""

from dataclasses import dataclass

from .measure import CGROUPS, make_cgroups, run_times, start
from .vm.guest import Guest

DEBUG = "/sys/kernel/debug/sched"
_CPU1 = "/sys/devices/system/cpu/cpu1/online"


@dataclass(frozen=True)
class State:
    """A quota on CPU 0, two weights on CPU 1, and some tunables that are not at their default."""

    guest: Guest
    pids: list[int]

    @classmethod
    def set_up(cls, guest: Guest) -> "State":
        make_cgroups(guest, "limited", "light", "heavy")
        guest.run(f"""cd {CGROUPS}; echo 10000 50000 > limited/cpu.max; echo 300 > heavy/cpu.weight
            echo 1 > {DEBUG}/verbose; echo 654321 > {DEBUG}/migration_cost_ns
            sysctl -w kernel.sched_cfs_bandwidth_slice_us=4321 kernel.sched_rr_timeslice_ms=48""")
        places = {"limited": 1, "light": 2, "heavy": 2}
        return cls(
            guest,
            [start(guest, f"taskset {cpus} load spin 1", name) for name, cpus in places.items()],
        )

    def shares_hold(self) -> dict[str, bool]:
        self.guest.run("usleep 300000")
        limited, light, heavy = run_times(self.guest, self.pids, 2)
        return {
            "quota": 0.1 < limited / (light + heavy) < 0.35,
            "weights": 0.65 < heavy / (light + heavy) < 0.85,
        }

    def tunables(self) -> str:
        return self.guest.run(f"cat /proc/sys/kernel/sched_* {DEBUG}/features {DEBUG}/*_ns")

    def domains(self) -> dict[str, str]:
        names = ("name", "flags", "imbalance_pct", "busy_factor", "max_interval")
        return {name: self.guest.run(f"cat {DEBUG}/domains/cpu0/domain0/{name}") for name in names}

    def hotplug(self) -> None:
        """Has the kernel build its domains and its NUMA masks again."""
        self.guest.run(f"echo 0 > {_CPU1}; echo 1 > {_CPU1}")
        for pid in self.pids[1:]:
            self.guest.run(f"taskset -p 2 {pid}")
