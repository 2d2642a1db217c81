# SPDX-License-Identifier: GPL-2.0
"""How a Debian kernel's files reach the cache, stay there and leave it, with the real apt."""

import json
import platform
import random
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.kernel import apt, debian, snapshot
from scripts.linux import ROOT
from tools.testing import mirror as mirrors
from tools.testing.kernels import try_plugsched

pytestmark = pytest.mark.skipif(not shutil.which("apt-get"), reason="this host has no apt")

RELEASE, VERSION = "6.12.1+deb12-toy-amd64", "6.12.1-1~deb12u1"
HEADERS, DEBUG = f"linux-headers-{RELEASE}", f"linux-image-{RELEASE}-dbg"
DEBUG_URL = f"/debian-security/pool/{DEBUG}.deb"
VMLINUX = random.Random(1).randbytes(300_000)


@pytest.fixture(scope="module")
def keys():
    """The one that the host trusts, and a stranger's. An agent's socket needs a short path."""
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        made = [mirrors.Key.create(Path(home)) for home in (one, other)]
        yield made
        for key in made:
            key.stop_agent()


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    work, kbuild = tmp_path_factory.mktemp("packages"), "linux-kbuild-6.12.1+deb12"
    contents = {
        HEADERS: ({f"usr/src/{HEADERS}/Makefile": b"include /usr/src/x\n"}, f"{kbuild}, gcc-12"),
        kbuild: ({"usr/lib/kbuild": b""}, "libc6"),
        DEBUG: ({f"usr/lib/debug/boot/vmlinux-{RELEASE}": VMLINUX}, "libc6"),
        "linux-source-6.12": ({"usr/src/linux-source-6.12.tar.xz": b"source"}, "xz-utils"),
    }
    return [mirrors.package(work, name, VERSION, *rest) for name, rest in contents.items()]


@pytest.fixture
def mirror(keys, tmp_path, monkeypatch):
    """On a Debian 12 host whose own apt has no sources, and a hook that must not run."""
    (tmp_path / "none").mkdir()
    (tmp_path / "apt.conf").write_text(f"""
        Dir::Etc::parts "{tmp_path}/none"; Dir::State::lists "{tmp_path}/none";
        Dir::Etc::sourcelist "/dev/null"; Dir::Etc::sourceparts "{tmp_path}/none";
        Dir::Cache "{tmp_path}"; Dir::Etc::trustedparts "{keys[0].home}";
        APT::Sandbox::User "root"; Acquire::Retries "0"; APT::Default-Release "sid";
        APT::Update::Post-Invoke {{ "touch {tmp_path}/hooked"; }};""")
    monkeypatch.setattr(
        platform, "freedesktop_os_release", lambda: {"VERSION_CODENAME": "bookworm"}
    )
    with mirrors.served(keys[0]) as served:
        for name, value in {
            "APT_CONFIG": tmp_path / "apt.conf",
            "SCHEDKIT_CACHE": tmp_path / "cache",
            "SCHEDKIT_MIRROR": served.address,
            "SCHEDKIT_SNAPSHOT": served.address,
            "no_proxy": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, str(value))
        yield served
    assert not (tmp_path / "hooked").exists()


def fetch_all():
    assert (debian.headers(RELEASE) / "../../lib/kbuild").exists()
    assert debian.vmlinux(RELEASE).read_bytes() == VMLINUX
    assert debian.source(RELEASE).read_bytes() == b"source"


def kept(tmp_path):
    return [path.name for path in tmp_path.glob("cache/debian/*") if path.is_dir()]


def test_the_cache_alone_is_enough(mirror, packages, tmp_path, monkeypatch):
    mirror.offer("bookworm", packages)
    fetch_all()
    mirror.files.clear()
    mirror.requests.clear()
    apt._updated.cache_clear()
    fetch_all()
    monkeypatch.setenv("PATH", str(tmp_path / "none"))  # no apt, no dpkg
    fetch_all()
    assert mirror.requests == []


@pytest.mark.parametrize(
    ("archive", "suite"), [("debian-security", "bookworm-security"), ("debian", "sid")]
)
def test_a_dropped_kernel_comes_from_the_snapshots(mirror, packages, monkeypatch, archive, suite):
    mirror.offer("bookworm", [])
    mirror.keep_snapshot(archive, suite, packages)
    with monkeypatch.context() as control, pytest.raises(Error, match="apt knows no package"):
        control.setenv("SCHEDKIT_SNAPSHOT", "")
        fetch_all()
    fetch_all()


def test_so_does_a_package_that_is_listed_but_gone(mirror, packages):
    mirror.offer("bookworm", packages)
    del mirror.files[DEBUG_URL]
    with pytest.raises(Error, match=r"Cannot download .*-dbg .*404"):
        debian.vmlinux(RELEASE)
    mirror.keep_snapshot("debian-security", "bookworm-security", packages)
    fetch_all()


def test_a_release_that_was_built_twice_is_not_guessed(mirror):
    mirror.offer("bookworm", [])
    answer = {"result": [{"binary_version": f"6.12.1-{n}"} for n in (1, 2)]}
    mirror.files[f"/mr/binary/{HEADERS}/"] = json.dumps(answer).encode()
    with pytest.raises(Error, match=r"more than once \(6.12.1-1, 6.12.1-2\)"):
        debian.headers(RELEASE)


@pytest.mark.parametrize("is_snapshot", [False, True])
def test_a_strangers_signature_is_refused(mirror, packages, keys, tmp_path, is_snapshot):
    mirror.offer("bookworm", [])
    mirror.key = keys[1]
    if is_snapshot:
        mirror.keep_snapshot("debian-security", "bookworm-security", packages)
    else:
        mirror.offer("bookworm", packages)
    with pytest.raises(Error, match="is not signed"):
        debian.headers(RELEASE)
    assert kept(tmp_path) == []


def test_a_changed_package_is_refused_and_forgotten(mirror, packages, tmp_path):
    mirror.offer("bookworm", packages)
    right = mirror.files[DEBUG_URL]
    mirror.files[DEBUG_URL] = right.replace(VMLINUX[:9], bytes(9))
    with pytest.raises(Error, match="Hash Sum mismatch"):
        debian.vmlinux(RELEASE)
    assert kept(tmp_path) == []
    mirror.files[DEBUG_URL] = right
    fetch_all()


def test_a_broken_download_gives_one_line_and_resumes(mirror, packages, tmp_path):
    mirror.offer("bookworm", packages)
    mirror.cut_after[DEBUG_URL] = 200_000
    with pytest.raises(Error, match=r"\ACannot download .*Failed to fetch.*\Z"):
        debian.vmlinux(RELEASE)
    assert kept(tmp_path) == []
    mirror.cut_after.clear()
    mirror.requests.clear()
    fetch_all()
    assert [start for path, start in mirror.requests if path == DEBUG_URL] == [200_000]
    assert list(tmp_path.glob("cache/downloads/*/*")) == []


def test_two_commands_at_once_download_once(mirror, packages):
    mirror.offer("bookworm", packages)
    script = f"from plugsched.kernel import debian; print(debian.vmlinux({RELEASE!r}))"
    with ThreadPoolExecutor() as pool:
        (path,) = set(pool.map(lambda _: host.run(sys.executable, "-c", script, cwd=ROOT), "ab"))
    assert Path(path.strip()).read_bytes() == VMLINUX
    assert mirror.requests.count((DEBUG_URL, 0)) == 1


def test_whatever_the_snapshot_service_says_is_a_version_or_an_error(mirror):
    words = st.sampled_from(["result", "binary_version", "1.2-3", "../1", "1\n", ""])
    values = st.recursive(
        words | st.none() | st.integers(), lambda v: st.lists(v) | st.dictionaries(words, v)
    )
    shaped = st.builds(lambda v: {"result": [{"binary_version": v}]}, values)

    @given(st.binary() | (values | shaped).map(lambda value: json.dumps(value).encode()))
    def check(answer):
        mirror.files["/mr/binary/x/"] = answer
        try:
            assert snapshot.versions("x") in ([], ["1.2-3"])
        except Error as error:
            assert "gave no usable answer" in str(error)

    check()


@pytest.mark.parametrize("is_same", [True, False])
def test_another_release_keeps_the_hosts_gcc_only_if_it_is_the_same(
    mirror, packages, monkeypatch, is_same
):
    mirror.offer("bookworm", packages)
    plain = debian.headers(RELEASE)
    version = host.run("gcc", "-dumpfullversion").strip() if is_same else "1.0.0"
    (plain / ".config").write_text(f'CONFIG_CC_VERSION_TEXT="gcc (Debian) {version}"\n')
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: {"VERSION_CODENAME": "faye"})
    if is_same:
        assert debian.headers(RELEASE) == plain
    else:
        with pytest.raises(Error, match="Cannot get GCC 12 of bookworm"):
            debian.headers(RELEASE)


def test_a_host_that_cannot_run_objtool_gets_the_releases_libraries(mirror, packages):
    mirror.offer("bookworm", packages)
    plain = debian.headers(RELEASE)
    (objtool := plain / "tools/objtool/objtool").parent.mkdir(parents=True)
    objtool.touch(0o755)
    objtool.write_text("#!/bin/sh\nexit 129\n")
    assert debian.headers(RELEASE) == plain
    objtool.write_text("#!/bin/sh\nexit 127\n")
    with pytest.raises(Error, match="Cannot get GCC 12 of bookworm"):
        debian.headers(RELEASE)


def listed():
    shown = json.loads(try_plugsched("cache", "--json").stdout)
    return {kernel["release"]: kernel["parts"] for kernel in shown["kernels"]}


def test_listing_and_pruning(tmp_path, monkeypatch):
    monkeypatch.setenv("SCHEDKIT_CACHE", str(tmp_path))
    headers = [f"debian/linux-headers-{release}_1" for release in "ab"]
    others = ["debian/linux-image-a-dbg_1", "debian/linux-source-6.12_1", "compilers/x"]
    for name in (*headers, *others, "unedited/0123456789ab", "downloads/mine"):
        (tmp_path / name).mkdir(parents=True)
    for name in headers:
        (tmp_path / name / debian.COMPILER_LINK).symlink_to(tmp_path / "compilers/x")
    shared = ["compiler", "headers", "source"]
    everything = {"a": [*shared, "vmlinux"], "b": shared}
    assert listed() == everything
    assert "a (1): compiler, headers, source, vmlinux" in try_plugsched("cache").stdout

    assert "has no kernel c" in try_plugsched("prune", "--kernel", "a", "--kernel", "c").stderr
    assert list(tmp_path.glob("unedited/*"))
    assert "Freed" in try_plugsched("prune").stdout
    assert listed() == everything and not list(tmp_path.glob("unedited/*"))
    try_plugsched("prune", "--kernel", "a")
    assert listed() == {"b": shared} and (tmp_path / "compilers/x").exists()

    for name in (f"debian/{debian.SOURCE_USER}c_1", "bundles/0123456789ab"):
        (tmp_path / name).mkdir()
    try_plugsched("prune", "--kernel", "b", "--kernel", "damaged")
    assert listed() == {"c": ["source"]} and (tmp_path / "debian/linux-source-6.12_1").exists()
    try_plugsched("prune", "--kernel", "c")
    assert list(tmp_path.glob("*/*")) == [tmp_path / "downloads/mine"]


def test_a_cache_in_use_is_not_pruned(tmp_path, monkeypatch):
    monkeypatch.setenv("SCHEDKIT_CACHE", str(tmp_path))
    used = host.cache("unedited", "0123456789ab")
    done = try_plugsched("prune")
    assert (done.returncode, "Another command is using" in done.stderr) == (75, True)
    assert used.exists()
