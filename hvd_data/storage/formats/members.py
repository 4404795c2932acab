"""What archives have in common, and telling them apart."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from hvd_data.storage.errors import StorageError
from hvd_data.storage.stores.access import OpenFile

# How a member's span becomes its bytes. Indexes hold these numbers.
PLAIN, ZIP_STORED, ZIP_DEFLATED = range(3)
ABSENT, IN_GROUP = -1, -2  # in place of a length: no bytes, or only within a Parquet row group

_COMPRESSORS = {b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}  # which Python lacks
_IDLE_PARTS = re.compile(rb"(?:^|(?<=/))(?:\.(?:/|$)|/)")


class Member(NamedTuple):
    name: bytes
    start: int
    length: int  # in the archive
    size: int  # once unpacked
    coding: int = PLAIN
    checksum: int = 0


@dataclass
class Contents:
    members: list[Member] = field(default_factory=list)
    folders: list[bytes] = field(default_factory=list)
    loose_links: list[bytes] = field(default_factory=list)  # to no file of the archive


def tidy(name: bytes) -> bytes:
    """Without `./` and spare slashes."""
    return _IDLE_PARTS.sub(b"", name).rstrip(b"/")


def kind_of(file: OpenFile) -> str | None:
    """By the content: a tar, zip or parquet."""
    start = file.at(0, 512)
    if start[257:262] == b"ustar" or start == bytes(512):
        return "tar"
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "zip"
    if start.startswith(b"PAR1"):
        return "parquet"
    for signature, program in _COMPRESSORS.items():
        if start.startswith(signature):
            raise StorageError(
                f"{file.name} is compressed with {program}, which cannot be unpacked here. "
                f"Decompress it to a plain tar (`{program} -d`); images take hardly more room"
            )
    suffix = file.name.lower().rpartition(".")[2]
    return suffix if suffix in ("tar", "zip", "parquet") else None  # its reader says what is wrong
