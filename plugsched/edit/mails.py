# SPDX-License-Identifier: GPL-2.0
"""Get at the text of a patch file: undo what editors and mailers have done to it."""

import codecs
import email
import re
from contextlib import suppress
from dataclasses import dataclass
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from typing import Any

from plugsched.base.errors import Error

MAX_SUBJECT = 200

_MAX_HEADER, _MAX_DEPTH = 2000, 10

# The first line of a mail in an mbox. No line of a diff looks like it.
_SEPARATOR = re.compile(rb"^From \S+ .{0,200}\d\d:\d\d.{0,200}\n", re.MULTILINE)
_HEADER = re.compile(rb"(?!Index:)[A-Za-z][\w-]*: ")
_COLOUR = re.compile(rb"\x1b\[[\d;:]*[mK]")
_COLOURED_HEADER = re.compile(rb"\x1b\[[\d;:]*m(?:@@ -\d|diff --git )")
_CRLF = re.compile(rb"(?<!\r)\r+\n")  # a second conversion doubles the CR
_HEADER_AFTER_CR = re.compile(rb"\r(?:@@ -\d|--- |diff --git |rename to )")


@dataclass(frozen=True)
class Mail:
    subject: str  # empty for a bare diff
    text: str


class _Part(Message):
    """Bounds what the email package takes quadratic time over: long headers and deep nesting."""

    depth = 0

    def set_raw(self, name: str, value: str) -> None:
        super().set_raw(name, value[:_MAX_HEADER])

    def attach(self, payload: Any) -> None:
        payload.depth = self.depth + 1
        if payload.depth > _MAX_DEPTH:
            raise Error(f"its MIME parts are nested more than {_MAX_DEPTH} deep")
        super().attach(payload)


def _plain(data: bytes) -> bytes:
    """In UTF-8, without colours, and with LF for each line end.

    Colour codes and lone CRs go only if the diff's own headers have them. Otherwise they are
    part of a line, as in a string constant.
    """
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    if _COLOURED_HEADER.search(data):
        data = _COLOUR.sub(b"", data)
    data = _CRLF.sub(b"\n", data.removeprefix(codecs.BOM_UTF8))
    return data.replace(b"\r", b"\n") if _HEADER_AFTER_CR.search(data) else data


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape").removesuffix("\r")


def _subject(message: Message) -> str:
    """With its tags. The rich parser of the email package fails on some odd headers."""
    header = message.get("Subject", "")
    with suppress(ValueError, LookupError, HeaderParseError):
        parts = (
            part.decode("utf-8" if charset in (None, "unknown-8bit") else str(charset), "replace")
            if isinstance(part, bytes)
            else part
            for part, charset in decode_header(header)
        )
        header = "".join(parts)
    return " ".join(str(header).encode(errors="replace").decode().split())


def _mail(data: bytes) -> Mail:
    if not _HEADER.match(data):
        return Mail("", _text(data))
    try:
        message = email.message_from_bytes(data, _Part)
    except (ValueError, TypeError):  # as for a boundary in a character set that cannot be
        raise Error("its Content-Type header is mangled") from None
    subject = _subject(message)
    # A cover letter may show how the series has changed, as a diff.
    parts = () if re.match(r"\[[^]]*\b0+/\d+\]", subject) else message.walk()
    bodies = (part.get_payload(decode=True) for part in parts)
    texts = (_text(_plain(body)).removesuffix("\n") for body in bodies if isinstance(body, bytes))
    return Mail(re.sub(r"^(\[[^]]*\] *)+", "", subject)[:MAX_SUBJECT], "\n".join(texts) + "\n")


def split(data: bytes) -> list[Mail]:
    """The mails of an mbox, in its order. Anything else is one mail."""
    return [_mail(part) for part in _SEPARATOR.split(_plain(data)) if part.strip()]
