# SPDX-License-Identifier: GPL-2.0
"""The four steps. Each raises Failed unless what it measures is as promised."""

from pathlib import Path

from plugsched.base import host

from ..testing import kernels, measure
from ..testing.vm.guest import Failed, boot
from ..testing.vm.machine import ONE_CORE, Machine


def _show(text: str, holds: bool = True) -> None:
    print(f"   {text}", flush=True)
    if not holds:
        raise Failed(f"FAIL: not as expected: {text}")


def boot_patched_kernel() -> None:
    """Boot the patched kernel"""
    with boot(kernels.patched().image, name="demo-boot") as guest:
        release, uptime = guest.run("uname -r; cut -d' ' -f1 /proc/uptime").split()
        _show(f"Linux {release} is up after {uptime} s ({'emulated' if guest.emulated else 'KVM'})")
        features = guest.run("cat /sys/kernel/debug/sched/features").split()
        _show("The scheduler feature STEAL is on", "STEAL" in features)


def tag_tenants() -> None:
    """Keep two cgroups off each other's core"""
    with boot(kernels.patched().image, ONE_CORE, name="demo-tag") as guest:
        measure.make_cgroups(guest, "red", "blue")
        shared = measure.overlap(guest, "red", "blue")
        _show(f"Untagged, red and blue share the core {shared:.1%} of the time", shared > 0.1)
        _show("# echo 1 > red/cpu.tag; echo 1 > blue/cpu.tag")
        guest.run(f"cd {measure.CGROUPS}; echo 1 > red/cpu.tag; echo 1 > blue/cpu.tag")
        shared = measure.overlap(guest, "red", "blue")
        _show(f"Tagged, they take turns, and share it {shared:.1%} of the time", shared < 0.001)


def steal_tasks() -> None:
    """Steal tasks on a guest with 4 NUMA nodes"""
    machine = Machine(nodes=4, node_megabytes=256)
    bursts = f"load burst {2 * machine.cpus} 4"
    with boot(kernels.patched().image, machine, name="demo-steal") as guest:
        limit = guest.run("sysctl kernel.sched_steal_node_limit")
        steals = measure.steals_during(guest, bursts)
        _show(f"With {limit}: {steals} steals in 4 s of bursty load", steals == 0)
        limit = guest.run("sysctl -w kernel.sched_steal_node_limit=4")
        steals = measure.steals_during(guest, bursts)
        _show(f"With {limit}: {steals} steals", steals > 0)


def _build_module(work: Path) -> Path:
    stock, tree, module = kernels.stock(), work / "tree", work / "batch.ko"
    with host.step(f"   $ plugsched init tree --kernel {stock.name}"):
        kernels.plugsched("init", tree, *stock.init_options)
    _show("Editing kernel/sched/fair.c, to charge SCHED_BATCH tasks four times their run time:")
    host.git(tree, "apply", kernels.EXAMPLES / "batch.patch")
    for line in host.git(tree, "diff", "-U1").splitlines()[4:]:
        _show(f"  {line.expandtabs(4)}")
    with host.step("   $ plugsched build tree -o batch.ko"):
        built = kernels.plugsched("build", tree, "-o", module)
    for line in built.replace(f"{work}/", "").splitlines():
        _show(line)
    return module


def swap_scheduler() -> None:
    """Replace the scheduler of Debian's unmodified, signed kernel under hackbench"""
    with (
        host.scratch() as work,
        boot(kernels.stock().image, name="demo-swap", files=[_build_module(work)]) as guest,
    ):
        hackbench, pair = measure.Hackbench.start(guest), measure.BatchPair.start(guest)
        module, label = measure.Module(guest, "batch"), " (emulated)" if guest.emulated else ""

        def show_share(scheduler: str, expected: float) -> None:
            share = pair.batch_share()
            _show(
                f"{scheduler} scheduler: a batch task gets {share:.0%} beside a normal one",
                abs(share - expected) < 0.08,
            )

        def show_pause(command: str) -> None:
            pause = int(module.read("pause_ns"))
            _show(f"# {command}: CPUs paused for {pause / 1e6:.1f} ms{label}", pause > 0)

        _show(f"Linux {guest.run('uname -r')} is up, and hackbench is running")
        show_share("Built-in", 0.5)
        module.load()
        show_pause("insmod batch.ko")
        show_share("New", 0.2)
        hackbench.next_run()
        module.switch(False)
        show_pause(f"echo 0 > {module.path('enabled')}")
        module.remove()
        _show("# rmmod batch")
        show_share("Built-in", 0.5)
        _show(f"hackbench has finished {hackbench.next_run()} runs without a failure")


STEPS = (boot_patched_kernel, tag_tenants, steal_tasks, swap_scheduler)
