# SPDX-License-Identifier: GPL-2.0
"""A running guest. Commands travel over a second serial port, apart from the console."""

import base64
import itertools
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from unittest.mock import patch

from plugsched.base import host
from plugsched.base.errors import Error
from scripts.linux import ROOT

from . import console, initramfs
from .machine import Machine, accelerator, command

T = TypeVar("T")
TIMEOUT_SECONDS = 180


class Failed(Error):
    """A command or a check failed, and the kernel is well."""


class Reported(Error):
    """The kernel lives, but printed a WARN, BUG, lockdep or RCU report."""


class Panicked(Error):
    """The guest went down."""


class EmulatorFault(Panicked):
    """The guest went down through QEMU's fault; see once_more_on_emulator_fault()."""


class TimedOut(Error):
    """The guest did not answer in time."""


@dataclass(frozen=True)
class Result:
    status: int
    output: str


@dataclass
class Guest:
    channel: socket.socket
    console_log: Path
    emulated: bool
    _clean: int = 0  # so much of the console is known to hold no report

    def attempt(self, script: str, timeout: float = TIMEOUT_SECONDS) -> Result:
        """Run a script under `sh -e`, and leave its exit status to the caller."""
        with suppress(ConnectionError):  # the missing answer will explain it
            self.channel.sendall(base64.b64encode(script.encode()) + b"\n")
        return self.answer(script, timeout)

    def run(self, script: str, timeout: float = TIMEOUT_SECONDS) -> str:
        result = self.attempt(script, timeout)
        if result.status:
            raise Failed(
                f"FAIL: status {result.status} from: {script}\n{host.tail(result.output)}"
                f"\n{self._console_tail(8)}"
            )
        return result.output

    def must_fail(self, script: str, message: str) -> None:
        """Run a script that has to fail, and to say `message`: a typing error fails too."""
        result = self.attempt(script)
        if not result.status or message not in result.output:
            raise Failed(
                f"FAIL: expected a failure with {message!r}, got status {result.status} from: "
                f"{script}\n{host.tail(result.output)}\n{self._console_tail(8)}"
            )

    def console(self) -> str:
        return self.console_log.read_text(errors="replace")

    def answer(self, request: str, timeout: float) -> Result:
        received, deadline = b"", time.monotonic() + timeout
        while not (end := re.search(rb"exit (\d+)\n\Z", received[-16:])):
            self.channel.settimeout(max(deadline - time.monotonic(), 0.001))
            try:
                chunk = self.channel.recv(1 << 16)
            except TimeoutError:
                raise TimedOut(
                    f"TIME-OUT after {timeout} s in: {request}\n{self._console_tail()}"
                ) from None
            except ConnectionError:
                chunk = b""
            if not chunk:
                kind = EmulatorFault if console.is_emulator_fault(self.console()) else Panicked
                raise kind(f"PANIC in: {request}\n{self._console_tail()}")
            received += chunk
        text = self.console()
        if console.first_report(text[self._clean :]):
            raise Reported(f"KERNEL REPORT during: {request}\n{self._console_tail()}")
        self._clean = text.rfind("\n") + 1
        output = base64.b64decode(received.removesuffix(end.group()))
        return Result(int(end.group(1)), output.decode(errors="replace").rstrip("\n"))

    def _console_tail(self, lines: int = 30) -> str:
        text = self.console()
        excerpt = console.first_report(text) or "\n".join(text.splitlines()[-lines:])
        return f"From the console, {self.console_log}:\n{host.tail(excerpt, 60)}"


def new_log(name: str) -> Path:
    directory = ROOT / "build/consoles"
    directory.mkdir(parents=True, exist_ok=True)
    stem = re.sub(r"[^\w.-]+", "-", name).strip("-")
    paths = (directory / f"{stem}.{number}.log" for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def _export(directory: Path, tag: str, options: str = "") -> tuple[str, str]:
    path = str(directory).replace(",", ",,")
    return "-virtfs", f"local,path={path},mount_tag={tag},security_model=none{options}"


@contextmanager
def boot(
    kernel: Path,
    machine: Machine = Machine(),  # noqa: B008 (it is immutable)
    *,
    name: str = "guest",
    cmdline: str = "",
    files: Iterable[Path] = (),
    accel: str | None = None,
    host_usr: bool = False,
    share: Path | None = None,
    devices: Iterable[str] = (),
    timeout: float = TIMEOUT_SECONDS,
) -> Iterator[Guest]:
    """Boot a bzImage. Its console is kept in build/consoles/, under `name`.

    With `host_usr`, the guest's /usr is this machine's, read-only. The directory `share`
    is its /share, and writable. `devices` are further options for QEMU.
    """
    accel, log = accel or accelerator(kernel), new_log(name)
    ours, theirs = socket.socketpair()
    with host.scratch() as work, ours, log.open("w") as log_file:
        initramfs.write(work / "initramfs", files)
        options = (
            *command(machine, accel, kernel, f"oops=panic {cmdline}"),
            *("-initrd", str(work / "initramfs")),
            *("-chardev", f"socket,id=commands,fd={theirs.fileno()}"),
            *("-serial", "stdio", "-serial", "chardev:commands"),
            *(_export(Path("/usr"), "usr", ",readonly=on") if host_usr else ()),
            *(_export(share, "share") if share else ()),
            *devices,
        )
        with theirs:
            qemu = subprocess.Popen(
                options,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                pass_fds=[theirs.fileno()],
            )
        try:
            guest = Guest(ours, log, emulated=accel != "kvm")
            guest.answer("boot", timeout)
            if host_usr:
                guest.run("mkdir -p /usr; mount -t 9p -o ro,cache=loose,msize=512000 usr /usr")
            if share:
                guest.run("mkdir /share; mount -t 9p -o cache=loose,msize=512000 share /share")
            yield guest
            # Deferred printing can hold a report back from the console.
            if report := console.first_report(guest.run("dmesg -r | grep '^<[0-4]>' || true")):
                raise Reported(f"KERNEL REPORT in the log of {name}:\n{report}")
        finally:
            qemu.kill()
            qemu.wait()


def once_more_on_emulator_fault(scenario: Callable[[], T]) -> T:
    """Run `scenario`. Rerun it after QEMU's int3 fault, and only then.

    One emulator thread is free of that fault. It is the last resort, because its CPUs
    take turns, which fails any test that must see two of them run at once.
    """
    for rerun in ("Rerunning", "Rerunning", "Rerunning on one thread"):
        try:
            return scenario()
        except EmulatorFault as fault:
            print(f"{rerun} after QEMU's int3 fault. {fault}", file=sys.__stderr__)
    with patch.dict(os.environ, SCHEDKIT_ACCEL="tcg-single"):
        return scenario()
