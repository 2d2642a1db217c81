# SPDX-License-Identifier: GPL-2.0
"""Compile what runs in guests: the test programs, the selftests and schedaudit."""

from collections.abc import Callable, Iterable
from pathlib import Path

from plugsched.base import host
from scripts.linux import ROOT, locate

PROGRAMS = ROOT / "tools/testing/programs"
SELFTESTS = ROOT / "tools/testing/selftests/sched"
SCHEDAUDIT = ROOT / "tools/schedaudit"
_GCC = ("gcc", "-O2", "-Wall", "-Werror", "-pthread", "-D_GNU_SOURCE=")


def _built(sources: Iterable[Path], build: Callable[[Path], None]) -> Path:
    texts = (path.read_bytes() for path in sorted(sources) if path.is_file())
    key = host.digest(host.run("gcc", "--version"), Path(__file__).read_bytes(), *texts)
    return host.cached(host.cache("programs") / key, build)


def _test_programs(target: Path) -> None:
    for source in PROGRAMS.glob("*.c"):
        if source.name.endswith(".bpf.c"):
            headers = f"/usr/include/{host.run('gcc', '-print-multiarch').strip()}"
            flags = ("-target", "bpf", "-O2", "-g", "-Wall", "-Werror", "-idirafter", headers)
            host.run("clang", *flags, "-c", "-o", target / f"{source.stem}.o", source)
        else:
            host.run(*_GCC, "-o", target / source.stem, source, "-Wl,--as-needed", "-lbpf")


def _selftests(target: Path) -> None:
    """The series' own, and upstream's test of the prctl."""
    upstream = locate().pristine / "tools/testing/selftests/sched"
    for source in (*SELFTESTS.glob("*_test.c"), upstream / "cs_prctl_test.c"):
        library = [SELFTESTS / "core_lib.c"] if source.parent == SELFTESTS else []
        host.run(*_GCC, f"-I{upstream}", "-o", target / source.stem, source, *library)


def _schedaudit(target: Path) -> None:
    host.run("make", "-C", SCHEDAUDIT, f"O={target}", "CC=gcc -Werror")


def compiled() -> list[Path]:
    return [
        *_built(PROGRAMS.iterdir(), _test_programs).iterdir(),
        *_built(SELFTESTS.iterdir(), _selftests).iterdir(),
        _built(SCHEDAUDIT.rglob("*"), _schedaudit) / "schedaudit",
    ]
