# SPDX-License-Identifier: GPL-2.0
"""What all tests share: seeded property tests, the rerun rules, resuming, and the closing line."""

import inspect
import os
from functools import partial

import pytest
from hypothesis import settings

from tools.testing.resume import Resume
from tools.testing.timing import best_attempt
from tools.testing.vm.guest import once_more_on_emulator_fault

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """The Makefile sets RESUME. With 0, passes are only recorded."""
    if "RESUME" in os.environ and not hasattr(config, "workerinput"):
        inputs = (os.environ.get(name, "") for name in ("LINUX", "TREES", "SCHEDKIT_ACCEL"))
        config.pluginmanager.register(Resume.of_checkout(os.environ["RESUME"] != "0", *inputs))


def pytest_pyfunc_call(pyfuncitem):
    names = inspect.signature(pyfuncitem.obj).parameters
    arguments = {name: value for name, value in pyfuncitem.funcargs.items() if name in names}
    test = partial(once_more_on_emulator_fault, partial(pyfuncitem.obj, **arguments))
    if pyfuncitem.get_closest_marker("timing"):
        best_attempt(test)
    else:
        test()
    return True


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config):
    if hasattr(config, "workerinput"):
        return
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors, skipped = (
        len(stats.get(kind, ())) for kind in ("passed", "failed", "error", "skipped")
    )
    print(
        f"{passed} passed, {failed + errors} failed" + (f", {skipped} skipped" if skipped else "")
    )
