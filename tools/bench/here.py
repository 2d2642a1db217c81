# SPDX-License-Identifier: GPL-2.0
"""This host in place of a guest: the same files and the same shell, and then all as it was."""

import os
import platform
import re
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.kernel.target import Target
from scripts.linux import ROOT

from ..testing.measure import CGROUPS, FEATURES
from ..testing.vm import initramfs
from ..testing.vm.guest import TIMEOUT_SECONDS, Guest, Panicked, new_log

MAX_CPUS = 1024  # as in programs/waits.h
CGROUP = Path(CGROUPS, "schedkit-bench")
_CPUS = Path("/sys/devices/system/cpu")
_DEFAULT_FEATURES = "STEAL NO_STEAL_FAR NO_RT_PULL_SPARSE NO_NI_SKIP NO_SIS_SPARSE"
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SYSCTLS = Path("/proc/sys/kernel")


def _obstacle() -> str | None:
    if not (_SYSCTLS / "sched_core_kernel_protection").exists():
        build = f"make packages KCONFIG=/boot/config-{platform.release()}"
        return f"it does not run the patched kernel. Boot one from '{build}'"
    if os.geteuid():
        return "that takes root. Run it as root, in a checkout that root owns"
    if host.attempt("cat", FEATURES).returncode:
        return f"{FEATURES} cannot be read. Mount debugfs, on a kernel that is not locked down"
    if not Path(CGROUPS, "cgroup.controllers").exists():
        return f"{CGROUPS} is not cgroup v2. Boot with the unified hierarchy"
    if not 2 <= (os.cpu_count() or 0) <= MAX_CPUS:
        return f"the benchmarks are for 2 to {MAX_CPUS} CPUs. Use another host"
    if CGROUP.exists():
        return f"{CGROUP} exists. Wait for the other run, or remove what a killed one left"
    for tag in Path(CGROUPS).rglob("cpu.tag"):
        if tag.read_text() == "1\n":
            return f"{tag.parent} is a tenant, and would lose its protection. Drain the host"
    for module in Path("/sys/module").glob("*/plugsched"):
        return f"the scheduler module {module.parent.name} is loaded. Run 'plugsched unload'"
    return None


def check() -> None:
    if obstacle := _obstacle():
        raise Error(f"This host cannot be measured: {obstacle}, or leave out HERE=1.")


def kernel_build() -> Path | None:
    """The output tree of the running kernel, which its scheduler modules are built against."""
    release, asked = platform.release(), os.environ.get("KERNEL_BUILD")
    trees = (
        [Path(asked)] if asked else [ROOT / "build/kernel", Path("/lib/modules", release, "build")]
    )
    for tree in (tree.expanduser().resolve() for tree in trees):
        if (tree / "vmlinux.o").exists() and Target(tree, tree / "vmlinux").release == release:
            return tree
    if asked:
        raise Error(f"{asked} holds no build of {release}. Set KERNEL_BUILD to the tree that does.")
    return None


def has_smt() -> bool:
    return (_CPUS / "smt/active").read_text() == "1\n"


def hypervisor() -> str:
    """systemd's name for it: 'none' on bare metal, and 'qemu' under emulation."""
    return host.attempt("systemd-detect-virt", "--vm").stdout.strip()


def topology() -> str:
    wanted = r"^ *(Model name|CPU\(s\)|.*\(s\) per .*|Socket\(s\)|NUMA node\(s\)|L3.*): +(.*)"
    found = re.findall(wanted, host.run("lscpu"), re.MULTILINE)
    return ", ".join(f"{name}: {value}" for name, value in found)


def _restore(path: Path, before: str) -> None:
    """Each word is a setting. One that has not changed may not even be writable."""
    for word in before.split():
        if word not in path.read_text().split():
            path.write_text(word)


def _settings() -> list[Path]:
    """In the order of restoring: SMT control starts CPUs, and hotplug resets the slice."""
    return [
        _CPUS / "smt/control",
        *_CPUS.glob("cpu[0-9]*/online"),
        *map(Path(FEATURES).with_name, ("features", "migration_cost_ns", "base_slice_ns")),
        *_SYSCTLS.glob("sched_schedstats"),
        _SYSCTLS / "sched_core_kernel_protection",
        _SYSCTLS / "sched_steal_node_limit",
    ]


def _unload(name: str) -> None:
    directory = Path("/sys/module", name)
    for enabled in directory.glob("plugsched/enabled"):
        try:
            enabled.write_text("0")
        except OSError as error:
            raise Error(
                f"The benchmark's scheduler '{name}' still runs: {error.strerror}. "
                "Run 'plugsched unload'."
            ) from None
    if directory.exists():
        host.run("rmmod", name)


@contextmanager
def _cgroup() -> Iterator[None]:
    """On the way out, all that ran in it is killed and gone."""
    control = Path(CGROUPS, "cgroup.subtree_control")
    with ExitStack() as undo:
        CGROUP.mkdir()
        if "cpu" not in control.read_text().split():
            control.write_text("+cpu")
            undo.callback(control.write_text, "-cpu")
        try:
            (CGROUP / "shell").mkdir()
            yield
        finally:
            (CGROUP / "cgroup.kill").write_text("1")
            while "populated 1" in (CGROUP / "cgroup.events").read_text():
                time.sleep(0.05)
            for directory, _, _ in os.walk(CGROUP, topdown=False):
                Path(directory).rmdir()


@contextmanager
def _running(process: subprocess.Popen[bytes]) -> Iterator[None]:
    with process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def entered(name: str, files: Iterable[Path] = ()) -> Iterator[Guest]:
    """A shell like a guest's. The kernel's messages are kept as its console."""
    check()
    log, (ours, theirs) = new_log(name), socket.socketpair()
    with ExitStack() as stack:
        for number in _SIGNALS:
            stack.callback(signal.signal, number, signal.getsignal(number))
        root = stack.enter_context(host.scratch())
        for target, source in initramfs.contents(files).items():
            (root / target).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, root / target)
            (root / target).chmod(0o755)

        for path in reversed(_settings()):
            stack.callback(_restore, path, path.read_text())
        for module in root.glob("*.ko"):
            if Path("/sys/module", module.stem).exists():
                raise Error(f"A module named {module.stem} is loaded already. Remove it.")
            stack.callback(_unload, module.stem)
        stack.enter_context(_cgroup())

        console = stack.enter_context(log.open("w"))
        stack.enter_context(_running(subprocess.Popen(("dmesg", "--follow-new"), stdout=console)))
        network = ["--net"] if Path("/proc/self/ns/net").exists() else []
        command: tuple[str | Path, ...] = (
            *("sh", "-ec", 'echo 0 > "$0"; exec "$@"', CGROUP / "shell/cgroup.procs"),
            *("unshare", "--pid", "--mount", "--fork", *network),
            *("sh", Path(__file__).with_name("enter.sh"), root, CGROUP),
        )
        with theirs:
            shell = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=console,
                env=host.environment(),
            )
        stack.enter_context(_running(shell))
        guest = Guest(stack.enter_context(ours), log, emulated=hypervisor() in ("qemu", "bochs"))
        # The first thing on the way out, so that a second Ctrl-C cannot cut that short.
        for number in _SIGNALS:
            stack.callback(signal.signal, number, signal.SIG_IGN)
        try:
            guest.answer("enter.sh", TIMEOUT_SECONDS)
        except Panicked:
            raise Error(
                "The benchmarks' namespaces could not be set up. Run them on the host itself, "
                f"not in a container.\n{host.tail(guest.console())}"
            ) from None
        guest.run(f"for name in {_DEFAULT_FEATURES}; do echo $name > {FEATURES}; done")
        # Or a large machine would compare no stealing with no stealing.
        guest.run(f"sysctl -qw kernel.sched_steal_node_limit={MAX_CPUS}")
        yield guest
