# SPDX-License-Identifier: GPL-2.0
"""Find the kernel's complaints in its console output."""

import re

_REPORT = re.compile(
    r"""^.*(?:
        \bWARNING:          # WARN(), lockdep, suspicious RCU usage
      | \bBUG:\ | kernel\ BUG\ at | \bOops\b | Kernel\ panic | UBSAN: | general\ protection
      | INFO:\ (?:rcu|task\ .*\ blocked|trying\ to\ register|possible)
      | -+\[\ cut\ here\ \]-+ | DEBUG_LOCKS_WARN_ON | turning\ off\ the\ locking
      | psi:\ (?:inconsistent|task\ underflow)
      | \bint3:\ 0000     # before Linux 6.12, without "Oops"
    )""",
    re.MULTILINE | re.VERBOSE,
)
# How the kernel describes the CPU that it runs on, not a fault.
_CPU_ADVICE = re.compile(r"(?:Speculative Return Stack Overflow|RETBleed|Spectre V2 ): WARNING:")


def first_report(console: str, lines: int = 40) -> str | None:
    """The first WARN, BUG, lockdep or RCU report, with the lines that follow it."""
    for match in _REPORT.finditer(console):
        if not _CPU_ADVICE.search(match.group()):
            return "\n".join(console[match.start() :].splitlines()[:lines])
    return None


def is_emulator_fault(console: str) -> bool:
    """Multi-threaded QEMU now and then runs a stale int3 while the kernel patches its text."""
    return " int3: 0000" in (first_report(console, lines=1) or "")
