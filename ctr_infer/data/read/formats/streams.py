"""The bytes of a file, which may be compressed, and the text that they spell."""

import io
import lzma
import re
from collections.abc import Generator
from pathlib import Path
from typing import IO, TextIO, cast
from zipfile import ZipFile

import pyarrow as pa
from charset_normalizer import from_bytes

from ctr_infer.errors import InputError
from ctr_infer.limits import MAX_LINE_BYTES

HEAD_BYTES = 1 << 20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
SAVE_AS = "Save it as UTF-8 CSV or Parquet."


def open_bytes(path: Path) -> IO[bytes]:
    """Decompresses as the name says."""
    suffix = path.suffix.lower()
    if suffix in _CODECS:
        return io.BufferedReader(pa.input_stream(path, compression=_CODECS[suffix]))
    if suffix == ".xz":
        return cast(IO[bytes], lzma.open(path))
    return _unzip(path) if suffix == ".zip" else path.open("rb")


def _unzip(path: Path) -> IO[bytes]:
    with ZipFile(path) as archive:
        names = [x for x in archive.namelist() if not re.match(r"__MACOSX/|.*/$", x)]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files. Unpack it, and name the data.")
        try:
            return archive.open(names[0])
        except RuntimeError as error:  # a password, or a method that Python lacks
            raise InputError(f"{path} has to be unpacked first: {error}.") from None


def not_text(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is not text that can be read: {cause}. {SAVE_AS}")


def read_text(path: Path) -> TextIO:
    """Opens a file in the encoding of its first lines, with every kind of line end as `\\n`."""
    with open_bytes(path) as file:
        head = file.read(HEAD_BYTES) + (rest := file.readline(MAX_LINE_BYTES))
    lines = head[: len(head) // 2 * 2] if rest.endswith(b"\n") else head  # UTF-16 comes in pairs
    # A table is not prose, so the library is to decode it all and judge the language of none.
    match = from_bytes(lines, steps=1, chunk_size=1, threshold=1e9, cp_isolation=ENCODINGS).best()
    if match is None:
        raise not_text(path, "it is not in UTF-8, UTF-16 or Windows-1252")
    return io.TextIOWrapper(open_bytes(path), match.encoding.replace("utf_8", "utf_8_sig"))


def read_lines(path: Path) -> Generator[str, None, None]:
    """Refuses a line that is too long before it has all been read."""
    with read_text(path) as file:
        count = 0
        while block := file.read(1 << 16):
            block += file.readline(MAX_LINE_BYTES + 1)
            if len(block) - 1 - block.rfind("\n", 0, -1) > MAX_LINE_BYTES:
                line = count + block.count("\n", 0, -1) + 1
                raise InputError(
                    f"{path} line {line} is over the limit of {MAX_LINE_BYTES:,} bytes."
                )
            count += block.count("\n")
            yield from io.StringIO(block)
