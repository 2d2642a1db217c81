# SPDX-License-Identifier: GPL-2.0
"""The virtual hardware, and how to ask QEMU for it."""

import os
from dataclasses import dataclass
from pathlib import Path

from plugsched.base.errors import Error
from plugsched.guest.emulator import BARE, KVM, QEMU, kvm_works

MAX_CPUS = 64  # NR_CPUS of the default kernel
COUNTING = "count"  # each instruction takes one nanosecond of the guest's time
LEAKY = "tcg-mds"  # a CPU that Linux takes to have MDS and L1TF
ACCELERATORS = {
    "kvm": KVM,
    "tcg": ("-accel", "tcg,thread=multi", "-cpu", "EPYC,check=off"),
    "tcg-single": ("-accel", "tcg,thread=single", "-cpu", "EPYC,check=off"),
    LEAKY: ("-accel", "tcg,thread=multi", "-cpu", "Broadwell,check=off"),
    COUNTING: ("-accel", "tcg", "-icount", "shift=0,sleep=off", "-cpu", "EPYC,check=off"),
}


@dataclass(frozen=True)
class Machine:
    nodes: int = 1
    caches: int = 1  # last-level caches in each node
    cores: int = 2  # in each cache
    threads: int = 1  # in each core
    node_megabytes: int = 512
    memory_nodes: int = 0  # further nodes, without CPUs

    def __post_init__(self) -> None:
        if min(self.nodes, self.caches, self.cores, self.threads) < 1 or self.cpus > MAX_CPUS:
            raise Error(f"Give each count as 1 or more, and at most {MAX_CPUS} CPUs in all.")

    @property
    def cpus(self) -> int:
        return self.nodes * self.caches * self.cores * self.threads

    def options(self) -> list[str]:
        sockets = self.nodes * self.caches  # QEMU gives each socket a cache of its own
        nodes = self.nodes + self.memory_nodes
        options = [
            *("-smp", f"{self.cpus},sockets={sockets},cores={self.cores},threads={self.threads}"),
            *("-m", f"{nodes * self.node_megabytes}M"),
        ]
        per_node = self.cpus // self.nodes
        for node in range(nodes if nodes > 1 else 0):
            cpus = f",cpus={node * per_node}-{(node + 1) * per_node - 1}" * (node < self.nodes)
            options += [
                *("-object", f"memory-backend-ram,id=m{node},size={self.node_megabytes}M"),
                *("-numa", f"node,nodeid={node}{cpus},memdev=m{node}"),
            ]
        return options


ONE_CORE, TWO_CORES = Machine(cores=1, threads=2), Machine(cores=2, threads=2)


def command(machine: Machine, accelerator: str, kernel: Path, cmdline: str) -> list[str]:
    return [
        QEMU,
        *BARE,
        *ACCELERATORS[accelerator],
        *machine.options(),
        "-kernel",
        str(kernel),
        "-append",
        f"console=ttyS0 panic=-1 {cmdline}",
    ]


def accelerator(kernel: Path) -> str:
    """The one that SCHEDKIT_ACCEL names, or else the best that works on this host."""
    if asked := os.environ.get("SCHEDKIT_ACCEL"):
        if asked not in ACCELERATORS:
            raise Error(f"SCHEDKIT_ACCEL is '{asked}'. Choose from: {', '.join(ACCELERATORS)}.")
        return asked
    return "kvm" if kvm_works(kernel) else "tcg"
