"""The file that the rows come from, as lines of text."""

import codecs
import hashlib
import io
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from jobyard import limits
from jobyard.errors import Invalid
from jobyard.names import quoted

LINE_CHARS = 4 * limits.MIB

_UNDECODED = re.compile("[\ud800-\udfff]")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Source:
    def __init__(self, file: IO[bytes], name: str = "", encoding: str | None = None) -> None:
        self._file, self.suffix = file, Path(name).suffix.lower()
        self.size = file.seek(0, io.SEEK_END)
        file.seek(0)
        start = file.read(4)
        if start in _WORKBOOKS:
            raise Invalid("this is a workbook or an archive, not text: save the sheet as CSV")
        file.seek(0)
        readable: Any = file
        self.digest = hashlib.file_digest(readable, "sha256").digest()
        file.seek(0)
        marked_wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        self._encoding = encoding or ("utf-16" if marked_wide else "utf-8")
        try:
            self._text = io.TextIOWrapper(readable, self._encoding, errors="surrogateescape")
        except LookupError:
            raise Invalid(f"--encoding: {quoted(encoding)} is unknown: give one like cp1252") from None

    @property
    def position(self) -> int:
        return self._file.tell()

    def lines(self) -> Iterator[str]:
        """Each ends in a line feed, whatever the file ends it with. They can be read once."""
        advice = "save the file as UTF-8, or name its encoding, as in --encoding cp1252"
        number = 0
        try:
            while line := self._text.readline(LINE_CHARS):
                number += 1
                if len(line) == LINE_CHARS:
                    raise Invalid(f"line {number}: it is far past the limit of 256 KiB for a job's arguments")
                if not line.isascii() and (bad := _UNDECODED.search(line)):
                    where = f"line {number}, character {bad.start() + 1}"
                    raise Invalid(f"{where}: the text is not {self._encoding}: {advice}")
                # Files that were joined have a byte order mark where each begins.
                yield line.removeprefix("\ufeff")
        except UnicodeError:
            raise Invalid(f"from line {number + 1}: the text is not {self._encoding}: {advice}") from None


@contextmanager
def open_source(name: str, encoding: str | None) -> Iterator[Source]:
    """`-` is standard input. A pipe is copied to a temporary file, since its digest comes before its rows."""
    with ExitStack() as stack:
        try:
            file: IO[bytes] = sys.stdin.buffer if name == "-" else stack.enter_context(Path(name).open("rb"))
            if name == "-" or not file.seekable():
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, copy)
                file = copy
            source = Source(file, name, encoding)
        except OSError as error:
            raise Invalid(f"{quoted(name)} cannot be read: {error.strerror}") from None
        yield source
