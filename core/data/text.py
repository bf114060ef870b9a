"""A file's bytes and text, within the stated limit on size."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bs4.dammit import UnicodeDammit

from rootmesh.core import limits
from rootmesh.core.errors import InputError

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def read_bytes(path: Path) -> bytes:
    """The file's content, unpacked if it is compressed."""
    try:
        _check_size(path, path.stat().st_size)
        content = bytearray()
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            while piece := file.read(1 << 24):
                content += piece
                _check_size(path, len(content))
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    return bytes(content)


def _check_size(path: Path, size: int) -> None:
    if size > limits.FILE_BYTES:
        raise InputError(
            f"{path} holds more than the limit of {limits.FILE_BYTES:,} bytes. "
            "Split it into a file per agent, or drop unused columns."
        )


def decode(content: bytes, origin: str, encoding: str | None) -> str:
    """The text, with plain line ends."""
    if not content:
        return ""
    try:
        text = (
            content.decode(encoding)
            if encoding
            else UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup
        )
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{origin} cannot be read with `encoding` {encoding!r}: {error}") from None
    if text is None or "\0" in text:
        raise InputError(
            f"{origin} is not a table in text, xlsx or Parquet form. "
            'If it is text, name its encoding, as in encoding = "utf-16-le".'
        )
    # Joined files keep their inner byte-order marks, and DOS programs end with Ctrl-Z.
    text = text.replace("\ufeff", "").removesuffix("\x1a")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
