# SPDX-License-Identifier: GPL-2.0
"""Read a scheduler module's file, which may be damaged or made to deceive."""

import mmap
import os
import re
import stat
import struct
from dataclasses import dataclass, field, replace
from pathlib import Path

from plugsched.base import elf
from plugsched.base.errors import Error, printable
from plugsched.operate import compression

FORMAT = 1
MAX_BYTES = 64 << 20
MAX_NAME = 55  # MODULE_NAME_LEN, less the terminator
NAME = re.compile(rf"[A-Za-z0-9_]{{1,{MAX_NAME}}}")
RELEASE = re.compile(r"[0-9][A-Za-z0-9_.+~-]{0,63}")

_MAX_SECTIONS = 500
_MAX_HEADERS = 1 << 20
_MAX_MODINFO = 1 << 20
_SIGNED = b"~Module signature appended~\n"
_SIGNATURE_LENGTH = struct.Struct(">8xI")  # struct module_signature
_COMMON_NAME = re.compile(rb"\x06\x03\x55\x04\x03[\x0c\x13\x14\x16]([\x01-\x7f])")  # in DER
_BODY = struct.Struct("<4xII4x")  # struct plugsched_body: from dead to end


@dataclass(frozen=True)
class ModuleFile:
    """`name` and `release` are safe in paths and scripts, and all other text is printable."""

    path: Path
    name: str
    release: str
    kernel_build_id: str
    build_id: str  # of the module itself
    format: int
    has_trial: bool
    signer: str | None  # the issuer of the certificate
    patches: list[str]
    changed: list[str] | None  # None if the module does not say
    functions: list[str]
    retired: list[tuple[int, int]] = field(repr=False)  # dead code, as offsets from _text
    data: bytes = field(repr=False)  # unpacked, and with its signature
    is_compressed: bool = False  # in its file
    no_effect: list[str] = field(default_factory=list)  # parts of the edit, each with the reason
    not_derived: list[str] = field(default_factory=list)  # functions
    without: list[str] = field(default_factory=list)  # files and functions, left out on purpose
    config: list[str] = field(default_factory=list)  # as OPTION=VALUE
    has_watchdog: bool = False

    def require_watchdog(self) -> None:
        if not self.has_watchdog:
            raise Error(f"{self.path} is from a plugsched that had no watchdog. Build it again.")


class _Metered(mmap.mmap):
    """Limits what pyelftools reads. It would copy one huge name for each section that has it."""

    left = _MAX_HEADERS

    def read(self, n: int | None = None, /) -> bytes:
        data = super().read(n)
        self.left -= len(data)
        if self.left < 0:
            raise ValueError("its headers are too large")
        return data


def _elf(path: Path, data: bytes) -> elf.File:
    content = _Metered(-1, len(data) or 1)
    content.write(data)
    return elf.parse(path, content, _MAX_SECTIONS)


def _split_signature(data: bytes) -> tuple[bytes, str | None]:
    if not data.endswith(_SIGNED):
        return data, None
    end = len(data) - len(_SIGNED) - _SIGNATURE_LENGTH.size
    (length,) = _SIGNATURE_LENGTH.unpack_from(data, max(end, 0))
    signature = data[max(end - length, 0) : end]
    name = _COMMON_NAME.search(signature)
    signer = signature[name.end() :][: ord(name.group(1))] if name else b""
    return data[: max(end - length, 0)], printable(signer.decode(errors="replace"))


def _modinfo(file: elf.File) -> dict[str, list[str]]:
    section = next((s for s in file.sections if s.name == ".modinfo"), elf.Section(""))
    found: dict[str, list[str]] = {}
    for entry in bytes(section.data[:_MAX_MODINFO]).decode(errors="replace").split("\0"):
        key, _, value = entry.partition("=")
        found.setdefault(key, []).append(printable(value))
    return found


def _variable(file: elf.File, name: str) -> bytes:
    (symbol,) = (symbol for symbol in file.symbols if symbol.name == name)
    return bytes(file.sections[symbol.section].data[symbol.value :][: min(symbol.size, 1 << 20)])


def _describe(path: Path, data: bytes) -> ModuleFile:
    unsigned, signer = _split_signature(data)
    file = _elf(path, unsigned)
    info = _modinfo(file)
    if "plugsched_format" not in info:
        raise Error(f"{path} is no scheduler module. Give one that 'plugsched build' wrote.")
    version = int(info["plugsched_format"][0])
    if version > FORMAT:
        raise Error(f"{path} was built by a newer plugsched. Upgrade this one.")
    if file.size != len(unsigned):
        raise Error(f"{path} has part of a signature, or other data, at its end. Fetch it again.")

    (name,), (vermagic,) = info["name"], info["vermagic"]
    release = vermagic.split(" ")[0]
    if not NAME.fullmatch(name) or not RELEASE.fullmatch(release):
        raise ValueError
    changed, functions = info.get("plugsched_changed"), _variable(file, "plugsched_functions")
    return ModuleFile(
        path,
        name,
        release,
        kernel_build_id=_variable(file, "plugsched_build_id")[:20].hex(),
        build_id=file.build_id(),
        format=version,
        has_trial=any(parameter.startswith("trial:") for parameter in info.get("parm", ())),
        signer=signer,
        # Without that entry, the module has its subjects as GCC emitted them: last first.
        patches=info.get("plugsched_patch", [])[:: 1 if "plugsched_order" in info else -1],
        changed=re.findall(r"[^,]+", changed[0]) if changed else None,
        functions=re.findall(r"[\w.]+", functions.decode("ascii")),
        retired=list(_BODY.iter_unpack(_variable(file, "plugsched_bodies"))),
        data=data,
        no_effect=info.get("plugsched_no_effect", []),
        not_derived=re.findall(r"[^,]+", ",".join(info.get("plugsched_not_derived", ()))),
        without=info.get("plugsched_without", []),
        config=info.get("plugsched_config", []),
        has_watchdog=any(parameter.startswith("watchdog:") for parameter in info.get("parm", ())),
    )


def _unpack(path: Path, data: bytes) -> bytes | None:
    try:
        return compression.unpack(data, MAX_BYTES)
    except compression.TooLarge:
        raise Error(
            f"{path} unpacks to more than {MAX_BYTES >> 20} MiB. "
            "Give one that 'plugsched build' wrote."
        ) from None
    except ValueError as error:
        if data.endswith(_SIGNED):
            raise Error(f"{path} was signed after it was compressed. Sign it first.") from None
        raise Error(f"{path} cannot be unpacked ({error}). Fetch or compress it again.") from None


def parse(path: Path, data: bytes) -> ModuleFile:
    """`data` may be compressed, whatever the file's name."""
    unpacked = _unpack(path, data)
    try:
        if unpacked is None:
            return _describe(path, data)
        return replace(_describe(path, unpacked), is_compressed=True)
    except (ValueError, LookupError, struct.error):
        raise Error(f"{path} is a damaged scheduler module. Fetch or build it again.") from None


def read(path: Path) -> ModuleFile:
    # Without O_NONBLOCK, opening a FIFO would wait.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_BYTES:
            raise Error(
                f"{path} is no regular file of at most {MAX_BYTES >> 20} MiB. "
                "Give one that 'plugsched build' wrote."
            )
        return parse(path, file.read(MAX_BYTES))
