# SPDX-License-Identifier: GPL-2.0
"""The build host: its programs, its cache and progress messages."""

import fcntl
import functools
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from plugsched.base.errors import Busy, Error

PROGRESS_SECONDS = 20
JOBS = len(os.sched_getaffinity(0))

# An outer make or git hook must not steer the make and git that we start.
_INHERITED = re.compile(r"MAKE(FLAGS|LEVEL|OVERRIDES)|MFLAGS|GIT_(DIR|WORK_TREE|INDEX_FILE)")
# All that a program gets of the user's environment if its result must not depend on that.
_ESSENTIAL = ("PATH", "LD_LIBRARY_PATH", "TMPDIR")
# A fixed identity and date. Without HOME, git reads none of the user's settings.
_GIT_ENVIRONMENT = {"GIT_ATTR_NOSYSTEM": "1", "GIT_CONFIG_NOSYSTEM": "1"} | {
    f"GIT_{role}_{name}": value
    for role in ("AUTHOR", "COMMITTER")
    for name, value in (
        ("NAME", "Schedkit"),
        ("EMAIL", "schedkit@example.invalid"),
        ("DATE", "2026-01-01T00:00:00Z"),
    )
}


def environment(extra: Mapping[str, str] | None = None, inherit: bool = True) -> dict[str, str]:
    own = {
        name: value
        for name, value in os.environ.items()
        if name in _ESSENTIAL or (inherit and not _INHERITED.fullmatch(name))
    }
    # Debian leaves sbin off a user's path, and depmod needs no root.
    path = f"{own.get('PATH', os.defpath)}:/usr/sbin:/sbin"
    return {**own, "PATH": path, "LC_ALL": "C", **(extra or {})}


def attempt(
    *command: str | Path,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    inherit: bool = True,
) -> subprocess.CompletedProcess[str]:
    """Run a program and leave its exit status to the caller."""
    if not shutil.which(command[0], path=environment(env)["PATH"]):
        raise Error(f"{command[0]} is not installed. Install it and try again.")
    # Not text mode, which would turn CRLF into LF.
    done = subprocess.run(
        command,
        cwd=cwd,
        env=environment(env, inherit),
        input=stdin.encode(errors="surrogateescape"),
        capture_output=True,
    )
    out, err = (data.decode(errors="surrogateescape") for data in (done.stdout, done.stderr))
    return subprocess.CompletedProcess(command, done.returncode, out, err)


def run(
    *command: str | Path,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    failure: str | None = None,
    inherit: bool = True,
) -> str:
    """Run a program and return its output, or raise `failure` with what it complained of."""
    done = attempt(*command, cwd=cwd, env=env, stdin=stdin, inherit=inherit)
    if done.returncode:
        what = failure or f"{shlex.join(map(str, command))} failed"
        raise Error(f"{what}\n{tail(done.stderr or done.stdout)}")
    return done.stdout


def git(tree: Path, *args: str | Path, stdin: str = "", failure: str | None = None) -> str:
    return run(
        "git", *args, cwd=tree, env=_GIT_ENVIRONMENT, stdin=stdin, failure=failure, inherit=False
    )


def try_git(tree: Path, *args: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
    return attempt("git", *args, cwd=tree, env=_GIT_ENVIRONMENT, stdin=stdin, inherit=False)


def tail(text: str, lines: int = 30) -> str:
    return "\n".join(f"  {line}" for line in text.splitlines()[-lines:])


def digest(*parts: str | bytes) -> str:
    """A short cache key."""
    encoded = (os.fsencode(part) for part in parts)
    return hashlib.sha256(b"\0".join(encoded)).hexdigest()[:12]


def tree_digest(directory: Path) -> str:
    files = sorted(path for path in directory.rglob("*") if path.is_file())
    return digest(*(digest(str(path.relative_to(directory)), path.read_bytes()) for path in files))


def require_plain_path(path: Path, remedy: str) -> Path:
    """Kbuild pastes paths into makefiles and shell commands without quoting."""
    if not re.fullmatch(r"[\w/.+~@-]+", str(path)):
        raise Error(f"Kbuild cannot work in {path}, which has a space or a symbol in it. {remedy}")
    return path


@functools.cache
def _share(root: Path) -> int:
    """Keep the cache from being pruned for as long as this process lives."""
    descriptor = os.open(root, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def cache(*parts: str) -> Path:
    """A directory of the cache, created on demand."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = Path(os.environ.get("SCHEDKIT_CACHE") or home / "schedkit").resolve()
    path = require_plain_path(root, "Set SCHEDKIT_CACHE to another directory.").joinpath(*parts)
    root.mkdir(parents=True, exist_ok=True)
    _share(root)
    path.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def cache_to_ourselves() -> Iterator[None]:
    descriptor = _share(cache())
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise Busy(f"Another command is using {cache()}. Try again when it has ended.") from None
    else:
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_SH)


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary directory that Kbuild can work in."""
    with tempfile.TemporaryDirectory(prefix="schedkit-", dir=cache("tmp")) as name:
        yield Path(name)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Take turns with other processes that work on `path`."""
    with path.with_name(f"{path.name}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            with step(f"Waiting for another process that uses {path}"):
                fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(path: Path, fill: Callable[[Path], None]) -> Path:
    """Return the directory `path`, filling it first if need be. It never exists half filled."""
    if path.exists():
        return path
    with locked(path):
        if not path.exists():
            with scratch() as work:
                (work / "new").mkdir()
                fill(work / "new")
                (work / "new").rename(path)
    return path


def write_atomically(path: Path, data: bytes) -> None:
    """Replace the file's name only, so that readers and hard links never see a part."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def step(title: str, detail: Callable[[], str] = str) -> Iterator[None]:
    """Announce a step, and show signs of life while it lasts."""
    started, finished = time.monotonic(), threading.Event()

    def beat() -> None:
        while not finished.wait(PROGRESS_SECONDS):
            minutes, seconds = divmod(round(time.monotonic() - started), 60)
            print(f"  {minutes}:{seconds:02} {detail()}".rstrip(), file=sys.stderr, flush=True)

    print(title, file=sys.stderr, flush=True)
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
