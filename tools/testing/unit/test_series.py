# SPDX-License-Identifier: GPL-2.0
import shutil

import pytest

from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.base.host import git
from scripts import kernel, patches, series
from scripts.linux import ROOT, Linux, locate


def contents(tree):
    files = (path for path in tree.rglob("*") if path.is_file())
    names = (path.relative_to(tree) for path in files)
    return {n: (tree / n).read_bytes() for n in names if n.parts[0] not in (".git", ".pc")}


@pytest.fixture
def linux(tmp_path):
    """The files of the real Linux that the series edits."""
    for path in {path for patch in patches.load(ROOT) for path in patch.edited_files}:
        (tmp_path / "linux" / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(locate().pristine / path, tmp_path / "linux" / path)
    (tmp_path / "cache").mkdir()
    return Linux(tmp_path / "linux", tmp_path / "cache")


@pytest.fixture
def root(tmp_path):
    """A copy of the series."""
    for directory in ("arch", "kernel", "Documentation", "include", "tools/testing/selftests"):
        shutil.copytree(ROOT / directory, tmp_path / "root" / directory)
    shutil.copy(ROOT / "Kconfig", tmp_path / "root")
    return tmp_path / "root"


@pytest.fixture
def tree(root, linux, monkeypatch):
    monkeypatch.setenv("SCHEDKIT_CACHE", str(linux.cache))
    series.apply(root, linux, linux.cache / "tree")
    return linux.cache / "tree"


def commit(tree, path, message):
    with (tree / path).open("a") as file:
        file.write("/* more */\n")
    git(tree, "add", path)
    git(tree, "commit", "-m", message)


def test_the_export_applies_with_git_am_and_with_quilt(root, linux, tree, tmp_path):
    exported = series.export(root, linux, tmp_path / "out")
    expected = contents(tree)
    assert sorted((tmp_path / "out").glob("*.patch")) == exported
    assert "*** " not in (tmp_path / "out/0000-cover-letter.txt").read_text()
    assert not any("Signed-off-by" in path.read_text() for path in exported)

    git(tree, "reset", "--hard", series.BASE)
    git(tree, "am", *exported)
    assert contents(tree) == expected

    git(tree, "reset", "--hard", series.BASE)
    quilt = ("quilt", "--quiltrc", "-", "push", "-a", "--fuzz=0")
    host.run(*quilt, cwd=tree, env={"QUILT_PATCHES": str(tmp_path / "out")})
    assert contents(tree) == expected


def test_the_export_can_carry_the_users_sign_off(root, linux, tmp_path):
    for path in series.export(root, linux, tmp_path / "out", "Test <test@example.invalid>"):
        assert "\nFrom: Test <" in path.read_text()
        assert "\nSigned-off-by: Test <test@example.invalid>\n---\n" in path.read_text()


def test_refresh_writes_commits_back(root, linux, tree):
    series.refresh(root, tree)
    before = contents(root)
    commit(tree, "kernel/sched/new.c", "sched: Add a file\n\nWhy.\n\nSigned-off-by: X <x@y>")
    commit(tree, "kernel/sched/fair.c", "sched: Edit a file\n\nWhy.")
    series.refresh(root, tree)
    added, edited = patches.load(root)[-2:]
    assert (added.body, added.new_files, added.diff) == ("Why.", ("kernel/sched/new.c",), "")
    assert edited.edited_files == ["kernel/sched/fair.c"]

    expected = contents(tree)
    series.apply(root, linux, tree)
    assert contents(tree) == expected

    git(tree, "reset", "--hard", "HEAD~2")
    series.refresh(root, tree)
    assert contents(root) == before


def test_no_work_is_lost(root, linux, tree):
    (tree / "kernel/sched/fair.c").write_text("unsaved")
    with pytest.raises(Error, match="uncommitted"):
        series.apply(root, linux, tree)
    git(tree, "checkout", ".")

    commit(tree, "kernel/sched/steal.c", "sched: Edit another patch's file\n\nWhy.")
    with pytest.raises(Error, match="not in the series"):
        series.apply(root, linux, tree)
    before = contents(root)
    with pytest.raises(Error, match="belongs to"):
        series.refresh(root, tree)
    assert contents(root) == before

    (root / "kernel/sched/steal.c").write_text("edited in the checkout")
    with pytest.raises(Error, match="would undo"):
        series.refresh(root, tree)


def test_a_patch_that_does_not_apply_is_named(root, linux, tmp_path):
    (linux.pristine / "kernel/sched/features.h").write_text("something else\n")
    with pytest.raises(Error, match=r"(?s)steal-feature.patch does not apply.*features.h"):
        series.export(root, linux, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_users_tree_is_patched_in_a_copy(linux):
    before = contents(linux.pristine)
    source = kernel.sync_source(linux, linux.fingerprint())
    assert "sched_steal" in (source / "kernel/sched/fair.c").read_text()
    assert contents(linux.pristine) == before

    stamp = (source / "kernel/sched/fair.c").stat().st_mtime_ns
    (linux.pristine / "README").write_text("new")
    kernel.sync_source(linux, linux.fingerprint())
    assert (source / "README").read_text() == "new"
    assert (source / "kernel/sched/fair.c").stat().st_mtime_ns == stamp


def test_another_linux_is_refused(tmp_path, monkeypatch):
    (tmp_path / "Makefile").write_text("VERSION = 6\nPATCHLEVEL = 1\n")
    monkeypatch.setenv("LINUX", str(tmp_path))
    with pytest.raises(Error, match=r"is Linux 6\.1\. "):
        locate()
