# SPDX-License-Identifier: GPL-2.0
"""Find what would keep a module from running on this host, and change nothing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from plugsched.base.errors import printable
from plugsched.operate import live
from plugsched.operate.modfile import ModuleFile

_SIGN = "Build it with --sign KEY CERT, with a key that the kernel trusts (see 'mokutil --import')."


@dataclass(frozen=True)
class Obstacle:
    kind: str
    cause: str
    remedy: str
    certain: bool = True  # else it is something that could not be checked

    def __str__(self) -> str:
        return f"{self.cause}. {self.remedy}"


def kernel(module: ModuleFile) -> Iterator[Obstacle]:
    remedy = "Build it again, in a workspace that 'plugsched init' made for this kernel."
    if module.release != live.release():
        cause = f"{module.name} is for Linux {module.release}, but this is {live.release()}"
        yield Obstacle("kernel", cause, remedy)
    elif (ours := live.kernel_build_id()) and ours != module.kernel_build_id:
        cause = (
            f"{module.name} is for another build of Linux {module.release}: "
            f"{module.kernel_build_id[:12]}, but this is {ours[:12]}"
        )
        yield Obstacle("kernel", cause, remedy)


def namesake(module: ModuleFile) -> Iterator[Obstacle]:
    other = live.Loaded(module.name)
    if (live.MODULES / module.name / "initstate").exists() and not other.exists:
        cause = f"A module that is no scheduler has the name {module.name}"
        yield Obstacle("name", cause, "Build this one with another --name.")
    elif other.enabled and other.build_id != module.build_id:
        yield Obstacle(
            "name",
            f"Another build of {module.name} is running",
            "Run 'plugsched unload' first, or build with another --name to switch in one step.",
        )


def modules_disabled() -> Obstacle | None:
    """The sysctl files and the command line take effect before plugsched.service starts."""
    if live.read("/proc/sys/kernel/modules_disabled") != "1":
        return None
    return Obstacle(
        "modules_disabled",
        "kernel.modules_disabled is set, and only a reboot clears it",
        "First see that the next boot sets it only after plugsched.service, or not at all: look "
        "in sysctl.conf, sysctl.d and the kernel command line, where it may be 'nomodule'. "
        "Then run 'plugsched install', and reboot.",
    )


def admission(module: ModuleFile) -> Iterator[Obstacle]:
    """What the module loader itself would refuse."""
    if disabled := modules_disabled():
        yield disabled

    modes, cmdline = live.read("/sys/kernel/security/lockdown"), live.read("/proc/cmdline") or ""
    lockdown = re.search(
        r"(?:\[|(?<!\S)lockdown=)(integrity|confidentiality)", cmdline if modes is None else modes
    )
    if lockdown:
        kind, rule = "lockdown", f"Lockdown ({lockdown.group(1)}) admits only signed modules"
    elif live.read(live.MODULES / "module/parameters/sig_enforce") == "Y":
        kind, rule = "signature", "The kernel enforces module signatures"
    else:
        securityfs = Path("/sys/kernel/security")
        if securityfs.exists() and not any(securityfs.iterdir()):
            remedy = "Mount securityfs on /sys/kernel/security."
            yield Obstacle("lockdown", "Lockdown was not checked", remedy, certain=False)
        return

    keys = re.findall(r" asymmetri\w* +(.*)", live.read("/proc/keys") or "")
    if module.signer is None:
        yield Obstacle(kind, f"{rule}, and {module.name} is not signed", _SIGN)
    elif not keys:
        yield Obstacle(kind, "The signer was not checked", "Run this as root.", certain=False)
    elif not any(module.signer in key for key in keys):
        yield Obstacle(kind, f"{rule}, and /proc/keys has no key of '{module.signer}'", _SIGN)


def _livepatches(module: ModuleFile) -> Iterator[Obstacle]:
    is_known = module.changed is not None
    ours = set(module.functions if module.changed is None else module.changed)
    for patch in sorted(Path("/sys/kernel/livepatch").glob("*")):
        both = ours & {path.name.split(",")[0] for path in patch.glob("vmlinux/*,*")}
        if both and live.read(patch / "enabled") == "1":
            yield Obstacle(
                "livepatch",
                f"Livepatch {printable(patch.name)} replaces {', '.join(sorted(both))}, which "
                f"{module.name} {'changes' if is_known else 'may change'}",
                f"Write 0 to {printable(str(patch))}/enabled, and build its fix into the module.",
                is_known,
            )


def _text_address() -> int:
    """0 if it is hidden from us."""
    if not Path("/proc/kallsyms").exists():
        return 0
    with Path("/proc/kallsyms").open(errors="replace") as symbols:
        return next((int(line.split()[0], 16) for line in symbols if line.endswith(" _text\n")), 0)


def _kprobes(module: ModuleFile) -> Iterator[Obstacle]:
    listed = live.read("/sys/kernel/debug/kprobes/list")
    text = _text_address() if listed else 0
    if listed is None or (listed and not text):
        remedy = "That takes root, debugfs and kernel.kptr_restrict below 2."
        yield Obstacle("kprobe", "Kprobes were not checked", remedy, certain=False)
        return
    for address, place in re.findall(r"^([0-9a-f]+) +\w +(\S+)", listed, re.MULTILINE):
        if any(start <= int(address, 16) - text < end for start, end in module.retired):
            yield Obstacle(
                "kprobe",
                f"A kprobe at {place} lies in code that {module.name} replaces",
                "Remove it, or move it to the function's entry.",
            )


def _sched_ext() -> Iterator[Obstacle]:
    if live.read("/sys/kernel/sched_ext/state") in ("enabled", "enabling"):
        name = printable(live.read("/sys/kernel/sched_ext/root/ops") or "?")
        yield Obstacle("sched_ext", f"The sched_ext scheduler {name} is attached", "Stop it first.")


def find(module: ModuleFile) -> list[Obstacle]:
    found = [*kernel(module)]
    # Addresses mean nothing in another kernel.
    found += [] if found else _kprobes(module)
    return [*found, *namesake(module), *admission(module), *_livepatches(module), *_sched_ext()]
