# SPDX-License-Identifier: GPL-2.0
"""Remember which tests have passed on this very checkout, so that a long run can go on later."""

from pathlib import Path

import pytest

from plugsched.base import host
from scripts.linux import ROOT


def checkout_digest(root: Path) -> str:
    """Of every file that git tracks or would track."""
    names = host.git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    paths = (root / name for name in sorted(names.split("\0")))
    return host.digest(
        *(host.digest(str(p.relative_to(root)), p.read_bytes()) for p in paths if p.is_file())
    )


class Resume:
    """A pytest plugin. `record` has a line for each test that has passed."""

    def __init__(self, record: Path, is_resuming: bool) -> None:
        self.record, self.is_resuming = record, is_resuming
        self.skipped = 0
        self._unspoilt: set[str] = set()

    @classmethod
    def of_checkout(cls, is_resuming: bool, *inputs: str) -> "Resume":
        return cls(host.cache("passed") / host.digest(checkout_digest(ROOT), *inputs), is_resuming)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self.is_resuming and self.record.exists():
            verdicts = dict(line.rsplit(" ", 1) for line in self.record.read_text().splitlines())
            left = [item for item in items if verdicts.get(item.nodeid) != "passed"]
            self.skipped, items[:] = len(items) - len(left), left

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """A test has passed once its set-up, its body and its teardown have."""
        if report.when == "setup":
            self._unspoilt.add(report.nodeid)
        if not report.passed:
            self._unspoilt.discard(report.nodeid)
        if report.when == "teardown":
            with self.record.open("a") as file:
                print(
                    report.nodeid, "passed" if report.nodeid in self._unspoilt else "not", file=file
                )

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.skipped:
            terminalreporter.write_line(
                f"{self.skipped} more passed earlier on this checkout. RESUME=0 runs them again."
            )

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if self.skipped and exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK
