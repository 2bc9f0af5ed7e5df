"""From a file, gzipped or not, to its bytes and its text."""

import gzip
import math
import os
import zlib
from pathlib import Path

import charset_normalizer
import pyarrow as pa

from corexq.files.notes import Notes

FilePath = str | os.PathLike[str]
# In order of preference. Given more to choose from, detectors misread short Western files.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def suffix_of(path: FilePath) -> str:
    """The suffix that tells the format: ".csv" for "Survey.CSV.gz"."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def visible_files(folder: Path) -> list[Path]:
    """The files of a folder and its subfolders in order of name, without the hidden ones."""
    return [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file() and not any(p.startswith(".") for p in file.relative_to(folder).parts)
    ]


def read_bytes(path: FilePath) -> bytes:
    """The file's content, unpacked if its name ends in .gz."""
    data = Path(path).expanduser().read_bytes()
    try:
        return gzip.decompress(data) if Path(path).suffix.lower() == ".gz" else data
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}.") from error


def arrow_buffer(data: bytes) -> pa.Buffer:
    """A copy that Arrow owns. Its threads abort the process if they free Python's bytes at exit."""
    stream = pa.BufferOutputStream()
    stream.write(data)
    return stream.getvalue()


def read_text(path: FilePath, encoding: str | None, notes: Notes) -> str:
    """The file's text, without a byte-order mark."""
    data = read_bytes(path)
    if encoding is not None:
        try:
            return data.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"Cannot read {path} with encoding {encoding!r}: {error}.") from error
    # Tables look like noise to a detector, so no reading is rejected for being untidy.
    readings = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not readings:
        raise ValueError(
            f"{path} is not text in UTF-8, UTF-16 or cp1252. If it is text, give its encoding."
        )
    reading = min(readings, key=lambda each: _ENCODINGS.index(each.encoding))
    if reading.encoding == "cp1252":
        notes.add("The text was read as cp1252. If letters look wrong, give the encoding.")
    return str(reading)
