"""A file's bytes and text, within the stated limit on size."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bs4.dammit import EncodingDetector, UnicodeDammit

from rootmesh.core import limits
from rootmesh.core.errors import InputError

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_LEAST_LINES = 500
"""A piece has a cost for each column, so those of a wide table must be longer."""
_LONGEST_PIECE = 1 << 24


@contextmanager
def opened(path: Path) -> Iterator[io.BufferedReader]:
    """The file, unpacked as it is read if it is compressed."""
    try:
        opener = _OPENERS.get(path.suffix.lower())
        check_size(path, path.stat().st_size)
        with (opener or open)(path, "rb") as file:
            if opener:  # Seeking unpacks without keeping anything.
                check_size(path, file.seek(limits.FILE_BYTES + 1))
                file.seek(0)
            yield file
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}") from error


def read_bytes(path: Path) -> bytes:
    with opened(path) as file:
        return file.read()


def plain_suffix(path: Path) -> str:
    """The suffix that the file has when it is unpacked."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


def check_size(origin: object, size: int) -> None:
    if size > limits.FILE_BYTES:
        raise InputError(
            f"{origin} holds more than the limit of {limits.FILE_BYTES:,} bytes. "
            "Split it into a file per agent, or drop unused columns."
        )


def text_pieces(
    file: io.BufferedReader, origin: str, encoding: str | None, size: int
) -> Iterator[tuple[str, bool]]:
    """The text in whole rows of about `size` bytes, each with whether it is the last."""
    encoding = encoding or EncodingDetector.strip_byte_order_mark(file.peek(4))[1]
    blocks = iter(lambda: file.read(size), b"")
    if encoding:  # In UTF-16 a line cannot be cut off as bytes.
        blocks = (text.encode() for text in codecs.iterdecode(blocks, encoding))
    held = b""
    try:
        for block in blocks:
            # A short block ends the file. It joins the one before, where footnotes may begin.
            if 2 * len(block) > size and (end := _end_of_rows(held, origin)):
                yield decode(held[:end], origin, encoding and "utf-8"), False
                held = held[end:]
            held += block
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{origin} cannot be read with `encoding` {encoding!r}: {error}") from None
    yield decode(held, origin, encoding and "utf-8"), True


def _end_of_rows(content: bytes, origin: str) -> int:
    """Where the last whole row ends, or 0 if more should be read first."""
    mark = b"\n" if b"\n" in content else b"\r"
    end = content.rfind(mark) + 1
    if len(content) < _LONGEST_PIECE:
        inside_quotes = content.count(b'"', 0, end) % 2
        return 0 if inside_quotes or content.count(mark) < _LEAST_LINES else end
    if not end:
        raise InputError(f"{origin} has no line ends. Write a row on each line.")
    return end


def decode(content: bytes, origin: str, encoding: str | None) -> str:
    """The text, with plain line ends and one NUL for each run of them."""
    if not content:
        return ""
    known = [encoding] if encoding else []
    text = UnicodeDammit(content, known, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    # Joined files keep their inner byte-order marks, and DOS programs end with Ctrl-Z.
    text = text.replace("\ufeff", "").rstrip("\x1a")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        text, runs = re.subn("\0+", "\0", text)
        # A power cut leaves only one here and there.
        if 4 * (runs - 1) > text.count("\n") or re.search("[\1-\6]", text):
            raise InputError(
                f"{origin} is not a table in text, xlsx or Parquet form. "
                'If it is text, name its encoding, as in encoding = "utf-16-le".'
            )
    return text
