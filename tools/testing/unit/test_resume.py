# SPDX-License-Identifier: GPL-2.0
import sys

from plugsched.base import host
from scripts.linux import ROOT
from tools.testing.resume import checkout_digest

CONFTEST = """
from pathlib import Path
from tools.testing.resume import Resume
def pytest_configure(config):
    config.pluginmanager.register(Resume(Path("record"), is_resuming=True))
"""
TESTS = """
import pathlib, pytest
@pytest.fixture
def spoilt():
    yield
    assert pathlib.Path("mended").exists()
def test_good(): pass
def test_bad(): assert pathlib.Path("mended").exists()
def test_bad_teardown(spoilt): pass
"""


def test_only_what_has_passed_is_left_out(tmp_path):
    (tmp_path / "conftest.py").write_text(CONFTEST)
    (tmp_path / "test_all.py").write_text(TESTS)

    def run():
        env = {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
        done = host.attempt(sys.executable, "-m", "pytest", "-q", cwd=tmp_path, env=env)
        return done.returncode, done.stdout

    status, output = run()
    assert status == 1 and "1 failed, 2 passed, 1 error" in output
    (tmp_path / "mended").touch()
    status, output = run()
    assert status == 0 and "1 more passed earlier" in output and "2 passed" in output
    status, output = run()
    assert status == 0 and "3 more passed earlier" in output


def test_any_edit_starts_the_record_anew(tmp_path):
    host.git(tmp_path, "init", "-q")
    (tmp_path / ".gitignore").write_text("ignored\n")
    before = checkout_digest(tmp_path)
    (tmp_path / "ignored").touch()
    assert checkout_digest(tmp_path) == before
    (tmp_path / "new").touch()
    assert checkout_digest(tmp_path) != before
