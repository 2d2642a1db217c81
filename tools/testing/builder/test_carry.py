# SPDX-License-Identifier: GPL-2.0
"""init --from, between two toy kernels that differ in a few lines."""

import shutil

import pytest

from plugsched.author import carry
from plugsched.base import host
from plugsched.base.errors import Error
from tools.testing import toy as toys
from tools.testing.edits import Source

USER = ("--author=A User <user@example.invalid>",)


@pytest.fixture(scope="module")
def newer(tmp_path_factory):
    tree = shutil.copytree(toys.LINUX, tmp_path_factory.mktemp("newer") / "linux")
    source = Source(tree / "kernel/sched")
    source.replace("core.c", "+= 117", "+= 125")
    source.replace("fair.c", "n * 3", "n * 5")
    for name in ("include/toy.h", "kernel/fork.c"):
        text = (tree / name).read_text()
        (tree / name).write_text(text.replace("\n", "\n/* newer */\n", 1))
    return toys.link(tree)


@pytest.fixture
def old(tmp_path):
    return toys.Toy.create(tmp_path / "old work", toys.built()).workspace


@pytest.fixture
def carried(old, newer, tmp_path):
    def carry_over():
        before = host.tree_digest(old.root)
        try:
            edits = carry.read(old.root, tmp_path / "new")
            return carry.replay(edits, toys.Toy.create(tmp_path / "new", newer).workspace)
        finally:
            assert host.tree_digest(old.root) == before

    return carry_over


def commit(work, subject, file, before, after):
    Source(work.root / "kernel/sched").replace(file, before, after)
    host.git(work.root, "commit", "-qam", subject, *USER)


def test_commits_and_edits_arrive_on_the_new_source(old, carried, tmp_path):
    commit(old, "First", "core.c", "p->prio = 1", "p->prio = 2")
    old.add(["include/toy.h"])
    commit(old, "Upstream has it", "fair.c", "n * 3", "n * 5")
    source = Source(old.root / "kernel/sched", old.linux)
    source.append("../../include/toy.h", "/* mine */")
    source.append(source.elsewhere("kernel/fork.c"), "/* mine */")
    source.append("new file.c", "/* mine */")

    assert carried() == "Brought 2 commits and the edits since."
    new = tmp_path / "new"
    log = host.git(new, "log", "-2", "--format=%an: %s").splitlines()
    assert log == ["A User: Upstream has it", "A User: First"]
    assert all(text in (new / "kernel/sched/core.c").read_text() for text in ("= 2;", "+= 125"))
    for name in ("include/toy.h", "kernel/fork.c"):
        assert all(text in (new / name).read_text() for text in ("newer", "mine"))
    status = host.git(new, "status", "--porcelain").splitlines()
    assert status == [" M include/toy.h", " M kernel/fork.c", '?? "kernel/sched/new file.c"']


def test_a_conflict_is_left_as_git_leaves_it(old, carried, tmp_path):
    commit(old, "Conflicting", "core.c", "+= 117", "+= 133")
    commit(old, "Later", "fair.c", "quota = percent", "quota = -percent")
    with pytest.raises(Error, match=r"conflict in kernel/sched/core\.c.*cherry-pick --continue"):
        carried()

    new = tmp_path / "new"
    assert "<<<<<<<" in (new / "kernel/sched/core.c").read_text()
    host.git(new, "checkout", "--theirs", "kernel/sched/core.c")
    host.git(new, "add", "-u")
    host.git(new, "-c", "core.editor=true", "cherry-pick", "--continue")
    assert host.git(new, "log", "-2", "--format=%s").split() == ["Later", "Conflicting"]


def test_what_cannot_be_carried_is_refused_before_anything_is_made(old, carried, tmp_path):
    with pytest.raises(Error, match="lies inside"):
        carry.read(old.root, old.root / "next")
    (old.root / ".git/MERGE_HEAD").touch()
    with pytest.raises(Error, match="in the middle of something"):
        carried()
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("file", ["kernel/sched/core.c", "include/toy.h"])
def test_an_edit_in_a_commit_of_the_kernel_is_not_lost(old, carried, file):
    if file.startswith("include"):
        old.add([file])
    with (old.root / file).open("a") as source:
        source.write("/* mine */\n")
    host.git(old.root, "commit", "-qa", "--amend", "--no-edit")
    with pytest.raises(Error, match=f"has an edit to {file}"):
        carried()


def test_a_subject_may_have_any_character(old, carried):
    commit(old, "One\u2028line", "core.c", "p->prio = 1", "p->prio = 2")
    assert carried() == "Brought 1 commit."
