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

MAX_SUBJECT = 200

# The first line of a mail in an mbox. No line of a diff looks like it.
_SEPARATOR = re.compile(rb"^From \S+ .*\d\d:\d\d.*\n", re.MULTILINE)
_HEADER = re.compile(rb"(?!Index:)[A-Za-z][\w-]*: ")


@dataclass(frozen=True)
class Mail:
    subject: str  # empty for a bare diff
    text: str


def _text(data: bytes) -> str:
    """Kernel source has no carriage returns, so none is meant."""
    return data.replace(b"\r\n", b"\n").decode(errors="surrogateescape").removesuffix("\r")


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
    return " ".join(str(header).split())


def _mail(data: bytes) -> Mail:
    if not _HEADER.match(data):
        return Mail("", _text(data))
    message = email.message_from_bytes(data)
    subject = _subject(message)
    # A cover letter may show how the series has changed, as a diff.
    parts = () if re.match(r"\[[^]]*\b0+/\d+\]", subject) else message.walk()
    bodies = (part.get_payload(decode=True) for part in parts)
    texts = (_text(body).removesuffix("\n") for body in bodies if isinstance(body, bytes))
    return Mail(re.sub(r"^(\[[^]]*\] *)+", "", subject)[:MAX_SUBJECT], "\n".join(texts) + "\n")


def split(data: bytes) -> list[Mail]:
    """The mails of an mbox, in its order. Anything else is one mail."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    data = data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return [_mail(part) for part in _SEPARATOR.split(data) if part.strip()]
