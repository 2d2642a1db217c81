# SPDX-License-Identifier: GPL-2.0
"""Unpack a module that was compressed in one of the three ways that Kbuild knows.

Each library is imported on first use, so that 'plugsched status' does not wait for it.
"""

import ctypes
import errno
from collections.abc import Callable
from typing import Protocol

_XZ_MEMORY = 128 << 20  # 'xz -9' needs half of this
_ZSTD_NO_ROOM = 70  # ZSTD_error_dstSize_tooSmall


class TooLarge(Exception):
    """The content is over the limit. No more than that was unpacked."""


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...

    @property
    def unused_data(self) -> bytes: ...

    def decompress(self, data: bytes, limit: int, /) -> bytes: ...


def _whole_stream(stream: _Decompressor, data: bytes, limit: int, damage: type[Exception]) -> bytes:
    try:
        content = stream.decompress(data, limit + 1)
    except damage as error:
        raise ValueError(error) from None
    if len(content) > limit:
        raise TooLarge
    if not stream.eof or stream.unused_data:
        raise ValueError("other data follows its end" if stream.eof else "it is cut short")
    return content


def _gzip(data: bytes, limit: int) -> bytes:
    import zlib

    return _whole_stream(zlib.decompressobj(16 + zlib.MAX_WBITS), data, limit, zlib.error)


def _xz(data: bytes, limit: int) -> bytes:
    import lzma

    return _whole_stream(lzma.LZMADecompressor(memlimit=_XZ_MEMORY), data, limit, lzma.LZMAError)


def _zstd(data: bytes, limit: int) -> bytes:
    """With the library that kmod uses. A binding would tie our .deb to one version of Python."""
    try:
        library = ctypes.CDLL("libzstd.so.1")
    except OSError:
        missing = "It is needed for .zst files. Install libzstd"
        raise OSError(errno.ELIBACC, missing, "libzstd.so.1") from None
    size_t = ctypes.c_size_t
    library.ZSTD_decompress.restype, library.ZSTD_getErrorName.restype = size_t, ctypes.c_char_p
    content = ctypes.create_string_buffer(limit)
    size = library.ZSTD_decompress(content, size_t(limit), data, size_t(len(data)))
    if library.ZSTD_getErrorCode(size_t(size)) == _ZSTD_NO_ROOM:
        raise TooLarge
    if library.ZSTD_isError(size_t(size)):
        raise ValueError(library.ZSTD_getErrorName(size_t(size)).decode())
    return ctypes.string_at(content, size)


_BY_MAGIC: dict[bytes, Callable[[bytes, int], bytes]] = {
    b"\x1f\x8b": _gzip,
    b"\xfd7zXZ\0": _xz,
    b"\x28\xb5\x2f\xfd": _zstd,
}


def unpack(data: bytes, limit: int) -> bytes | None:
    """None if `data` is not compressed. Damage raises a ValueError that says what it is."""
    found = (read(data, limit) for magic, read in _BY_MAGIC.items() if data.startswith(magic))
    return next(found, None)
