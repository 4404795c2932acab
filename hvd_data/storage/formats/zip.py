"""The members of a zip, found by `zipfile` and read by range."""

import re
import stat
import struct
import zipfile
import zlib
from contextlib import suppress

import deflate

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
LONGEST_START = _LONGEST_HEADER + 4096  # of a member: enough for its first bytes
_EXTRA_FIELD, _UNICODE_NAME = struct.Struct("<HH"), 0x7075  # a field's tag and length
# In code pages of two bytes a letter, the second may be a backslash.
_DOUBTFUL = re.compile(rb"[\x80-\xff].*[/\\]", re.DOTALL)
_ENCRYPTED, _UTF8 = 1, 1 << 11
_CODINGS = {zipfile.ZIP_STORED: ZIP_STORED, zipfile.ZIP_DEFLATED: ZIP_DEFLATED}


def read_zip(file: OpenFile, is_near: bool, encoding: str | None = None) -> Contents:
    """Only a member's own header says where its data begins.

    It is read now if the file `is_near`, so that the core can read stored members by itself.
    `encoding` is that of names which the zip does not give in Unicode.
    """
    entries = sorted(_directory(file), key=lambda entry: entry.header_offset)
    ends = [*(entry.header_offset for entry in entries[1:]), file.size]
    found = Contents()
    for entry, end in zip(entries, ends, strict=False):
        raw = _name(file, entry, encoding)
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


def unzipped(span: bytes, coding: int, size: int, checksum: int) -> bytes | bytearray | None:
    """A member's bytes, from its header and data. None if they are damaged."""
    data = memoryview(span)[_header_length(span) :]
    try:
        is_stored = coding == ZIP_STORED or not size
        content = bytes(data[:size]) if is_stored else deflate.deflate_decompress(data, size)
    except deflate.DeflateError:
        return None
    return content if len(content) == size and deflate.crc32(content) == checksum else None


def unzipped_start(span: bytes, coding: int, size: int) -> bytes:
    """The first bytes of a member, from the start of its span."""
    data = span[_header_length(span) :]
    with suppress(zlib.error):
        if coding == ZIP_DEFLATED:
            return zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, size)
    return data[:size]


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


def _name(file: OpenFile, entry: zipfile.ZipInfo, encoding: str | None) -> bytes:
    name = entry.orig_filename.partition("\0")[0]
    if not entry.flag_bits & _UTF8 and not name.isascii():
        raw = name.encode("cp437")  # as `zipfile` read it
        name = _unicode_field(entry.extra, raw) or _decoded(file, raw, encoding)
    is_from_windows = entry.create_system in (0, 10, 11, 14)
    return (name.replace("\\", "/") if is_from_windows else name).encode()


def _unicode_field(extra: bytes, raw: bytes) -> str | None:
    """Info-ZIP's, which holds only for the name whose checksum it has."""
    at = 0
    while at + _EXTRA_FIELD.size <= len(extra):
        tag, length = _EXTRA_FIELD.unpack_from(extra, at)
        at += _EXTRA_FIELD.size + length
        field = extra[at - length : at]
        if tag == _UNICODE_NAME and field[:5] == struct.pack("<BI", 1, zlib.crc32(raw)):
            with suppress(UnicodeError):
                return field[5:].decode()
    return None


def _decoded(file: OpenFile, raw: bytes, encoding: str | None) -> str:
    """Many programs write UTF-8 without saying so. Windows writes its own code page."""
    try:
        return raw.decode(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"storage_options has the unknown encoding {encoding!r}") from None
    except UnicodeError:
        if encoding is None and not _DOUBTFUL.search(raw):
            return raw.decode("cp437")  # only the file's own name is in doubt, and no class
    raise StorageError(
        f"{file.name} has the name {raw!r:.80}, which is not in {encoding or 'UTF-8'}. Name the "
        "code page of the machine that wrote it, as in storage_options={'encoding': 'cp932'}: "
        "cp932 is Japanese, gbk and big5 Chinese, cp949 Korean, cp866 Russian, cp850 Western "
        "European and cp437 American"
    )
