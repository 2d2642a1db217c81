# SPDX-License-Identifier: GPL-2.0
"""Reading, installing and packaging modules. These have a module's form, and no code."""

import json
import os
import struct
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugsched.base import elf, host
from plugsched.base.errors import Error
from plugsched.operate import modfile
from tools.testing.kernels import plugsched, try_plugsched

OLD, NEW = "6.12.9+deb13-amd64", "6.12.10-1.el10_1~rc.x86_64"
SUBJECT = "$(touch {0}) %(touch {0}) `touch {0}` %{{lua: x}}\n%post\nDepends: x\x1b[2J"


def module(name="mine", release=OLD, version="1", subject="A fix"):
    info = (
        f"name={name}\0vermagic={release} SMP\0plugsched_format={version}\0"
        f"plugsched_patch={subject}\0"
    )
    symbols = [
        elf.Symbol(""),
        elf.Symbol("plugsched_build_id", 2, 0, 20),
        elf.Symbol("plugsched_functions", 2, 20, 4),
        elf.Symbol("plugsched_bodies", 2, 24, 16),
    ]
    data = b"\xab" * 20 + b"f\ng\n" + struct.pack("<IIII", 16, 21, 64, 1)
    sections = [
        elf.Section(".modinfo", elf.SHT_PROGBITS, data=info.encode()),
        elf.Section(".rodata", elf.SHT_PROGBITS, data=data),
    ]
    return elf.write([elf.Section(""), *sections, *elf.symbol_sections(symbols, 4)])


def signed(data):
    signature = b"\x30\x06\x03\x55\x04\x03\x0c\x05Fleet..."
    return data + signature + struct.pack(">8xI", len(signature)) + b"~Module signature appended~\n"


def written(directory, data):
    (directory / "given.ko").write_bytes(data)
    return directory / "given.ko"


def files(root):
    found = (path for path in root.rglob("*") if path.is_symlink() or path.is_file())
    return {str(path.relative_to(root)) for path in found}


def test_a_module_from_before_trials_is_read(tmp_path):
    shown = json.loads(plugsched("info", "--json", written(tmp_path, signed(module()))))
    assert (shown["release"], shown["kernel_build_id"]) == (OLD, "ab" * 20)
    assert (shown["signer"], shown["functions"]) == ("Fleet", ["f", "g"])
    assert (shown["changed"], shown["has_trial"]) == (None, False)


BAD = {
    "not a whole ELF": module()[:-1],
    "part of a signature": signed(module())[:-5],
    "no scheduler module": Path("/bin/sh").read_bytes(),
    "newer plugsched": module(version="2"),
    "damaged": module(name="../../etc/x"),
    "is a damaged": module(release="6.12/../../.."),
}


@pytest.mark.parametrize("complaint", BAD)
def test_a_bad_file_gives_one_line_and_no_state(tmp_path, complaint):
    path = written(tmp_path, BAD[complaint])
    for arguments in (("install", "--root", tmp_path), ("package", "--deb", "-o", tmp_path)):
        done = try_plugsched(*arguments, path)
        (line,) = done.stderr.splitlines()
        assert done.returncode == 1 and complaint in line
    assert list(tmp_path.iterdir()) == [path]


def test_what_is_no_regular_file_or_too_large_is_refused(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    os.truncate(written(tmp_path, module()), modfile.MAX_BYTES + 1)
    for path in (tmp_path / "fifo", tmp_path / "given.ko", Path("/dev/zero")):
        with pytest.raises(Error, match="no regular file of at most 64 MiB"):
            modfile.read(path)


@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(0, len(signed(module())) - 1), st.integers(0, 255))))
def test_any_damage_is_refused_or_harmless(changes):
    data = bytearray(signed(module()))
    for at, value in changes:
        data[at] = value
    with suppress(Error):
        read = modfile.parse(Path("x.ko"), bytes(data))
        assert "/" not in read.name + read.release
        assert "".join([read.name, read.signer or "", *read.patches, *read.functions]).isprintable()


def test_install_keeps_modules_for_each_kernel(tmp_path):
    root = tmp_path / "root"
    root.mkdir()

    def at_boot():
        kept = json.loads(plugsched("status", "--json", "--root", root))["installed"]
        return {(m["release"], m["name"]): m["at_boot"] for m in kept}

    for name, release in (("a", OLD), ("a", NEW), ("b", NEW), ("b", NEW)):
        plugsched("install", written(tmp_path, module(name, release)), "--root", root)
    assert at_boot() == {(OLD, "a"): True, (NEW, "a"): False, (NEW, "b"): True}
    assert (root / f"var/lib/plugsched/{NEW}/default").read_bytes() == module("b", NEW)

    assert "the built-in scheduler" in plugsched("uninstall", "b", "--root", root)
    assert at_boot() == {(OLD, "a"): True, (NEW, "a"): False}
    assert try_plugsched("uninstall", "../b", "--root", root).returncode == 1

    (root / f"var/lib/plugsched/{OLD}/format").write_text("2\n")
    assert "newer plugsched" in try_plugsched("uninstall", "a", "--root", root).stderr
    (root / f"var/lib/plugsched/{OLD}/format").write_text("1\n")
    plugsched("uninstall", "a", "--root", root)
    assert files(root) == set()


def test_a_new_kernel_gets_one_warning_and_is_never_blocked(tmp_path):
    plugsched("install", written(tmp_path, module()), "--root", tmp_path)
    hooks = tmp_path / "etc/kernel/postinst.d"
    (hooks / "zz-plugsched-other").symlink_to("zz-plugsched")
    done = host.attempt("run-parts", "--exit-on-error", f"--arg={NEW}", hooks)
    assert (done.returncode, done.stderr.count(f"Linux {NEW} has no scheduler module")) == (0, 1)

    hook = tmp_path / "etc/kernel/install.d/99-plugsched.install"
    assert NEW in host.attempt(hook, "add", NEW).stderr
    assert [host.attempt(hook, *words).stderr for words in (["remove", NEW], [])] == ["", ""]


@pytest.mark.parametrize("kind", ["deb", "rpm"])
def test_packages_install_side_by_side_and_subjects_stay_text(tmp_path, kind):
    root, subject = tmp_path / "root", SUBJECT.format(tmp_path / "run")
    root.mkdir()
    dpkg = ("dpkg", f"--root={root}", "--force-not-root", "--log=/dev/null")
    # Without --root, which would need a chroot.
    rpm = ("rpm", f"--dbpath={tmp_path}/db", "--nodeps", "--noplugins")
    install, remove, show = {
        "deb": ((*dpkg, "-i"), (*dpkg, "-r"), ("dpkg-deb", "-f")),
        "rpm": (
            (*rpm, "-i", "--badreloc", f"--relocate=/={root}"),
            (*rpm, "-e"),
            (*rpm[:2], "-qip"),
        ),
    }[kind]

    names = []
    for release in (OLD, NEW):
        data = signed(module("My_fix", release, subject=subject))
        built = plugsched("package", written(tmp_path, data), f"--{kind}", "-o", tmp_path).strip()
        host.run(*install, built)
        assert (root / f"usr/lib/plugsched/{release}/default").read_bytes() == data
        fields = host.run(*show, built)
        assert subject.replace("\n", "?").replace("\x1b", "?") in fields
        names.append(fields.split("\n")[0].split()[-1])
    assert not (tmp_path / "run").exists()

    host.run(*remove, names[0])
    assert [path.parent.name for path in root.rglob("*.ko")] == [NEW]
    host.run(*remove, names[1])
    assert {name for name in files(root) if "dpkg" not in name} == set()
