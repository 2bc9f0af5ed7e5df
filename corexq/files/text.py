"""From a file, gzipped or not, to its bytes and its text."""

import codecs
import gzip
import math
import os
import re
import zlib
from contextlib import suppress
from pathlib import Path

import charset_normalizer
import pyarrow as pa

from corexq.files.notes import Notes, shorten
from corexq.stream.limits import require_memory

FilePath = str | os.PathLike[str]
# In order of preference. Given more to choose from, detectors misread short Western files.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
MAX_UNPACKED_BYTES = 500_000_000  # more than this is better read in parts
# Other alphabets read as cp1252 give whole words of accents, and Polish gives signs inside words.
_FOREIGN_WORD = re.compile(r"[^\x00-\x7f]{0,3}[À-ÿ][^\x00-\x7f]{2,}|(?<=[a-z])[³¹¿¾±¶](?=[a-z])")
_BYTES_PER_BYTE = 6  # the least that parsing takes: the bytes, the text and its cells
_SAMPLE_CHARACTERS = 200_000
IN_PARTS = "A Parquet file of any size is read a part at a time."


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
    place = Path(path).expanduser()
    if place.suffix.lower() != ".gz":
        require_memory(2 * place.stat().st_size, f"Reading {path}", IN_PARTS)
        return place.read_bytes()
    with gzip.open(place) as file:
        try:
            # Measured first, so that a refusal takes no memory. The size in the file may lie.
            require_unpacked_size(path, file.seek(MAX_UNPACKED_BYTES + 1))
            file.rewind()
            return file.read()
        except (OSError, EOFError, zlib.error) as error:
            raise ValueError(f"{path} is not a whole gzip file: {error}.") from error


def require_unpacked_size(path: FilePath, n_bytes: int) -> None:
    """Refuse a compressed file that is too large once unpacked."""
    if n_bytes > MAX_UNPACKED_BYTES:
        raise ValueError(
            f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**6} MB. "
            f"Unpack it yourself if you trust it. {IN_PARTS}"
        )
    require_memory(2 * n_bytes, f"Unpacking {path}", IN_PARTS)


def arrow_buffer(data: bytes) -> pa.Buffer:
    """A copy that Arrow owns. Its threads abort the process if they free Python's bytes at exit."""
    buffer = pa.allocate_buffer(len(data))
    pa.FixedSizeBufferWriter(buffer).write(data)
    return buffer


def as_one_cell(text: pa.Buffer) -> pa.Array:
    """A text in the form that Arrow's functions take, without a copy."""
    offsets = pa.array([0, text.size], pa.int64()).buffers()[1]
    return pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, text])


def read_text(path: FilePath, encoding: str | None, notes: Notes) -> str:
    """The file's text, without a byte-order mark."""
    return str(read_utf8(path, encoding, notes), "utf-8")


def read_utf8(path: FilePath, encoding: str | None, notes: Notes) -> pa.Buffer:
    """The same in UTF-8. To decode and encode a whole table takes as long as to parse it."""
    data = _read_buffer(path)
    if encoding is None:
        with suppress(pa.ArrowInvalid):
            as_one_cell(data).validate(full=True)
            return data[3:] if bytes(data[:3]) == codecs.BOM_UTF8 else data
    return arrow_buffer(_decoded(bytes(data), path, encoding, notes).encode())


def _read_buffer(path: FilePath) -> pa.Buffer:
    """`read_bytes` into Arrow's memory, with no copy unless the file is packed or a pipe."""
    place = Path(path).expanduser()
    if place.suffix.lower() == ".gz" or not place.is_file():
        content = read_bytes(path)
        require_memory(_BYTES_PER_BYTE * len(content), f"Reading {path}", IN_PARTS)
        return arrow_buffer(content)
    size = place.stat().st_size
    require_memory(_BYTES_PER_BYTE * size, f"Reading {path}", IN_PARTS)
    with place.open("rb") as file:
        data = pa.allocate_buffer(size)
        return data[: file.readinto(data)]


def _decoded(data: bytes, path: FilePath, encoding: str | None, notes: Notes) -> str:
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
        _refuse_garbled(str(reading)[:_SAMPLE_CHARACTERS], path)
        notes.add("The text was read as cp1252. If letters look wrong, give the encoding.")
    return str(reading)


def _refuse_garbled(text: str, path: FilePath) -> None:
    words = _FOREIGN_WORD.findall(text)
    if sum(map(len, words)) > 0.2 * sum(not letter.isascii() for letter in text) and len(words) > 1:
        raise ValueError(
            f'{path} is not UTF-8, and as cp1252 it has words such as "{shorten(words[0], 12)}". '
            "Give its encoding (--encoding on the command line), such as cp1251 for Russian, "
            "cp1250 for Polish, cp1253 for Greek, gb18030, shift_jis, or cp1252 if that is right."
        )
