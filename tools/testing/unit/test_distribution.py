# SPDX-License-Identifier: GPL-2.0
"""plugsched outside the checkout: what pip installs, its help, and a download that breaks off."""

import shutil
import sys

import click
import pytest

from plugsched.base import host
from plugsched.commands.main import whole
from scripts import manpage
from scripts.linux import ROOT
from tools.testing.kernels import try_plugsched


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed from a git URL, by way of a wheel."""
    work = tmp_path_factory.mktemp("pip")
    for name in ("plugsched", "kernel/sched", "share"):
        shutil.copytree(ROOT / name, work / "repo" / name, symlinks=True)
    for name in ("pyproject.toml", "README.md", "COPYING", ".gitignore"):
        shutil.copy(ROOT / name, work / "repo")
    for arguments in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "All")):
        host.git(work / "repo", *arguments)
    pip = (sys.executable, "-m", "pip", "-q")
    host.run(*pip, "wheel", "--no-deps", "-w", work, f"git+file://{work}/repo")
    shutil.rmtree(work / "repo")
    host.run(*pip, "install", "--no-deps", "--target", work / "prefix", *work.glob("*.whl"))
    return work / "prefix"


def test_every_file_is_installed(prefix):
    sources = [p for name in ("plugsched", "share") for p in (ROOT / name).rglob("*")]
    for source in (path for path in sources if path.is_file() and path.suffix != ".pyc"):
        assert (prefix / source.relative_to(ROOT)).read_bytes() == source.read_bytes()
    env = {"PYTHONPATH": str(prefix)}
    found = host.run(prefix / "bin/plugsched", "examples", "bvt", cwd=prefix.parent, env=env)
    assert found == f"{prefix}/plugsched/examples/bvt\n"


def test_bash_completes(prefix):
    script = """. share/bash-completion/completions/plugsched
        COMP_WORDS=(plugsched load --tr) COMP_CWORD=2; _plugsched_completion plugsched
        echo "${COMPREPLY[@]}" """
    env = {"PYTHONPATH": str(prefix), "PATH": f"{prefix}/bin:/usr/bin:/bin"}
    assert host.run("bash", "-c", script, cwd=prefix, env=env) == "--trial\n"


@pytest.mark.parametrize("name", whole().commands)
def test_help_has_an_example_and_is_in_the_manual_page(name):
    command, page = whole().commands[name], manpage.PATH.read_text()
    assert f"plugsched {name}" in command.help.partition("Example:")[2]
    options = [option for option in command.params if isinstance(option, click.Option)]
    texts = [*command.help.replace("\b", "").split("\n"), *(option.help for option in options)]
    missing = [text for text in texts if manpage.roff(text.strip())[2:] not in page]
    assert missing == [], "Run 'make manpage'."


def test_a_broken_download_gives_one_line_and_is_not_kept(tmp_path, monkeypatch):
    for name, script in {
        "apt-cache": 'printf "Package: $3\\nVersion: 1\\nDepends: none\\n"',
        "apt-get": "echo part > x.deb; printf 'W: x\\nE: Connection reset\\nE: y\\n' >&2; exit 100",
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("SCHEDKIT_CACHE", str(tmp_path / "cache"))
    done = try_plugsched("init", tmp_path / "work", "--kernel", "6.12.1-mock")
    _, error = done.stderr.splitlines()
    assert done.returncode == 1 and "Connection reset" in error
    assert [path.suffix for path in (tmp_path / "cache").glob("*/*")] == [".lock"]
    assert not (tmp_path / "work").exists()
