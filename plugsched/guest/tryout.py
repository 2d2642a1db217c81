# SPDX-License-Identifier: GPL-2.0
"""Run a module in a guest on the host's files, through virtme-ng."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

import virtme

from plugsched.base import host
from plugsched.base.errors import Error, note
from plugsched.guest import emulator, images
from plugsched.operate.modfile import ModuleFile

_VIRTME = "import sys; from virtme.commands.run import main; sys.exit(main())"
_PROGRAMS = {emulator.QEMU: "qemu-system-x86", "busybox": "busybox-static", "modprobe": "kmod"}
# virtme-ng leaves it to udev to name the ports for a command's streams, and a container has none.
_PORTS = """if [ ! /proc/self/fd/1 -ef /dev/virtio-ports/virtme.stdout ]; then
    modprobe -q virtio_console
    mkdir -p /dev/virtio-ports && cd /dev/virtio-ports
    for name in stdin stdout stderr dev_stdout dev_stderr ret; do
        until port=$(grep -lsx virtme.$name /sys/class/virtio-ports/*/name); do sleep 0.1; done
        port=${port%/name}
        ln -sf ../${port##*/} virtme.$name
    done
    ln -sf $PWD/virtme.dev_stdout /dev/stdout
    ln -sf $PWD/virtme.dev_stderr /dev/stderr
    exec <virtme.stdin >virtme.stdout 2>virtme.stderr
fi"""
_LOADED = "plugsched: the module runs"
_REPORT = re.compile(r"^(\[[^]]*\] )?(WARNING:|BUG:|kernel BUG|Oops|Kernel panic)", re.MULTILINE)


def _script(module: Path, command: Sequence[str], parameters: str = "") -> str:
    """What the guest runs. The kernel command line is too short for the user's words."""
    here = shlex.quote(str(Path.cwd()))
    mount = f"mkdir -p {here} && mount -t 9p -o trans=virtio,msize=524288 cwd {here}"
    return f"""#!/bin/sh
export PATH={shlex.quote(host.environment()["PATH"])} TMPDIR=/var/tmp
{_PORTS if command else ""}
insmod {module} {parameters} || {{ dmesg | tail -n 1 >&2; exit 1; }}
echo '<3>{_LOADED}' >/dev/kmsg
{mount if Path.cwd() != Path("/") else ""}
cd {here} || exit
{shlex.join(command) or "bash -i"}
"""


def _relays(stack: ExitStack) -> list[IO[bytes] | None]:
    """QEMU opens its streams by name. That fails for a socket, and empties a file."""
    out, err = (
        stack.enter_context(subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=stream)).stdin
        for stream in (1, 2)
    )
    if sys.stdin.isatty():
        return [None, out, err]
    reader = stack.enter_context(subprocess.Popen("cat", stdout=subprocess.PIPE))
    stack.callback(reader.kill)
    return [reader.stdout, out, err]


def _end_guest(pid_file: Path) -> None:
    """QEMU removes the file when it exits, but outlives an interrupted virtme-ng."""
    with suppress(OSError, ValueError):
        os.kill(int(pid_file.read_text()), signal.SIGTERM)


def _boot(command: list[str | Path], work: Path, relay: bool, limit: int | None = None) -> int:
    # Our interpreter may have found virtme through a path that is not its default.
    env = host.environment({"PYTHONPATH": str(Path(virtme.__file__).parents[1])})
    with ExitStack() as stack:
        stdin, out, err = _relays(stack) if relay else (None, None, None)
        stack.callback(_end_guest, work / "pid")
        command = [*command, "-pidfile", work / "pid"]
        try:
            done = subprocess.run(
                command, stdin=stdin, stdout=out, stderr=err, env=env, timeout=limit
            )
        except subprocess.TimeoutExpired:
            raise Error(f"The guest did not finish within {limit} s.") from None
        return done.returncode


def _judge(console: str, status: int, is_strict: bool = False) -> int:
    report = _REPORT.search(console)
    excerpt = (
        host.tail("\n".join(console[report.start() :].splitlines()[:60]), 60) if report else ""
    )
    if "Kernel panic" in console:
        raise Error(f"The guest's kernel crashed:\n{excerpt}")
    if _LOADED not in console:
        raise Error(f"The guest did not get as far as running the module:\n{host.tail(console, 8)}")
    if report and is_strict:
        raise Error(f"The guest's kernel complained:\n{excerpt}")
    if report:
        note("The guest's kernel complained:")
        print(excerpt, file=sys.stderr)
    return status


def require_programs() -> None:
    for program, package in _PROGRAMS.items():
        if not shutil.which(program, path=host.environment()["PATH"]):
            raise Error(f"'try' needs {program}. Install it; Debian has it in {package}.")


def run(
    module: ModuleFile,
    command: Sequence[str],
    kbuild: Path | None,
    cpus: int,
    mib: int,
    test_seconds: int | None = None,
) -> int:
    """Returns the command's exit status. With no command, the user gets a shell.

    With `test_seconds` nobody is watching: the command has to switch to the module itself, and
    has that long. Any report of the kernel is then an error.
    """
    require_programs()
    if not command and not sys.stdin.isatty():
        raise Error("A shell needs a terminal. Give a command after '--'.")
    image = images.find(module, kbuild)
    asked = os.environ.get("SCHEDKIT_ACCEL")
    has_kvm = asked == "kvm" if asked else emulator.kvm_works(image.path)

    with host.scratch() as work:
        script, console = work / "start", work / "console"
        (work / f"{module.name}.ko").write_bytes(module.data)
        parameters = "enable=0" if test_seconds else ""
        script.write_bytes(os.fsencode(_script(work / f"{module.name}.ko", command, parameters)))
        script.chmod(0o755)
        share = f"local,path={str(Path.cwd()).replace(',', ',,')},mount_tag=cwd,security_model=none"
        options: list[str | Path] = [
            *(sys.executable, "-P", "-c", _VIRTME, *image.options, "--force-9p"),
            "--force-initramfs",
            *("--name", module.name, "--cpus", str(cpus), "--memory", f"{mib}M"),
            *("-a", "oops=panic", "-a", "panic=-1", "-a", "loglevel=5"),
            *(() if has_kvm else ("--disable-kvm",)),
            *(("--overlay-rwdir=/tmp",) if "OVERLAY_FS" in image.config else ()),
            *("--script-exec" if command else "--shell", script),
            *("--qemu-opts", "-no-reboot", "-virtfs", f"{share},multidevs=remap"),
        ]
        if not command:
            return _boot(options, work, relay=False)
        console.touch()
        status = _boot(
            [*options, "-set", f"chardev.console.path={console}"], work, True, test_seconds
        )
        return _judge(console.read_text(errors="replace"), status, bool(test_seconds))
