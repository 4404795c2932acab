"""The members of a zip, found by `zipfile` and read by range."""

import stat
import struct
import zipfile
import zlib
from contextlib import suppress

from hvd_data.storage.errors import StorageError
from hvd_data.storage.formats.members import (
    PLAIN,
    ZIP_DEFLATED,
    ZIP_STORED,
    Contents,
    Member,
    tidy,
)
from hvd_data.storage.stores.access import OpenFile

_LOCAL_HEADER = struct.Struct("<4s22xHH")  # the signature, and the lengths of two fields
_LONGEST_HEADER = _LOCAL_HEADER.size + 2 * 0xFFFF
_ENCRYPTED, _UTF8 = 1, 1 << 11
_CODINGS = {zipfile.ZIP_STORED: ZIP_STORED, zipfile.ZIP_DEFLATED: ZIP_DEFLATED}


def read_zip(file: OpenFile, is_near: bool) -> Contents:
    """Only a member's own header says where its data begins.

    It is read now if the file `is_near`, so that the core can read stored members by itself.
    """
    entries = sorted(_directory(file), key=lambda entry: entry.header_offset)
    ends = [*(entry.header_offset for entry in entries[1:]), file.size]
    found = Contents()
    for entry, end in zip(entries, ends, strict=False):
        raw = _name(entry)
        name, start = tidy(raw), entry.header_offset
        if raw.endswith(b"/"):
            found.folders.append(name)
            continue
        if stat.S_ISLNK(entry.external_attr >> 16):
            found.loose_links.append(name)
            continue
        _check(file, entry, end)
        coding = _CODINGS[entry.compress_type]
        length = min(end - start, entry.compress_size + _LONGEST_HEADER)
        if is_near and coding == ZIP_STORED:
            skipped = _header_length(file.at(start, _LOCAL_HEADER.size))
            if skipped and skipped + entry.file_size <= length:
                start, length, coding = start + skipped, entry.file_size, PLAIN
        found.members.append(Member(name, start, length, entry.file_size, coding, entry.CRC))
    return found


def unzipped(span: bytes, coding: int, size: int, checksum: int) -> bytes | None:
    """A member's bytes, from its header and data. None if they are damaged."""
    data = memoryview(span)[_header_length(span) :]
    try:
        if coding == ZIP_STORED:
            content = bytes(data[:size])
        else:
            content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, size + 1)
    except zlib.error:
        return None
    return content if len(content) == size and zlib.crc32(content) == checksum else None


def _directory(file: OpenFile) -> list[zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError, struct.error) as error:
        for cause in (error, error.__context__):
            if isinstance(cause, StorageError):  # zipfile takes any OSError for a bad file
                raise cause from None
        raise StorageError(
            f"{file.name} is cut short or damaged, or is no zip: {error}. Copy or write it again"
        ) from None


def _check(file: OpenFile, entry: zipfile.ZipInfo, end: int) -> None:
    if entry.flag_bits & _ENCRYPTED:
        fault = "is encrypted. Unpack the zip with its password, and use that or a plain zip of it"
    elif entry.compress_type not in _CODINGS:
        fault = f"is packed by method {entry.compress_type}. Write the zip again with `zip -0`"
    elif not 0 <= entry.header_offset <= end - entry.compress_size or end > file.size:
        fault = f"claims {entry.compress_size:,} bytes that are not there. Copy the zip again"
    else:
        return
    raise StorageError(f"{entry.filename!r} in {file.name} {fault}")


def _header_length(data: bytes) -> int:
    if len(data) < _LOCAL_HEADER.size:
        return 0
    signature, name, extra = _LOCAL_HEADER.unpack_from(data)
    return _LOCAL_HEADER.size + name + extra if signature == b"PK\x03\x04" else 0


def _name(entry: zipfile.ZipInfo) -> bytes:
    """Many programs write UTF-8 without saying so, which `zipfile` reads as code page 437."""
    name = entry.filename
    if entry.create_system == 0:  # Windows
        name = name.replace("\\", "/")
    if not entry.flag_bits & _UTF8:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.encode()
