# SPDX-License-Identifier: GPL-2.0
"""plugsched outside the checkout: what pip installs and its help."""

import shutil
import sys

import click
import pytest

from plugsched.base import host
from plugsched.commands.main import whole
from scripts import manpage
from scripts.linux import ROOT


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
