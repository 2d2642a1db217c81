# SPDX-License-Identifier: GPL-2.0
"""Bad input that needs no kernel to be refused."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from plugsched.author import workspace
from plugsched.author.build import module_name
from plugsched.base.errors import Error
from plugsched.commands import authors
from plugsched.kernel import debian
from tools.testing.kernels import try_plugsched

FORMAT_1 = {"format": 1, "release": "6.12.1", "build_id": "ab", "kbuild": "/k", "vmlinux": "/v"}


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        ("init", 2, "Missing argument"),
        ("init {dir} --kernel 6.12.1 --kernel-build /", 2, "not both"),
        (
            "init {dir} --kernel 5.10.0-9-amd64",
            1,
            "only 6.1.y, 6.6.y, 6.12.y, 6.18.y, 7.2.y, 7.3.y",
        ),
        ("init {dir} --kernel 6.12.1/../..", 1, "not a kernel release"),
        ("init {dir} --kernel 6.12.0-none", 1, "apt knows no package"),
        ("init {dir} --kernel-build /usr", 1, "output tree of a finished kernel build"),
        ("init {dir} --make-variable KCFLAGS=$(id)", 1, "with plain words for the value"),
        ("init {dir} --make-variable SHELL=/bin/sh", 1, "one of these names: CC,"),
        ("build {dir}", 1, "not a workspace"),
        ("build {dir} --name $(id)", 1, "cannot name a module"),
        ("build {dir} --patch /nonexistent", 2, "does not exist"),
        ("boundary {dir}", 1, "not a workspace"),
    ],
)
def test_refusals(tmp_path, arguments, status, complaint):
    done = try_plugsched(*(word.format(dir=tmp_path / "new") for word in arguments.split()))
    assert (done.returncode, done.stdout) == (status, "")
    assert complaint in done.stderr
    assert list(tmp_path.iterdir()) == []


def write_headers(directory, config):
    for name, text in {
        "include/generated/utsrelease.h": '#define UTS_RELEASE "6.12.5"\n',
        "include/config/auto.conf": config,
        "Module.symvers": "",
    }.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def test_an_unsupported_configuration_is_refused(tmp_path):
    write_headers(tmp_path, "CONFIG_X86_64=y\nCONFIG_KASAN_STACK=y\n")
    complaint = try_plugsched("init", tmp_path / "new", "--kernel-build", tmp_path).stderr
    assert "CONFIG_LIVEPATCH is off" in complaint
    assert "CONFIG_KASAN_STACK is on" in complaint
    assert "CONFIG_X86_64" not in complaint


@given(st.text(max_size=60) | st.from_regex(r"[\w-]{1,60}\n?", fullmatch=True))
@example("My-fix_2")
@example("x" * 55)
@example("x" * 56)
@example("-x")
@example("x\n")
def test_a_module_name_is_safe_in_a_makefile(text):
    if re.fullmatch(r"\w[\w-]{0,54}", text, re.ASCII):
        name = module_name(text)
        assert name == text.replace("-", "_")
        assert name.isascii() and f"_{name}".isidentifier() and len(name) <= 55
    else:
        with pytest.raises(Error, match="cannot name a module"):
            module_name(text)


def test_an_unsupported_release_is_refused_before_the_large_downloads(tmp_path, monkeypatch):
    write_headers(tmp_path, "CONFIG_PREEMPT_RT=y\n")
    monkeypatch.setattr(debian, "headers", lambda release: tmp_path)
    for large in ("vmlinux", "source"):
        monkeypatch.setattr(debian, large, lambda release: pytest.fail("It was downloaded."))
    with pytest.raises(Error, match="CONFIG_PREEMPT_RT is on"):
        authors.init([str(tmp_path / "new"), "--kernel", "6.12.5-rt-amd64"], standalone_mode=False)


def test_workspace_formats():
    opened = workspace.parse_record(Path("w"), json.dumps(FORMAT_1))
    assert (opened.target.kbuild, opened.build_id) == (Path("/k"), "ab")
    with pytest.raises(Error, match="newer plugsched"):
        workspace.parse_record(Path("w"), json.dumps({"format": workspace.FORMAT + 1}))


@given(st.integers(0, len(json.dumps(FORMAT_1)) - 1))
def test_a_cut_workspace_record_is_refused(length):
    with pytest.raises(Error, match="damaged"):
        workspace.parse_record(Path("w"), json.dumps(FORMAT_1)[:length])
