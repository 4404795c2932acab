"""What every kind of store answers."""

import hashlib
from itertools import pairwise
from typing import NamedTuple, Protocol

Range = tuple[int, int]  # the first byte, and the one after the last


class Info(NamedTuple):
    size: int
    version: int  # changes with the content; 0 where the store does not tell


class Children(NamedTuple):
    """By their paths from the folder that was listed."""

    folders: list[str]
    files: list[tuple[str, Info]]


class Store(Protocol):
    """A missing file is a `FileNotFoundError`. Safe to call from many threads."""

    def stat(self, address: str) -> Info: ...

    def read(self, address: str, span: Range | None = None) -> tuple[bytes, Info]:
        """The bytes, fewer if the file ends first, and the file as it was at that moment."""

    def read_pieces(self, address: str, edges: list[int]) -> tuple[list[bytes], Info]:
        """The same in one request, cut at each of `edges`, which rise."""

    def children(self, address: str, deep: bool = False) -> Children:
        """Nothing, if there is no such folder."""

    def put(self, path: str, address: str) -> None:
        """Copy a local file there. Readers see all of it or none."""


def cut(data: bytes, edges: list[int]) -> list[bytes]:
    """`data` begins at the first edge."""
    return [data[start - edges[0] : stop - edges[0]] for start, stop in pairwise(edges)]


def version_of(tag: object) -> int:
    """A store's tag, such as an ETag, as a number of 63 bits."""
    if not tag:
        return 0
    digest = hashlib.blake2b(str(tag).strip('"').encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1 | 1
