# SPDX-License-Identifier: GPL-2.0
"""--patch takes what git, diff and mailers really write."""

import difflib
import email.message
import gzip
import shutil
import time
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


def mailed(encoding, attached=False, diff=None):
    diff = diff or unified()
    message = email.message.EmailMessage()
    message["Subject"] = "[PATCH v2 1/1] sched: Fix \u00e9"
    message.set_content("See this.\n" + ("" if attached else diff), cte=encoding)
    if attached:
        message.add_attachment(diff.encode(), "text", "x-patch", filename="a.patch")
    return bytes(message)


def coloured(text):
    """As colordiff writes it."""
    return "".join(f"\x1b[0;36m{line}\x1b[0;0m\n" for line in text.splitlines())


FORMS = {
    "CR": unified().replace("\n", "\r"),
    "CR, and a last LF": unified().replace("\n", "\r") + "\n",
    "CRLF, converted twice": unified().replace("\n", "\r\r\n"),
    "colours": coloured(unified()),
    "colours from a terminal's log": coloured(unified()).replace("\n", "\x1b[K\r\n"),
    "colours in a mail": mailed("base64", diff=coloured(unified())),
    "CR in an attachment": mailed("8bit", True, unified().replace("\n", "\r")),
    "byte-order mark in an attachment": mailed("8bit", True, "\ufeff" + unified()),
    "unknown escape": unified(before=f'"a\\8/{FAIR}"', after=f'"b\\303\\251/{FAIR}"'),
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
    is_mail = isinstance(FORMS[form], bytes) and FORMS[form].startswith(b"Subject")
    others = {"odd headers": ["=?no?q?x?="]}
    assert subjects == (["sched: Fix \u00e9"] if is_mail else others.get(form, []))


@pytest.mark.parametrize("command", ["show", "format-patch --stdout -1"])
def test_colours_from_git(apply, tmp_path, command):
    tree = tmp_path / "linux"
    host.git(put(tree, {FAIR: OLD}), "init", "-q")
    for text in (OLD, f"{NEW} \tspace that git marks \n"):
        host.git(put(tree, {FAIR: text}), "add", "-A")
        host.git(tree, "commit", "-qm", "Change")
    patch = host.git(tree, *command.split(), "--color=always")
    assert "\x1b[41m" in patch
    assert apply(patch)[0]["fair.c"] == text


def test_a_colour_code_or_cr_that_is_meant_stays():
    line = '+puts("\x1b[1m\r");'
    (mail,) = mails.split(f"--- a\n+++ b\n@@ -0,0 +1 @@\n{line}\n".encode())
    assert diffs.parse(mail.text)[0].hunks[0].lines == (line,)


@pytest.mark.parametrize("name", ["2.patch", "mine.c"])
def test_a_dangling_link_in_a_directory_is_named(apply, tmp_path, name):
    (put(tmp_path / "my patch", {"1.patch": unified()}) / name).symlink_to("moved")
    with pytest.raises(Error, match=f"{name} is a dangling symbolic link: its target moved does"):
        apply({})
    assert (tmp_path / "stage" / FAIR).read_text() == OLD


def test_an_editors_lock_is_no_patch(apply, tmp_path):
    (put(tmp_path / "my patch", {"._mine.c": "\0"}) / ".#1.patch").symlink_to("me@host.1")
    assert apply({"1.patch": unified()})[0] == {"fair.c": NEW, "core.c": OLD}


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
        (b"\xff\0", "is not a patch. Make one"),
        (gzip.compress(unified().encode(), mtime=0), "compressed data. Unpack it"),
        (unified().replace(" line 3\n", " line\t3\n"), r"'line\\t3' has other white space"),
        (unified().replace(" line 3\n", " line\xa03\n"), r"'line\\xa03' has other white space"),
        (unified().replace(" line 3\n", " \x1b[1mline 3\n"), "has a colour code"),
        (unified().replace(" line 3\n", " line\r 3\n"), "has a carriage return"),
        (unified().replace(" line 3\n", " line\u200b 3\n"), r"u200b 3' has a character that"),
        (unified().replace("-line 2\n+two", "[-line 2-]{+two"), "--word-diff"),
        (elsewhere("kernel/sched/" * 100), "is over 1024 characters long"),
        ("Content-Type: message/rfc822\n\n" * 2000, "damaged: its MIME parts are nested"),
        (
            unified().replace("line 31", "other"),
            rf"at hunk 2 \(@@ -29,7 \+29,9 @@\) of {FAIR}: the source differs",
        ),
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
        ("Content-Type: multipart/mixed; boundary*=a\0''b\n\n", "Content-Type header is mangled"),
        ("Content-Type: multipart/mixed; boundary*=a; boundary*0=b\n\n", "header is mangled"),
        (f"diff --git a/{FAIR} b/{FAIR}\nnew file mode 1\ndeleted file mode 1\n", "neither an old"),
        (unified("", "x\n", "a/kernel/sched/gone.c", "/dev/null"), "does not apply .*gone.c"),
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


def read(data):
    return [diff for mail in mails.split(data) for diff in diffs.parse(mail.text)]


@given(st.sampled_from([mailed("base64"), mailed("8bit", attached=True)]), st.data())
def test_damage_gives_an_error_and_no_traceback(whole, data):
    assert [len(diff.hunks) for diff in read(whole)] == [2]
    at = data.draw(st.integers(0, len(whole)))
    damaged = whole[:at] + data.draw(st.binary(max_size=4)) + whole[at + 3 :]
    try:
        assert all(diff.hunks for diff in read(damaged))
    except Error as error:
        assert "mangled" in str(error)


@given(st.binary(max_size=20))
def test_damage_to_the_prose_of_a_mail_leaves_its_diff_whole(prose):
    whole = mailed("8bit")
    assert read(whole.replace(b"See this.", b"See " + prose)) == read(unified().encode())


def test_a_subject_can_always_be_written():
    (mail,) = mails.split(b"Subject: =?utf-7?q?half_+2AA-?=\n\n")
    assert mail.subject == "half ?"


LONG = 200_000
REPEATS = {
    "times": "From a " + "00:00" * LONG,
    "spaces in a name": f"--- a\n+++ b{' ' * 1000}c\n@@ -1 +1 @@\n-\n+\n" * 1000,
    "CRs": "\r" * LONG,
    "encoded words": "Subject: " + "=?a?q?b" * LONG,
    "MIME parameters": 'Content-Type: multipart/mixed; a="' + ";" * LONG,
    "quotes": 'diff --git "' + "\\\\" * LONG,
}


@pytest.mark.parametrize("kind", REPEATS)
def test_reading_takes_no_quadratic_time(kind):
    started = time.process_time()
    with suppress(Error):
        read(REPEATS[kind].encode())
    assert time.process_time() - started < 1


def test_the_hunk_that_fails_is_found_among_many_in_few_tries(tmp_path, monkeypatch):
    old = "".join(f"line {n}\n" for n in range(2000))
    patch = unified(old, old.replace("5\n", "five\n")).replace("line 1504\n", "other\n")
    put(tmp_path, {FAIR: old, "p": patch})
    tries, try_git = [], host.try_git
    monkeypatch.setattr(host, "try_git", lambda *a, **k: tries.append(a) or try_git(*a, **k))
    with pytest.raises(Error, match=r"at hunk 151 \(@@ -1503,7 "):
        patching.apply(tmp_path / "p", tmp_path)
    assert len(tries) < 12
