# SPDX-License-Identifier: GPL-2.0
"""A build does not work out again what has not changed, and notices what has."""

import shutil
from pathlib import Path

import pytest

from plugsched.base import elf, host, memo
from plugsched.base.errors import Error
from plugsched.objects import facts
from plugsched.objects.toolchain import Toolchain
from tools.testing import edits
from tools.testing import toy as toys
from tools.testing.toy import real


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SCHEDKIT_CACHE", str(tmp_path / "cache"))


def test_only_the_edited_unit_is_parsed(toy, monkeypatch):
    expected, parsed = toy.build(real).extracted.content, set()
    read, load = elf.read, facts.load

    def watched_read(path, with_symbols=True):
        parsed.update([path.name] * with_symbols)
        return read(path, with_symbols)

    monkeypatch.setattr(elf, "read", watched_read)
    monkeypatch.setattr(
        facts, "load", lambda unit, scope: parsed.add(unit.name) or load(unit, scope)
    )
    assert toy.build(real).extracted.content == expected
    assert parsed == {"fair.o"}

    monkeypatch.setattr(memo, "kept", lambda make, *inputs: make())
    assert toy.build(real).extracted.content == expected
    assert parsed >= {"fair.o", "core.o", "vmlinux"}


def test_another_vmlinux_with_the_old_time_is_noticed(tmp_path):
    with host.scratch() as work:
        tree = toys.link(shutil.copytree(toys.LINUX, work / "linux"))
        toy = toys.Toy.create(tmp_path / "work", tree)
        assert toy.build(real).changed == {"enqueue_task_fair"}

        old = shutil.copy2(tree / "vmlinux", work)
        edits.Source(tree / "kernel/sched").replace("core.c", "117", "118")
        shutil.copystat(old, toys.link(tree) / "vmlinux")
        with pytest.raises(Error, match="no longer the kernel"):
            toy.build(real)


def test_each_use_gets_its_own_copy(empty_cache):
    memo.kept(lambda: [1], "list").append(2)
    assert memo.kept(list, "list") == [1]
    assert memo.kept(list, "other") == []


def test_a_damaged_entry_names_the_remedy(empty_cache):
    memo.kept(lambda: list(range(100)), "list")
    (file,) = host.cache("unedited").glob("*/*")
    file.write_bytes(file.read_bytes()[:50])
    with pytest.raises(Error, match="is damaged. Run 'plugsched prune'"):
        memo.kept(list, "list")


def test_only_a_probe_that_works_is_remembered(empty_cache, tmp_path):
    (tmp_path / "Makefile").write_text(
        "try-run = not replaced\n"
        'works := $(call try-run,echo "-I$(KBUILD_EXTMOD)" >> log; touch "$$TMP",-fgood,-fbad)\n'
        "fails := $(call try-run,echo fails >> log; false,-fgood,-fbad)\n"
        "all:\n\t@echo $(works) $(fails)\n"
    )

    def make(compiler, stage):
        probes = Toolchain(compiler, Path()).remembered_probes
        command = "make", "-s", probes, f"KBUILD_EXTMOD={stage}"
        return host.run(*command, cwd=tmp_path, env={"TMPDIR": "/nonexistent"}).strip()

    assert {make("old", "/a"), make("old", "/b"), make("new", "/c")} == {"-fgood -fbad"}
    assert (tmp_path / "log").read_text().split() == ["-I/a", "fails", "fails", "-I/c", "fails"]


def test_a_probe_of_an_edited_makefile_runs_each_time(build, tmp_path):
    def code(flags):
        step = "fair.c", "rq->nr_running++", "rq->nr_running += STEP"
        return build("Makefile", "", f"CFLAGS += {flags}", *step).extracted.content

    probe = f"$(call try-run,rmdir {tmp_path}/once,-DSTEP=2,-DSTEP=3)"
    (tmp_path / "once").mkdir()
    code(probe)
    assert code(probe) == code("-DSTEP=3") != code("-DSTEP=2")
