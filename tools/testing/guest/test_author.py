# SPDX-License-Identifier: GPL-2.0
"""What an author gets beside the module: a guest, an editor's database and line numbers."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from plugsched.author.workspace import load as load_workspace
from plugsched.base import host
from plugsched.operate import modfile
from scripts.linux import ROOT
from tools.testing import kernels
from tools.testing.kernels import plugsched

HOSTILE = 'fix "); $(touch x) `id` %(touch y) \\ \u00e9\u4e16'


def try_in(directory, module, script):
    command = [sys.executable, "-m", "plugsched", "try", module, "--", "sh", "-c", script]
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    return subprocess.run(
        command, cwd=directory, env=env, input="typed", capture_output=True, text=True, timeout=600
    )


@pytest.mark.slow
def test_try_runs_a_command_on_the_users_files(module, tmp_path):
    here = tmp_path / "it's, here"
    here.mkdir()
    (here / "mine").write_text("read\n")
    # Only this kernel has securityfs, so 'check' is tried here as well.
    script = f"""cat mine - /sys/module/ring/plugsched/enabled; uname -r >new
        echo integrity >/sys/kernel/security/lockdown
        PYTHONPATH={ROOT} {sys.executable} -m plugsched check '{module("stock", "ring")}' >found
        echo oh >&2; exit 7"""
    done = try_in(here, module("stock", "ring"), script)
    assert (done.returncode, done.stdout) == (7, "read\ntyped1\n"), done.stderr
    assert done.stderr.endswith("oh\n")
    assert (here / "new").read_text() == f"{kernels.stock().name}\n"
    assert "lockdown: Lockdown (integrity)" in (here / "found").read_text()


def test_try_shows_a_crash(module, tmp_path, patched):
    done = try_in(tmp_path, module(patched, "ring"), "echo c > /proc/sysrq-trigger")
    assert done.returncode == 1
    assert re.search(r"kernel crashed:\n.*sysrq triggered crash", done.stderr), done.stderr


def test_compile_commands_compile(workspace):
    root = workspace("stock").path
    load_workspace(root).write_compile_commands()
    entries = json.loads((root / "compile_commands.json").read_text())
    by_file = {entry["file"].removeprefix(f"{root}/kernel/sched/"): entry for entry in entries}
    assert {"core.c", "fair.c", "rt.c", "topology.c"} <= by_file.keys()
    for name in ("core.c", "rt.c"):
        host.run(*by_file[name]["arguments"], "-fsyntax-only", cwd=by_file[name]["directory"])


@pytest.mark.slow
def test_builds_are_reproducible_and_subjects_stay_text(workspace, tmp_path):
    text = (kernels.EXAMPLES / "batch.patch").read_text()
    (tmp_path / "a.patch").write_text(re.sub("Subject: .*", lambda _: f"Subject: {HOSTILE}", text))
    moved = shutil.copytree(workspace("stock").path, tmp_path / "elsewhere")
    for number, root in enumerate((workspace("stock").path, moved)):
        options = ("--patch", tmp_path / "a.patch", "--name", "same")
        plugsched("build", root, *options, "-o", tmp_path / f"{number}.ko")

    first = modfile.read(tmp_path / "0.ko")
    assert first.data == (tmp_path / "1.ko").read_bytes()
    assert bytes(host.cache()) not in first.data
    assert (first.patches, first.changed) == ([HOSTILE], ["update_curr"])
    assert str(moved) in (moved / "compile_commands.json").read_text()


@pytest.mark.slow
def test_a_stack_trace_leads_to_the_edited_line(boot, module):
    witness = module("stock", "witness")
    with boot("stock", files=[witness]) as guest:
        stack = guest.run("""insmod /witness.ko; sysctl -qw kernel.sched_test=1
            chrt -m & until grep plug.witness_wait /proc/$!/stack; do usleep 100000; done""")
    offset = int(re.search(r"witness_wait\+(0x\w+)", stack).group(1), 16)
    start = re.search(r"^(\w+) t plug.witness_wait$", host.run("nm", witness), re.M).group(1)
    place = host.run("addr2line", "-j.text", "-e", witness, hex(int(start, 16) + offset - 1))
    line = int(re.search(r"kernel/sched/witness.c:(\d+)", place).group(1))
    source = (ROOT / "tools/testing/modules/witness.c").read_text().split("\n")
    assert source[line - 1].strip() == "msleep(20);"
