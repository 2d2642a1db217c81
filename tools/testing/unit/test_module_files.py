# SPDX-License-Identifier: GPL-2.0
"""Reading, installing and packaging modules. These have a module's form, and no code."""

import errno
import json
import os
import re
import struct
import subprocess
import sys
import tracemalloc
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugsched.base import elf, host
from plugsched.base.errors import Error
from plugsched.operate import control, install, live, modfile, obstacles, selinux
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


@pytest.mark.parametrize(("mark", "order"), [("", "ba"), ("\0plugsched_order=applied", "ab")])
def test_patches_are_listed_as_they_were_applied(mark, order):
    """A module without that mark has them last first."""
    data = module(subject=f"a\0plugsched_patch=b{mark}")
    assert modfile.parse(Path("x.ko"), data).patches == list(order)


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
    "is a damaged scheduler module": module(name="../../etc/x"),
    "damaged scheduler module. Fetch": module(release="6.12/../../.."),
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


def test_a_huge_name_that_all_sections_share_is_refused():
    sections = [elf.Section("x" * 20_000, elf.SHT_PROGBITS)] * 400
    with pytest.raises(Error, match="its headers are too large"):
        modfile.parse(Path("x"), elf.write([elf.Section(""), *sections]))


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, len(signed(module())) - 1), st.integers(0, 255))))
def test_any_damage_is_refused_or_harmless(changes):
    data = bytearray(signed(module()))
    for at, value in changes:
        data[at] = value
    try:
        read = modfile.parse(Path("x.ko"), bytes(data))
    except Error as error:
        assert str(error).startswith("x.ko ") and str(error).isprintable()
        assert data != signed(module())
    else:
        assert "/" not in read.name + read.release
        assert "".join([read.name, read.signer or "", *read.patches, *read.functions]).isprintable()


@given(st.binary(max_size=20))
def test_any_subject_is_read_as_printable_text(subject):
    data = module(subject="\1" * 20).replace(b"\1" * 20, subject.replace(b"\0", b"").ljust(20))
    read = modfile.parse(Path("x.ko"), data)
    assert (read.name, read.functions, read.retired) == ("mine", ["f", "g"], [(21, 64)])
    assert len(read.patches) == 1 and read.patches[0].isprintable()


# As scripts/Makefile.modinst runs them.
PACKERS = {"gz": "gzip -n", "xz": "xz --check=crc32 --lzma2=dict=1MiB", "zst": "zstd -q"}


@cache
def packed(suffix, data):
    return subprocess.check_output(PACKERS[suffix].split(), input=data)


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_module_is_installed_unpacked_and_signed(tmp_path, suffix):
    path, data = tmp_path / f"mine.ko.{suffix}", signed(module())
    path.write_bytes(packed(suffix, data))
    read = modfile.read(path)
    assert (read.data, read.signer, read.is_compressed) == (data, "Fleet", True)

    install.install(read, tmp_path)
    assert (tmp_path / f"var/lib/plugsched/{OLD}/mine.ko").read_bytes() == data
    assert install.packaged(read)[f"usr/lib/plugsched/{OLD}/mine.ko"].data == data
    assert [gone.name for gone in install.uninstall(path.name, None, tmp_path)] == ["mine"]
    assert files(tmp_path) == {path.name}


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_damaged_compressed_module_is_refused(suffix):
    whole = packed(suffix, module())
    flipped = whole[:60] + bytes([whole[60] ^ 1]) + whole[61:]
    for data in (whole[:8], whole[:-1], whole + b"more", flipped):
        with pytest.raises(Error, match=r"cannot be unpacked \(.+\). Fetch or compress it again"):
            modfile.parse(Path("x"), data)
    with pytest.raises(Error, match="signed after it was compressed. Sign it first"):
        modfile.parse(Path("x"), signed(whole))


@pytest.mark.parametrize("suffix", PACKERS)
def test_the_limit_holds_for_the_unpacked_size_and_a_bomb_stays_packed(suffix, monkeypatch):
    monkeypatch.setattr(modfile, "MAX_BYTES", 1 << 20)
    with pytest.raises(Error, match="not a whole ELF"):
        modfile.parse(Path("x"), packed(suffix, bytes(1 << 20)))
    for data in [packed(suffix, bytes(size)) for size in ((1 << 20) + 1, 8 << 20)]:
        tracemalloc.start()
        with pytest.raises(Error, match="unpacks to more than 1 MiB"):
            modfile.parse(Path("x"), data)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 5 << 20


def test_the_operators_commands_start_without_the_readers_libraries():
    # shutil, which everything needs, imports lzma and zlib by itself.
    script = "import sys, plugsched.commands.main; print(*sys.modules, *open('/proc/self/maps'))"
    loaded = host.run(sys.executable, "-c", script, cwd=Path(modfile.__file__).parents[2])
    assert "plugsched.operate.compression" in loaded
    assert "elftools" not in loaded and "libzstd" not in loaded


def test_only_a_reboot_clears_modules_disabled(monkeypatch):
    monkeypatch.setattr(live, "read", {"/proc/sys/kernel/modules_disabled": "1"}.get)
    found = next(obstacles.admission(modfile.parse(Path("x"), module())))
    assert (found.kind, found.certain) == ("modules_disabled", True)
    assert "only a reboot clears it" in found.cause
    assert found.remedy.index("sysctl.d") < found.remedy.index("'plugsched install', and reboot")


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """stand_in(NAME, SCRIPT) makes a program that logs its call, and returns the log."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    (tmp_path / "bin").mkdir()
    (log := tmp_path / "calls").touch()

    def made(name, script=""):
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\necho {name} "$@" >>{log}\n{script}\n')
        (tmp_path / "bin" / name).chmod(0o755)
        return log

    return made


def test_install_labels_the_module_only_under_selinux(tmp_path, stand_in, monkeypatch, capsys):
    monkeypatch.setattr(selinux, "_ENFORCE", tmp_path / "enforce")
    log, read = stand_in("chcon"), modfile.parse(Path("x"), module())
    install.install(read, tmp_path)
    assert log.read_text() == ""

    (tmp_path / "enforce").write_text("0")
    install.install(read, tmp_path)
    kept = tmp_path / f"var/lib/plugsched/{OLD}/mine.ko"
    assert log.read_text() == f"chcon -t modules_object_t {kept}\n"
    assert capsys.readouterr().err == ""

    stand_in("chcon", "echo No such type >&2; exit 1")
    install.install(read, tmp_path)
    assert f"may refuse to load {kept} by hand: No such type" in capsys.readouterr().err


def test_a_refusal_under_selinux_names_the_label(monkeypatch):
    monkeypatch.setattr(live, "read", {"/sys/fs/selinux/enforce": "1"}.get)
    why = control._why_refused(modfile.parse(Path("my x.ko"), module()), errno.EACCES)
    assert why.endswith("Run: chcon -t modules_object_t 'my x.ko'")


@pytest.mark.parametrize("has_selinux", [False, True])
def test_boot_loads_a_labelled_copy_only_under_selinux(tmp_path, stand_in, has_selinux):
    """The script is moved to a root of its own, where insmod only keeps what it is given."""
    install.install(modfile.parse(Path("x"), module()), tmp_path)
    for name in ("run", "sys/fs/selinux/enforce" if has_selinux else "sys"):
        (tmp_path / name).mkdir(parents=True)
    script = tmp_path / f"var/lib/plugsched/{OLD}/boot"
    script.write_text(re.sub(r"(?<!proc)/(run|sys|var)/", rf"{tmp_path}\g<0>", script.read_text()))
    for name in ("systemd-run", "chcon"):
        stand_in(name)
    log = stand_in("insmod", f'cp "$1" {tmp_path}/loaded')
    host.run("sh", script)

    *labelled, (program, file, _) = (line.split() for line in log.read_text().splitlines()[1:])
    assert (program, (tmp_path / "loaded").read_bytes()) == ("insmod", module())
    assert Path(file).parent == (tmp_path / "run" if has_selinux else script.parent)
    assert labelled == [["chcon", "-t", "modules_object_t", file]] * has_selinux
    assert files(tmp_path / "run") == set()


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
    done = try_plugsched("uninstall", f"../{NEW}/a", "--root", root)
    assert done.returncode == 1 and "did not install '../" in done.stderr

    (root / f"var/lib/plugsched/{OLD}/format").write_text("2\n")
    done = try_plugsched("uninstall", "a", "--root", root)
    assert done.returncode == 1 and "newer plugsched" in done.stderr
    assert len(install.installed(root)) == 2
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
    done = host.attempt(hook, "add", NEW)
    assert done.returncode == 0 and f"Linux {NEW} has no scheduler module" in done.stderr
    for done in (host.attempt(hook, *words) for words in (["remove", NEW], [])):
        assert (done.returncode, done.stderr) == (0, "")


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
