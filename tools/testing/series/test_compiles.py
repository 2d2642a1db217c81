# SPDX-License-Identifier: GPL-2.0
"""The objects that the series touches compile without a warning: at each patch, and in each
configuration."""

import re

import pytest

from plugsched.base import host
from scripts.linux import ROOT, locate

QUICK = "-DEBUG_INFO_DWARF_TOOLCHAIN_DEFAULT -DEBUG_INFO_BTF DEBUG_INFO_NONE WERROR"
OBJECTS = {
    "kernel/sched/": None,
    "kernel/cgroup/": "CGROUPS",
    "kernel/locking/mutex.o": None,
    "kernel/locking/rtmutex_api.o": "RT_MUTEXES",
    "kernel/locking/rwsem.o": None,
    "kernel/entry/": "GENERIC_ENTRY",
    "arch/x86/kvm/x86.o": "KVM_X86",
}
# "-NAME" turns an option off. Each must end up as asked.
CONFIGURATIONS = [
    "-SCHED_STEAL",
    "-SCHED_CORE_KERNEL_PROTECTION",
    "-SMP",
    "-SCHED_CORE",
    "-CGROUP_SCHED -SCHED_AUTOGROUP",
    "-SCHED_AUTOGROUP",
    "-SCHEDSTATS",
    "-SCHED_DEBUG",
    "-NUMA",
    "PREEMPT_RT",
    "SCHED_CLASS_EXT DEBUG_INFO_BTF DEBUG_INFO_DWARF_TOOLCHAIN_DEFAULT -DEBUG_INFO_NONE",
    "-64BIT",
    "ARM64 SCHED_SMT SCHED_CORE SCHED_STEAL",
    "ARM64 -SCHED_SMT SCHED_STEAL",  # x86 cannot do without it
]


@pytest.fixture(scope="module")
def work():
    with host.scratch() as directory:
        yield directory


def checked_out(work, name):
    """Hard links suffice, because git replaces a file and does not write to it."""
    linux = locate()
    linux.copy_to(work / name, f"--link-dest={linux.pristine}")
    host.git(work / name, "init", "-q")
    return work / name


def configured(source, output, options):
    """Returns a function that compiles those of OBJECTS that the configuration has."""
    cross = ("ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-") if "ARM64" in options else ()
    make = ("make", "-s", f"-j{host.JOBS}", "-C", source, f"O={output}", *cross)
    wanted = {word.lstrip("-"): word[0] != "-" for word in f"{QUICK} {options}".split()}
    names = ("default.config", "schedkit.config")
    lines = [(ROOT / "kernel/configs" / name).read_text() for name in names]
    lines += [f"CONFIG_{name}={'ny'[on]}\n" for name, on in wanted.items()]
    output.mkdir(exist_ok=True)
    (output / "asked").write_text("".join(lines))
    host.run(*make, "allnoconfig", env={"KCONFIG_ALLCONFIG": f"{output}/asked"})

    on = set(re.findall(r"^CONFIG_(\w+)=y", (output / ".config").read_text(), re.MULTILINE))
    assert {name: name in on for name in wanted} == wanted
    goals = [goal for goal, needs in OBJECTS.items() if needs in (None, *on)]
    return lambda: host.run(*make, *goals)


def test_each_patch(work, exported):
    source = checked_out(work, "growing")
    for patch in exported:
        host.git(source, "apply", patch)
        if not patch.name.partition("-")[2].startswith("selftests"):
            with host.step(patch.name):
                configured(source, work / "each", "")()


@pytest.fixture(scope="module")
def patched(work, exported):
    source = checked_out(work, "patched")
    for patch in exported:
        host.git(source, "apply", patch)
    return source


@pytest.mark.parametrize("options", CONFIGURATIONS)
def test_configuration(work, patched, options):
    output = work / ("arm64" if "ARM64" in options else "x86")
    configured(patched, output, options)()
    assert (output / "kernel/sched/fair.o").exists()
