# SPDX-License-Identifier: GPL-2.0
"""--patch takes what git, diff and mailers really write."""

import difflib
import email.message
import shutil
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.edit import diffs, mails, patching

OLD = "".join(f"line {n}\n" if n % 7 else "\n" for n in range(1, 41))
NEW = OLD.replace("line 2\n", "two = \u00e9\n").replace("line 32\n", "-- x\n++ y\nFrom here\n")
FAIR = "kernel/sched/fair.c"


def put(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def unified(old=OLD, new=NEW, before=f"a/{FAIR}", after=f"b/{FAIR}", context=3):
    lines = (text.splitlines(keepends=True) for text in (old, new))
    return "".join(difflib.unified_diff(*lines, before, after, n=context))


@pytest.fixture
def apply(tmp_path):
    """Returns the files of kernel/sched, and the subjects."""

    def applied(patch):
        stage = put(tmp_path / "stage", {FAIR: OLD, "kernel/sched/core.c": OLD})
        if isinstance(patch, dict):
            put(tmp_path / "my patch", patch)
        else:
            data = patch.encode() if isinstance(patch, str) else patch
            (tmp_path / "my patch").write_bytes(data)
        subjects = patching.apply(tmp_path / "my patch", stage)
        return {p.name: p.read_text() for p in (stage / "kernel/sched").iterdir()}, subjects

    return applied


def mailed(encoding, attached=False):
    message = email.message.EmailMessage()
    message["Subject"] = "[PATCH v2 1/1] sched: Fix \u00e9"
    message.set_content("See this.\n" + ("" if attached else unified()), cte=encoding)
    if attached:
        message.add_attachment(unified().encode(), "text", "x-patch", filename="a.patch")
    return bytes(message)


FORMS = {
    "CRLF": unified().replace("\n", "\r\n"),
    "byte-order mark": unified().encode("utf-8-sig"),
    "UTF-16": unified().replace("\n", "\r\n").encode("utf-16"),
    "no last newline": unified().removesuffix("\n"),
    "white space stripped": unified().replace("\n \n", "\n\n").rstrip(),
    "no prefix": unified(before=FAIR, after=FAIR),
    "deep prefix": unified(before=f"/my lib/old/{FAIR}\t2026-01-01", after=f"../x/y/{FAIR}\t2026"),
    "backup": unified(before=f"{FAIR}.orig", after=FAIR),
    "edited copy": unified(before=FAIR, after="/tmp/mine.c"),
    "inside the directory": unified(before="fair.c~", after="fair.c"),
    "two copies": unified(before="/u/kernel/old/fair.c", after="/u/kernel/mine/fair.c"),
    "odd headers": f"Subject: =?no?q?x?=\nContent-Type: text/plain; name*\n\n{unified()}",
    "interdiff": "".join(
        f"From 0 Mon Sep 17 00:00:00 2001\nSubject: [PATCH v2 {n}/1]\n\n{unified()}" for n in (0, 1)
    ),
    "no context": unified(context=0),
    "quoted-printable": mailed("quoted-printable"),
    "base64": mailed("base64"),
    "attachment": mailed("8bit", attached=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(apply, form):
    files, subjects = apply(FORMS[form])
    assert files == {"fair.c": NEW, "core.c": OLD}
    assert (subjects == ["sched: Fix \u00e9"]) == (
        form in ("quoted-printable", "base64", "attachment")
    )


def test_an_mbox_from_git(apply, tmp_path, capsys):
    tree = put(tmp_path / "linux", {FAIR: OLD, "kernel/sched/core.c": OLD})
    host.git(tree, "init", "-q")
    steps = {
        "Base": {},
        "First": {FAIR: NEW, "Documentation/scheduler/x.rst": "x\n", "kernel/sched/new.h": "new"},
        "Only a test": {"tools/testing/selftests/sched/core.c": "test\n"},
        "Third, with a subject that is long enough to be folded over two lines by git": {},
    }
    for subject, files in steps.items():
        put(tree, files)
        if subject.startswith("Third"):
            host.git(tree, "mv", "kernel/sched/core.c", "kernel/sched/main.c")
        host.git(tree, "add", "-A")
        host.git(tree, "commit", "-qm", subject)

    files, subjects = apply(host.git(tree, "format-patch", "-3", "--cover-letter", "--stdout"))
    assert files == {"fair.c": NEW, "main.c": OLD, "new.h": "new"}
    assert subjects == list(steps)[1::2]
    notes = capsys.readouterr().err
    assert "Skipped Documentation/scheduler/x.rst" in notes and "selftests/sched/core.c" in notes


def test_diff_of_two_trees(apply, tmp_path):
    put(tmp_path / "linux.orig", {FAIR: OLD})
    put(tmp_path / "linux", {FAIR: NEW, "kernel/sched/new.c": "new\n"})
    files, _ = apply(host.attempt("diff", "-ruN", "linux.orig", "linux", cwd=tmp_path).stdout)
    assert files == {"fair.c": NEW, "core.c": OLD, "new.c": "new\n"}


def test_a_directory_adds_sources_and_applies_in_order(apply):
    patches = {"2.patch": unified(NEW, "last\n"), "1.patch": unified()}
    files, _ = apply(patches | {"mine.c": "mine\n", "0000-cover-letter.patch": "left out\n"})
    assert files == {"fair.c": "last\n", "core.c": OLD, "mine.c": "mine\n"}


def elsewhere(path):
    return unified(before=f"a/{path}", after=f"b/{path}")


@pytest.mark.parametrize(
    ("patch", "complaint"),
    [
        ("", "is not a patch"),
        (b"\x1f\x8b\xff\0", "is not a patch"),
        (unified().replace("line 31", "other"), rf"at hunk 2 \(@@ -29,7 \+29,9 @@\) of {FAIR}"),
        (unified(NEW, OLD), "has that change already"),
        (unified()[:-40], "hunk @@ -29,7 .* is cut short"),
        (f"{unified()}diff --git a/{FAIR} b/{FAIR}\nindex 1..2\n", "is cut short"),
        (f"{unified()}+added by hand\n", "is cut short or mangled"),
        (unified().replace("@@ -29", " @@ -29"), "mangled hunk"),
        (f"{unified()}Only in b/kernel/sched: new.h\n", "leaves out b/kernel/sched/new.h"),
        (elsewhere("kernel/sched/gone.c"), "gone.c: No such file"),
        (elsewhere("kernel/events/core.c"), r"changes kernel/events/core.c in hunk 1 \(@@"),
        (elsewhere("kernel/sched/../fork.c"), "changes kernel/fork.c"),
        (elsewhere("Makefile"), "changes Makefile"),
        (f"diff --git a/{FAIR} b/mm/f.c\nrename from {FAIR}\nrename to mm/f.c\n", "changes mm/f.c"),
        (f"diff --git a/{FAIR} b/{FAIR}\nGIT binary patch\n", "binary data"),
        ({"mine.c": ""}, r"has no \*.patch file"),
        ({"1.patch": unified(), "fair.c": ""}, "adds fair.c, which"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_refusals(apply, patch, complaint):
    with pytest.raises(Error, match=complaint):
        apply(patch)


texts = st.lists(st.sampled_from(["", "a", "b", "-- a", "++ b", "@@ -1 +1 @@", "\\", " "])).map(
    lambda lines: "".join(f"{line}\n" for line in ["first", *lines])
)


@settings(max_examples=40)
@given(texts, texts, st.integers(0, 3))
def test_any_diff_takes_the_old_text_to_the_new(tmp_path_factory, old, new, context):
    stage = put(tmp_path_factory.mktemp("stage"), {FAIR: old})
    (stage / "p").write_text(unified(old, f"{new}last\n", context=context))
    patching.apply(stage / "p", stage)
    assert (stage / FAIR).read_text() == f"{new}last\n"
    shutil.rmtree(stage)


@given(st.sampled_from([mailed("base64"), mailed("8bit", attached=True)]), st.data())
def test_damage_gives_an_error_and_no_traceback(whole, data):
    at = data.draw(st.integers(0, len(whole)))
    damaged = whole[:at] + data.draw(st.binary(max_size=4)) + whole[at + 3 :]
    with suppress(Error):
        for mail in mails.split(damaged):
            assert all(diff.hunks for diff in diffs.parse(mail.text))
