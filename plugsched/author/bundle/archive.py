# SPDX-License-Identifier: GPL-2.0
"""The bundle as a file: a tar archive in xz, whose first member describes it.

xz keeps a SHA-256 checksum of each block, and so notices damage anywhere.
"""

import io
import json
import lzma
import os
import shutil
import subprocess
import tarfile
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import Any

from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.base.files import Link

FORMAT = 1
MANIFEST = "bundle.json"
MAX_BYTES, MAX_UNPACKED, MAX_MEMBERS, _MAX_MANIFEST = 512 << 20, 2 << 30, 100_000, 1 << 16
_XZ = ("xz", "--threads=0", "--check=sha256", "--x86", "--lzma2=preset=6,dict=64MiB")

Members = Mapping[str, Path | Link]


def write(path: Path, manifest: Mapping[str, Any], members: Members) -> None:
    """Files with the same content are stored once."""
    env, first_with = host.environment(inherit=False), dict[tuple[bytes, int], str]()

    def add(name: str, data: bytes, mode: int = 0o644) -> None:
        member = tarfile.TarInfo(name)
        first = first_with.setdefault((sha256(data).digest(), mode), name)
        if first == name:
            member.size = len(data)
        else:
            member.type, member.linkname = tarfile.LNKTYPE, first
        member.mode = mode
        tar.addfile(member, io.BytesIO(data))

    with (
        path.open("wb") as output,
        subprocess.Popen(_XZ, stdin=subprocess.PIPE, stdout=output, env=env) as xz,
        tarfile.open(fileobj=xz.stdin, mode="w|") as tar,
    ):
        add(MANIFEST, json.dumps({"format": FORMAT, **manifest}, indent=2).encode())
        for name, content in sorted(members.items()):
            if isinstance(content, Link):
                member = tarfile.TarInfo(name)
                member.type, member.linkname = tarfile.SYMTYPE, content.target
                tar.addfile(member)
            else:
                add(name, content.read_bytes(), 0o755 if content.stat().st_mode & 0o100 else 0o644)
    if xz.returncode:
        raise Error(f"xz could not write {path}. Free some space, and try again.")


class _Bounded(lzma.LZMAFile):
    """A member's header can ask for any amount, too."""

    def read(self, size: int | None = -1) -> bytes:
        if self.tell() > MAX_UNPACKED:
            raise ValueError(f"it unpacks to more than {MAX_UNPACKED >> 30} GiB")
        return super().read(size)


def _place(root: Path, name: str) -> Path:
    parts = PurePosixPath(name).parts
    if not parts or name.startswith("/") or ".." in parts:
        raise ValueError(f"its path {name!r} leads out of it")
    return root.joinpath(*parts)


def _check_manifest(path: Path, tar: tarfile.TarFile, root: Path) -> None:
    first = tar.next()
    if not first or first.name != MANIFEST or not first.isreg() or first.size > _MAX_MANIFEST:
        raise ValueError(f"it does not begin with {MANIFEST}")
    _copy(tar, first, root / MANIFEST)
    if json.loads((root / MANIFEST).read_bytes())["format"] > FORMAT:
        raise Error(f"{path} was made by a newer plugsched. Upgrade this one.")


def _copy(tar: tarfile.TarFile, member: tarfile.TarInfo, place: Path) -> None:
    content = tar.extractfile(member)
    assert content
    with place.open("xb") as file:
        shutil.copyfileobj(content, file)


def _extract(tar: tarfile.TarFile, root: Path) -> None:
    """Symbolic links come last, so that nothing is written through one."""
    links, count, size = {}, 0, 0
    while member := tar.next():
        place = _place(root, member.name)
        original = _place(root, member.linkname) if member.islnk() else None
        count, size = count + 1, size + (original.stat().st_size if original else member.size)
        if count > MAX_MEMBERS or size > MAX_UNPACKED:
            raise ValueError(f"it has more than {MAX_MEMBERS} files or {MAX_UNPACKED >> 30} GiB")
        place.parent.mkdir(parents=True, exist_ok=True)
        if member.issym():
            links[place] = member
            continue
        if original:
            shutil.copyfile(original, place)
        elif member.isreg():
            _copy(tar, member, place)
        else:
            raise ValueError(f"{member.name!r} is neither a file nor a link")
        place.chmod(0o755 if member.mode & 0o100 else 0o644)
    for place, member in links.items():
        place.symlink_to(member.linkname)
    for place, member in links.items():
        # It must stay inside when the directory is renamed, so it may not go out and in again.
        as_written = os.path.normpath(Path("top", member.name).parent / member.linkname)
        if not (as_written.startswith("top/") and place.resolve().is_relative_to(root)):
            raise ValueError(f"its link {member.name!r} leads out of it")


def refusal(path: Path, cause: object) -> Error:
    return Error(f"{path} is not a whole bundle ({cause}). Fetch it again, or make a new one.")


def key(path: Path) -> str:
    """For the cache."""
    if path.stat().st_size > MAX_BYTES:
        raise refusal(path, f"it is larger than {MAX_BYTES >> 20} MiB")
    return host.digest(path.read_bytes())


def unpack(path: Path, root: Path) -> None:
    """Into the empty directory `root`, which the caller discards after a failure."""
    try:
        with _Bounded(path) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            _check_manifest(path, tar, root)
            _extract(tar, root.resolve())
            while stream.read(1 << 20):  # the last checksum comes after the last member
                pass
    except (EOFError, lzma.LZMAError, tarfile.TarError, ValueError, RuntimeError) as error:
        raise refusal(path, error) from None
    except (KeyError, TypeError):
        raise refusal(path, f"its {MANIFEST} has no format") from None
    except (FileExistsError, FileNotFoundError, IsADirectoryError, NotADirectoryError):
        raise refusal(path, "its paths contradict each other") from None
