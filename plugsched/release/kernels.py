# SPDX-License-Identifier: GPL-2.0
"""The kernels of a release, and a workspace for each."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast

from plugsched.author import workspace
from plugsched.author.bundle import transfer
from plugsched.author.workspace import Workspace
from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.kernel import find
from plugsched.kernel.vmlinux import Vmlinux

FORMAT = 1
MAX_KERNELS = 200
_MAX_BYTES = 1 << 20

Kind = Literal["kernels", "bundles", "builds"]
_KINDS: tuple[Kind, ...] = ("kernels", "bundles", "builds")
_EXAMPLE = 'Write format = 1 and, on the next line, kernels = ["6.12.122+deb12-amd64"].'


@dataclass(frozen=True)
class Given:
    kind: Kind
    text: str  # a release, or a path


def parse(path: Path, data: bytes) -> list[Given]:
    """Paths count from the file's directory."""
    try:
        table = tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise Error(f"{path} is not UTF-8. Save it in that encoding.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Error(f"{path} is not TOML: {error}. {_EXAMPLE}") from None

    version = table.pop("format", None)
    if type(version) is not int or version < 1:
        raise Error(f"{path} does not state its format. {_EXAMPLE}")
    if version > FORMAT:
        raise Error(f"{path} is for a newer plugsched. Upgrade this one.")
    found = []
    for kind, entries in table.items():
        if kind not in _KINDS:
            raise Error(f"{path} has the unknown key {kind!r}. Use {', '.join(_KINDS)}.")
        if not isinstance(entries, list) or not all(
            isinstance(e, str) and e.isprintable() and e for e in entries
        ):
            raise Error(f"In {path}, {kind} is not a list of names in quotes. {_EXAMPLE}")
        texts = entries if kind == "kernels" else [str(path.parent / name) for name in entries]
        found += [Given(cast(Kind, kind), text) for text in texts]
    if not found:
        raise Error(f"{path} names no kernel. {_EXAMPLE}")
    return found


def read(path: Path) -> list[Given]:
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise Error(f"{path} is over {_MAX_BYTES >> 20} MiB. Give a list of kernels.")
    return parse(path, data)


def workspace_for(given: Given) -> Workspace:
    """An unedited one, which the cache keeps."""
    if given.kind == "kernels":
        target, source = find.kernel(given.text)
    elif not Path(given.text).exists():
        raise Error(f"{given.text} does not exist. Correct its path.")
    elif given.kind == "bundles":
        target, source = transfer.open_(Path(given.text))
    else:
        target, source = find.kernel(None, Path(given.text))
    target.check()

    def fill(new: Path) -> None:
        workspace.create(new / "tree", target, source.resolve())

    places = map(str, (target.kbuild, target.vmlinux, source.resolve()))
    key = host.digest(str(workspace.FORMAT), Vmlinux(target.vmlinux).build_id, *places)
    return workspace.load(host.cached(host.cache("workspaces") / key, fill) / "tree")
