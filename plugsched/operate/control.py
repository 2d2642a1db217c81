# SPDX-License-Identifier: GPL-2.0
"""Load, confirm and unload. Each returns what it did, or fails with nothing changed."""

import ctypes
import errno
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from plugsched.base.errors import Busy, Error, note
from plugsched.operate import install, live, obstacles, selinux
from plugsched.operate.live import Loaded
from plugsched.operate.modfile import ModuleFile

SECONDS = 10  # the default for --timeout and --starve-after

_INIT_MODULE, _DELETE_MODULE, _FINIT_MODULE = 175, 176, 313  # x86-64
_LOCK = "/run/plugsched.lock"
_FAILURES = {
    "expired": "failed its trial: it was not confirmed in time",
    "starved": "failed its trial: task {} starved",
    "rejected": "failed its trial: it was rejected",
    "aborted": "been rolled back by SysRq",
}


def _system_call(number: int, *arguments: int | bytes | ctypes.c_ulong) -> int:
    """Returns the errno, which insmod and rmmod would turn into text."""
    failed = ctypes.CDLL(None, use_errno=True).syscall(number, *arguments)
    return ctypes.get_errno() if failed else 0


@contextmanager
def _our_turn() -> Iterator[None]:
    if os.geteuid():
        raise Error("Changing the scheduler takes root. Run this with sudo.")
    with os.fdopen(os.open(_LOCK, os.O_RDWR | os.O_CREAT, 0o600)) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _hand_over(module: ModuleFile, parameters: bytes) -> int:
    """As insmod does: the file if the kernel can read it, since security modules judge files."""
    if module.is_compressed:
        return _system_call(_INIT_MODULE, module.data, ctypes.c_ulong(len(module.data)), parameters)
    with module.path.open("rb") as file:
        if file.read(len(module.data) + 1) != module.data:
            raise Error(f"{module.path} is being written. Try again when that is done.")
        return _system_call(_FINIT_MODULE, file.fileno(), parameters, 0)


def _why_refused(module: ModuleFile, error: int) -> str:
    if known := next((found for found in obstacles.admission(module) if found.certain), None):
        return str(known)
    if error == errno.EACCES and not module.is_compressed and selinux.is_enforcing():
        return f"{os.strerror(error)}. {selinux.remedy(module.path)}"
    return f"{os.strerror(error)}. See 'dmesg', and 'plugsched check'."


def _insert(module: ModuleFile) -> None:
    """Without switching, so that the module is still there to report a refusal."""
    if error := _hand_over(module, b"enable=0"):
        raise Error(f"The kernel refuses {module.path}: {_why_refused(module, error)}")


def _remove(module: Loaded) -> int:
    error = _system_call(_DELETE_MODULE, module.name.encode(), os.O_NONBLOCK)
    return 0 if error == errno.ENOENT else error


def _remove_or_say(module: Loaded) -> None:
    if error := _remove(module):
        is_locked = obstacles.modules_disabled()
        why = "kernel.modules_disabled is set until a reboot" if is_locked else os.strerror(error)
        note(f"{module.name} does not run, but stays loaded: {why}.")


def _switch(module: Loaded, file: str, value: int, timeout: int) -> None:
    module.write("../parameters/timeout_ms", timeout * 1000)
    error, report = module.write(file, value), module.report
    if error == errno.EBUSY and report.get("result") == "busy":
        blocker = f"task {report['task']} is in the way: " if "task" in report else ""
        raise Busy(f"Nothing changed, as {blocker}{report.get('obstacle')}. Try again later.")
    if error:
        why = report.get("obstacle") or "see 'dmesg'"
        raise Error(f"Nothing changed: {why} ({os.strerror(error)}).")


def _pause(module: Loaded) -> str:
    return f"in a pause of {module.pause_ns / 1e6:.1f} ms"


def describe_trial(trial: dict[str, str]) -> str:
    """Empty unless there is something to do or to know."""
    if trial["state"] == "running":
        return f"on trial for another {trial['seconds_left']} s: 'plugsched confirm' keeps it"
    if trial.get("by") == "watchdog":
        return f"been rolled back by the watchdog: task {trial.get('task')} starved"
    return _FAILURES.get(trial["state"], "").format(trial.get("task"))


def _reminder(module: Loaded) -> str:
    trial = module.trial
    return f" It is {describe_trial(trial)}." if trial["state"] == "running" else ""


def _set_watchdog(module: Loaded, watchdog: bool | None, starve: int) -> None:
    if watchdog:
        module.write("../parameters/starve_ms", starve * 1000)
    if watchdog is not None:
        module.write("../parameters/watchdog", int(watchdog))


def load(
    module: ModuleFile,
    trial: int = 0,
    starve: int = SECONDS,
    timeout: int = SECONDS,
    watchdog: bool | None = None,
) -> str:
    """With None, the watchdog stays as it is."""
    for obstacle in (*obstacles.kernel(module), *obstacles.namesake(module)):
        raise Error(str(obstacle))
    if trial and not module.has_trial:
        raise Error(f"{module.path} is from a plugsched that had no trials. Build it again.")
    if watchdog:
        module.require_watchdog()

    with _our_turn():
        ours, previous = Loaded(module.name), live.running()
        if ours == previous and ours.build_id == module.build_id:
            _set_watchdog(ours, watchdog, starve)
            return f"{ours.name} is running already.{_reminder(ours)}"
        if ours.exists and ours.build_id != module.build_id and _remove(ours):
            in_use = f"Another build of {ours.name} is in use. Run 'plugsched unload' first."
            raise Error(str(obstacles.modules_disabled() or in_use))

        was_loaded = ours.exists
        try:
            if not was_loaded:
                _insert(module)
            if trial:
                ours.write("../parameters/starve_ms", starve * 1000)
            _set_watchdog(ours, watchdog, starve)
            install.guard_next_boot(module)
            _switch(ours, "trial" if trial else "enabled", trial or 1, timeout)
        finally:
            if (
                not was_loaded
                and ours.exists
                and not ours.enabled
                and ours.trial["state"] == "none"
            ):
                _remove_or_say(ours)

        if not ours.enabled and (verdict := describe_trial(ours.trial)):
            raise Error(f"{ours.name} has already {verdict}.")
        if not trial:
            install.forgive(module.name, module.release)
        for other in live.loaded():
            is_done_with = other == previous or describe_trial(other.trial)
            if is_done_with and other.name not in (ours.name, ours.trial.get("fallback")):
                _remove_or_say(other)
        return f"Switched to {ours.name}, {_pause(ours)}.{_reminder(ours)}"


def confirm() -> str:
    with _our_turn():
        current = live.running()
        if (
            current
            and current.trial["state"] == "running"
            and not current.write("trial", "confirm")
        ):
            install.forgive(current.name, live.release())
            if fallback := current.trial.get("fallback"):
                _remove_or_say(Loaded(fallback))
            return f"Confirmed: {current.name} stays."
        for module in live.loaded():
            if verdict := describe_trial(module.trial):
                raise Error(f"Too late: {module.name} has {verdict}. Load it again.")
        if not current:
            raise Error("No scheduler is on trial. Start one with 'plugsched load --trial'.")
        if current.trial["state"] == "confirmed":
            return f"{current.name} is confirmed already."
        return f"{current.name} runs, and is not on trial."


def reject(timeout: int = SECONDS) -> str:
    """The kernel goes on trying after the time is up."""
    with _our_turn():
        current = live.running()
        if not current or not describe_trial(current.trial):
            return "No scheduler is on trial."
        if current.write("trial", "reject") == errno.EINVAL:
            raise Error(f"{current.name} is from an older plugsched. Run 'plugsched unload'.")
        deadline = time.monotonic() + timeout
        while current.enabled:
            if time.monotonic() > deadline:
                raise Busy(f"{current.name} is still being rolled back. See 'plugsched status'.")
            time.sleep(0.05)
        successor = live.running()
        name = successor.name if successor else "the built-in scheduler"
        return f"Rejected {current.name}: {name} runs again."


def unload(timeout: int = SECONDS) -> str:
    with _our_turn():
        done = "The built-in scheduler is running already."
        if current := live.running():
            _switch(current, "enabled", 0, timeout)
            done = f"Switched from {current.name} to the built-in scheduler, {_pause(current)}."
        # A second pass, because a module whose trial has ended may hold its fallback a moment.
        for module in [module for module in live.loaded() if _remove(module)]:
            _remove_or_say(module)
        return done
