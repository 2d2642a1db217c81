# SPDX-License-Identifier: GPL-2.0
"""An edit may reach beyond kernel/sched, and leave parts of itself out."""

import difflib
import shutil
from dataclasses import replace

import pytest

from plugsched.base import host
from plugsched.base.errors import Error, Refusal
from tools.testing import toy as toys

TOY, FORK, FAIR, CORE = (
    "include/toy.h",
    "kernel/fork.c",
    "kernel/sched/fair.c",
    "kernel/sched/core.c",
)
REAL = ("fair.c", "quota = percent", "quota = 2 * percent")


@pytest.fixture
def patch(tmp_path):
    """patch(NAME, FILE, OLD, NEW, ...) writes a diff against the toy kernel."""

    def written(name, *edits, reverse=False):
        with (tmp_path / name).open("w") as stream:
            for file, old, new in zip(edits[::3], edits[1::3], edits[2::3], strict=True):
                text = (toys.LINUX / file).read_text() if old else ""
                sides = [side.splitlines(True) for side in (text, text.replace(old, new))]
                sides = sides[::-1] if reverse else sides
                stream.writelines(difflib.unified_diff(*sides, f"a/{file}", f"b/{file}"))
        return tmp_path / name

    return written


def unedited(source):
    pass


def test_only_the_changed_function_of_another_file_is_redirected(build):
    module = build(FORK, "-11", "-12")
    further = {
        key.name for key in module.plan.redirected if key.name in ("kernel_clone", "wait_for_child")
    }
    assert module.changed == further == {"kernel_clone"}
    assert "nr_threads" in module.imports


def test_a_file_that_cannot_be_replaced_may_change_if_its_code_does_not(build, refused):
    same = ("init/main.c", "jiffies++", "jiffies += 1")
    unapplied = build(*same, *REAL).plan.effect.unapplied
    assert unapplied == ["init/main.c: it changes no compiled code"]
    refused("No part of the edit would take effect", *same)
    refused("init/main.c: its code may run", "init/main.c", "jiffies++", "jiffies += 2", *REAL)


def test_a_wait_that_can_start_again_may_change(tmp_path, refused):
    edit = ("(p->prio)", "(p->weight)")
    refused("tasks wait in it without limit", FORK, *edit)

    profile = replace(toys.PROFILE, restartable=("wait_for_child",))
    other = toys.Toy.create(tmp_path / "work", toys.built(), profile=profile)
    module = other.build(lambda source: source.replace(source.elsewhere(FORK), *edit))
    assert [{key.name for key in keys} for keys in module.plan.waited_in] == [
        {"wait_for_child"}
    ] * 2
    assert len(module.extracted.waits) == 1
    module = other.build(lambda source: source.replace(source.elsewhere(FORK), "-11", "-12"))
    assert module.plan.waited_in == (set(), set())


def test_a_header_takes_effect_in_the_compiled_units_and_the_rest_is_named(build):
    module = build(TOY, "> 98", "> 97")
    assert module.changed == {"sched_fork"}
    (part,) = module.plan.effect.unapplied
    assert part.endswith("is_urgent keeps its old form outside the edit's files, as in init/main.c")


def test_a_header_whose_users_all_stay_has_no_effect(refused):
    refused("No part of the edit would take effect", TOY, "THREADS\t\t100", "THREADS 200")


def test_a_signature_may_change_once_all_callers_are_replaced(build, refused):
    edit = (TOY, "sched_fork(struct task *p)", "sched_fork(struct task *p, int flags)")
    edit += ("core.c", "sched_fork(struct task *p)", "sched_fork(struct task *p, int flags)")
    refused(r"sched_fork\(\) has a new signature, but it is called from outside", *edit)
    module = build(*edit, FORK, "sched_fork(p)", "sched_fork(p, 1)")
    assert module.changed == {"sched_fork", "kernel_clone"}
    assert "sched_fork" not in {key.name for key in module.plan.redirected} | module.imports


def test_a_removed_function_stays_for_the_callers_that_remain(build):
    gone = ("fair.c", "set_quota", "set_share", "fair.c", "nobody_calls_this", "nor_this")
    plan = build(*gone, "fair.c", "nr_running++", "nr_running--").plan
    assert [{key.name for key in keys} for keys in (plan.kept, plan.removed)] == [
        {"set_quota"},
        {"nobody_calls_this"},
    ]


def test_a_patch_takes_the_files_that_it_needs(toy, patch):
    new = ("include/linux/mine.h", "", "#define MINE 5\n")
    used = (FORK, "#include <toy.h>\n", "#include <toy.h>\n#include <linux/mine.h>\n")
    patches = patch("1", *new, *used), patch("2", FORK, "-11", "-MINE")
    assert toy.build(unedited, *patches).changed == {"kernel_clone"}
    assert not (toy.workspace.root / FORK).exists()


def test_all_that_is_refused_is_reported_at_once_by_patch_and_hunk(toy, patch):
    first = patch(
        "first", FORK, "(p->prio)", "(p->weight)", "init/main.c", "jiffies++", "jiffies--"
    )
    second = patch("second", CORE, "init_rt_rq(&runqueue);", "", "kernel/mine.c", "", "int x;\n")
    with pytest.raises(Refusal) as caught:
        toy.build(unedited, first, second)
    expected = [
        ("init/main.c: ", "--without init/main.c.", f"[{first}]"),
        (f"{FORK}: wait_for_child()", "--without wait_for_child.", f"[{first}, hunk 1 of {FORK}]"),
        ("kernel/mine.c: a new C file", "Move it", f"[{second}]"),
        (f"{CORE}: sched_init()", "--without", f"[{second}, hunk 1 of {CORE}]"),
    ]
    for problem, (start, remedy, origin) in zip(caught.value.problems, expected, strict=True):
        assert problem.startswith(start) and remedy in problem and problem.endswith(origin)

    without = ["init/main.c", "wait_for_child", "./kernel/mine.c", "sched_init"]
    module = toy.build(lambda source: source.replace(*REAL), first, second, without=without)
    assert module.changed == {"set_quota"}


def test_a_replaced_or_inlined_function_is_left_out_too(build):
    edit = (*REAL, "fair.c", "nr_running++", "nr_running--", "core.c", "+ 4", "+ 5")
    assert build(*edit, without=["enqueue_task_fair", "boot_slice"]).changed == {"set_quota"}
    assert build(*edit, without=[CORE]).changed == {"set_quota", "enqueue_task_fair"}


@pytest.mark.parametrize("name", ["sched_innit", "kernel/exit.c", "../../etc/passwd", "Makefile"])
def test_leaving_out_what_is_not_there_is_an_error(refused, name):
    refused(f"--without {name}: the .* no such", *REAL, without=[name])


def test_patches_that_the_kernel_has_are_skipped_and_named(toy, patch, capsys):
    had = patch("had", FORK, "-11", "-12", FAIR, "first = 5", "first = 6", reverse=True)
    half = had.with_name("half")
    new = patch("new", FAIR, *REAL[1:])
    half.write_text(had.read_text() + new.read_text())

    with pytest.raises(Error, match=r"has that change already.*--skip-applied"):
        toy.build(unedited, had, new)
    assert toy.build(unedited, had, new, skip_applied=True).changed == {"set_quota"}
    assert f"Skipped {had}: the kernel has it" in capsys.readouterr().err
    with pytest.raises(Error, match="has that change already"):
        toy.build(unedited, half, skip_applied=True)


def test_a_workspace_takes_in_more_files(toy, tmp_path):
    work = replace(toy.workspace, root=shutil.copytree(toy.workspace.root, tmp_path / "work"))
    for names, complaint in (([FORK, "fork.c"], "has no file fork.c"), ([FORK, FAIR], "already")):
        with pytest.raises(Error, match=complaint):
            work.add(names)
    assert not (work.root / FORK).exists()

    work.add([FORK])
    (work.root / FORK).write_text((work.root / FORK).read_text().replace("-11", "-12"))
    assert host.git(work.root, "status", "--porcelain") == f" M {FORK}\n"
    assert toys.Toy(work).build(unedited).changed == {"kernel_clone"}
