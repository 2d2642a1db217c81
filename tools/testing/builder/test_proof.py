# SPDX-License-Identifier: GPL-2.0
"""Every build rests on a proof that source, headers and compiler give vmlinux."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from plugsched.analysis import verify
from plugsched.author import workspace
from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.kernel.scope import Scope
from plugsched.objects import collect, toolchain
from plugsched.objects.atoms import Key, Program
from tools.testing import edits
from tools.testing import toy as toys
from tools.testing.toy import real


@pytest.fixture
def tree(tmp_path):
    """A kernel of this test's own, not yet built."""
    with host.scratch() as work:
        yield shutil.copytree(toys.LINUX, work / "linux")


@pytest.mark.parametrize(
    ("file", "old", "new", "culprit"),
    [
        ("core.c", "117", "118", "build_domains"),
        ("core.c", "88,", "89,", "weights"),
        ("core.c", '"unbalanced"', '"unbalancex"', "partition_domains"),
        ("core.c", "wait_for_disk();", "sealed_helper();", "sched_setaffinity"),
        ("fair.c", "= task_tick_fair", "= (void *)enqueue_task_fair", "fair_sched_class"),
    ],
)
def test_other_source_is_refused(tmp_path, tree, file, old, new, culprit):
    edits.Source(tree / "kernel/sched").replace(file, old, new)
    with pytest.raises(Error, match=rf"(?s)does not match.*{file}: {culprit}\n"):
        toys.Toy.create(tmp_path / "work", toys.built(), source=tree)
    assert list(tmp_path.iterdir()) == []


def test_a_baseline_that_changes_after_init_is_refused(tmp_path):
    toy = toys.Toy.create(tmp_path / "work", toys.built())
    edits.Source(toy.workspace.baseline / "kernel/sched").replace("core.c", "117", "118")
    with pytest.raises(Error, match="does not match"):
        toy.build(real)


def test_a_header_that_changes_after_init_is_refused(tmp_path, tree):
    toy = toys.Toy.create(tmp_path / "work", toys.link(tree))
    assert toy.build(real).changed == {"enqueue_task_fair"}
    edits.Source(tree / "include").replace("toy.h", "_left-- > 0", "_left-- > 1")
    with pytest.raises(Error, match=r"(?s)does not match.*task_tick_fair"):
        toy.build(real)


def test_another_compiler_is_noticed(toy, tmp_path, monkeypatch):
    """It has the same name and version, and optimises less."""
    key = collect.kernel_key(toy.workspace.target)
    (tmp_path / "gcc").write_text(f'#!/bin/sh\nexec {shutil.which("gcc")} "$@" -O1\n')
    (tmp_path / "gcc").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(toolchain, "of", toolchain.of.__wrapped__)
    assert collect.kernel_key(toy.workspace.target) != key
    with pytest.raises(Error, match="does not match"):
        toy.build(real)


def test_what_make_was_given_is_recorded(tmp_path, tree):
    toys.link(tree, "KCFLAGS=-O1")
    with pytest.raises(Error, match=r"(?s)does not match.*--make-variable"):
        toys.Toy.create(tmp_path / "work", tree)
    toy = toys.Toy.create(tmp_path / "work", tree, "KCFLAGS=-O1")
    assert workspace.load(toy.workspace.root).target.variables == ("KCFLAGS=-O1",)
    assert toy.build(real).changed == {"enqueue_task_fair"}


def test_the_users_settings_change_nothing(toy, tmp_path, monkeypatch):
    expected = toy.build(real).extracted.content
    home = tmp_path / "home"
    (home / ".config/git").mkdir(parents=True)
    (home / ".config/git/ignore").write_text("*.h\n")
    (home / ".config/git/attributes").write_text("* text eol=crlf\n")
    (home / "plugsched.mk").write_text("override KCFLAGS += -O0\n")
    (home / "toy.h").write_text("#error\n")
    for name, value in {
        **{"HOME": home, "KCFLAGS": "-O0", "MAKEFILES": home / "plugsched.mk", "CPATH": home},
        **{"GIT_CONFIG_COUNT": 1, "GIT_CONFIG_KEY_0": "core.excludesFile"},
        **{"GIT_CONFIG_VALUE_0": home / ".config/git/ignore", "GIT_DEFAULT_HASH": "sha256"},
        "SCHEDKIT_CACHE": host.cache(),
    }.items():
        monkeypatch.setenv(name, str(value))

    other = toys.Toy.create(tmp_path / "work", toys.built())
    roots = toy.workspace.root, other.workspace.root
    assert len({host.git(root, "rev-parse", "HEAD") for root in roots}) == 1
    # The user's own git, with those settings, gives the file back as the kernel has it.
    (roots[1] / "kernel/sched/fair.c").unlink()
    host.run("git", "checkout", ".", cwd=roots[1], env={"XDG_CONFIG_HOME": str(home / ".config")})
    assert len({host.tree_digest(root / "kernel") for root in roots}) == 1
    assert other.build(real).extracted.content == expected


def test_verifying_nothing_proves_nothing(toy):
    vmlinux = toy.workspace.verified().vmlinux
    with pytest.raises(Error, match="No function was compiled"):
        verify.verify(verify.locate(Program(), vmlinux))


def test_a_function_that_does_not_match_has_no_offsets(toy):
    kernel = toy.workspace.verified()
    function = kernel.program.functions[Key("", "set_quota")]
    assert verify.offset_in_vmlinux(kernel, function, 9) == 9
    function.data = function.data[:-1] + b"\xcc"
    for ask in (verify.unshifted, lambda *both: verify.offset_in_vmlinux(*both, 9)):
        with pytest.raises(Error, match="set_quota does not match"):
            ask(kernel, function)


def test_the_scope_is_a_value(tmp_path, tree):
    (tree / "kernel/sched").rename(tree / "kernel/other")
    profile = replace(toys.PROFILE, scope=Scope(Path("kernel/other")))
    toy = toys.Toy.create(tmp_path / "work", toys.link(tree), profile=profile)
    module = toy.build(lambda source: (real(source), source.append("extra.c", "int extra;")))
    assert module.changed == {"enqueue_task_fair"}
    assert module.plan.effect.unapplied[0].startswith("kernel/other/extra.c: ")
