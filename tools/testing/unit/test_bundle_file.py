# SPDX-License-Identifier: GPL-2.0
"""A bundle's archive: it opens whole, or is refused by name and leaves nothing behind."""

import io
import json
import lzma
import tarfile
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugsched.author.bundle import archive, transfer
from plugsched.base.errors import Error
from plugsched.base.files import Link
from plugsched.edit import patching
from plugsched.edit.linux import LEFT_OUT, Linux
from tools.testing.kernels import try_plugsched

FORMAT_1 = {"format": 1, "release": "6.12.1", "build_id": "ab", "gcc": "12", "make_variables": []}
FILE, SYMLINK, HARDLINK = tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE


def crafted(*members, manifest=FORMAT_1):
    """Each member is its name, its type, and its content or its target."""
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as tar:
        for name, kind, text in (("bundle.json", FILE, json.dumps(manifest)), *members):
            member = tarfile.TarInfo(name)
            member.type = kind
            member.size, member.linkname = (len(text), "") if kind == FILE else (0, text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return lzma.compress(plain.getvalue(), check=lzma.CHECK_SHA256, preset=0)


WHOLE = crafted(("a/b", FILE, "text " * 99), ("c", SYMLINK, "a/b"), ("d", HARDLINK, "a/b"))


def unpacked(data):
    """The files' contents. Nothing may appear beside the directory that they go into."""
    with tempfile.TemporaryDirectory() as name:
        root, path = Path(name, "deep/root"), Path(name, "x.bundle")
        root.mkdir(parents=True)
        path.write_bytes(data)
        try:
            archive.unpack(path, root)
        finally:
            assert {*Path(name).iterdir(), *root.parent.iterdir()} == {path, root, root.parent}
        assert all(file.resolve().is_relative_to(root) for file in root.rglob("*"))
        return {str(p.relative_to(root)): p.read_text() for p in root.rglob("*") if p.is_file()}


def test_what_is_written_comes_back(tmp_path):
    (script := tmp_path / "script").write_text("text")
    script.chmod(0o700)
    (plain := tmp_path / "plain").write_text("text")
    members = {"a/run": script, "b": plain, "c": plain, "a/link": Link("../b")}
    archive.write(tmp_path / "x", {"release": "r"}, members)
    (root := tmp_path / "root").mkdir()
    archive.unpack(tmp_path / "x", root)
    assert {(root / name).read_text() for name in members} == {"text"}
    assert [(root / name).stat().st_mode & 0o777 for name in ("a/run", "b")] == [0o755, 0o644]
    assert json.loads((root / "bundle.json").read_text()) == {"format": 1, "release": "r"}
    with tarfile.open(tmp_path / "x") as tar:
        assert tar.getmember("c").islnk()


@given(st.integers(0, len(WHOLE) - 1), st.integers(0, 7))
def test_any_cut_or_flipped_bit_is_refused(place, bit):
    assert unpacked(WHOLE).keys() == {"bundle.json", "a/b", "c", "d"}
    flipped = WHOLE[:place] + bytes([WHOLE[place] ^ 1 << bit]) + WHOLE[place + 1 :]
    for damaged in (WHOLE[:place], flipped):
        with pytest.raises(Error, match=r"x\.bundle is not a whole bundle"):
            unpacked(damaged)


PATHS = st.lists(st.sampled_from(["a", "b", "..", ".", "", "root"]), max_size=4).map("/".join)


@given(st.lists(st.tuples(PATHS, st.sampled_from([FILE, SYMLINK, HARDLINK]), PATHS), max_size=4))
def test_no_path_or_link_leaves_it(members):
    try:
        assert "bundle.json" in unpacked(crafted(*members))
    except Error as error:
        assert "is not a whole bundle" in str(error)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"", "is not a whole bundle"),
        (crafted(("../x", FILE, "")), "its path '../x' leads out of it"),
        (crafted(("x", HARDLINK, "/etc/hostname")), "its path '/etc/hostname' leads out of it"),
        (crafted(("x", SYMLINK, "/etc")), "its link 'x' leads out of it"),
        (crafted(("x", SYMLINK, "../new/y")), "its link 'x' leads out of it"),
        (crafted(("a/b/u", SYMLINK, ".."), ("x", SYMLINK, "a/b/u/../..")), "its link 'x' leads"),
        (crafted(("x", SYMLINK, "y"), ("x/z", FILE, "")), "its paths contradict each other"),
        (crafted(("x", tarfile.FIFOTYPE, "")), "'x' is neither a file nor a link"),
        (crafted(manifest={"format": 2}), "made by a newer plugsched"),
        (crafted(manifest=[]), "its bundle.json has no format"),
        (crafted(manifest=FORMAT_1 | {"gcc": "$(id)"}), "its bundle.json is damaged"),
        (crafted(manifest=FORMAT_1 | {"release": "5.4.1"}), "Linux 5.4.1 is not supported"),
        (crafted(), "it has no vmlinux"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(tmp_path, monkeypatch, data, complaint):
    monkeypatch.setenv("SCHEDKIT_CACHE", str(tmp_path / "cache"))
    (tmp_path / "x.bundle").write_bytes(data)
    with pytest.raises(Error) as refusal:
        transfer.open_(tmp_path / "x.bundle")
    assert complaint in str(refusal.value)
    assert [path.suffix for path in tmp_path.glob("cache/*/*")] == [".lock"]


@pytest.mark.parametrize("limit", ["MAX_UNPACKED", "MAX_MEMBERS"])
def test_limits(monkeypatch, limit):
    monkeypatch.setattr(archive, limit, 2)
    with pytest.raises(Error, match="more than"):
        unpacked(WHOLE)


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "x.bundle").open("wb") as file:
        file.truncate(1 << 40)
    done = try_plugsched("init", tmp_path / "work", "--bundle", tmp_path / "x.bundle")
    assert "larger than 512 MiB" in done.stderr and not (tmp_path / "work").exists()


def test_files_that_were_left_out_are_known_but_not_supplied(tmp_path):
    (tmp_path / "kernel").mkdir()
    (tmp_path / "kernel/a.c").write_text("one")
    (tmp_path / LEFT_OUT).write_text(json.dumps({"drivers/b.c": ["one", "two"]}))
    linux = Linux(lambda: tmp_path)
    assert linux.mentions(["one", "new"]) == {"one": {"kernel/a.c", "drivers/b.c"}, "new": set()}

    (patch := tmp_path / "x.patch").write_text(
        "--- a/drivers/b.c\n+++ b/drivers/b.c\n@@ -1 +1 @@\n-one\n+two\n"
    )
    (stage := tmp_path / "stage").mkdir()
    with pytest.raises(Error, match=r"does not hold .* --without drivers/b\.c"):
        patching.apply(patch, stage, patching.Intake(linux))
    intake = patching.Intake(linux, frozenset({"drivers/b.c"}))
    patching.apply(patch, stage, intake)
    assert intake.left_out == {"drivers/b.c"}
