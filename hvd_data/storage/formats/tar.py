"""The members of a tar: ustar, GNU or pax.

`tarfile` takes several times as long, ends quietly at a damaged header or where a cut falls between
members, and reads as much as a header claims.
"""

import posixpath
import re
from collections.abc import Callable
from zlib import adler32

from hvd_data.storage.errors import StorageError
from hvd_data.storage.formats.members import Contents, Member, tidy
from hvd_data.storage.stores.access import OpenFile

BLOCK = 512
_LARGEST_HEADER = 1 << 20
_USUAL_RECORD, _LARGEST_RECORD = 20 * BLOCK, 16 << 20
_OTHER_RECORDS = (*(BLOCK * n for n in (100, 126, 200, 1000)), *(1 << n for n in range(14, 25)))
_REPORT_EVERY = 4 << 20
_MOST_LINKS_IN_A_ROW = 8
_END = bytes(BLOCK)
_FILES, _EXTENSIONS = (b"0", b"\0", b"7"), (b"x", b"X", b"g", b"L", b"K")
_HARD_LINK, _SOFT_LINK, _FOLDER, _SPARSE = b"1", b"2", b"5", b"S"
_PAX_KEY = re.compile(rb"(\d{1,7}) ([^=]+)=")

_Entry = Member | bytes | None  # a file, a soft link's target, or a hard link to nothing


def read_tar(
    file: OpenFile,
    advance: Callable[[int], None],
    within: Member | None = None,
    visit: Callable[[Member], None] | None = None,
) -> Contents:
    """`advance` is told the bytes gone through. `within` is a member that is itself a tar."""
    position, stop = (within.start, within.start + within.length) if within else (0, file.size)
    name = f"{file.name}/{within.name.decode(errors='replace')}" if within else file.name
    found, extended = Contents(), dict[bytes, bytes]()
    links: dict[int, tuple[bytes, bytes]] = {}  # kind and target, by the member's number
    reported = position
    while (header := file.at(position, min(BLOCK, stop - position))) != _END:
        if len(header) < BLOCK:
            raise _cut(name, "it has no end marker")
        kind, start = header[156:157], position + BLOCK
        try:
            size = _checked_size(header, None if kind in _EXTENSIONS else extended.get(b"size"))
            if kind in (_HARD_LINK, _SOFT_LINK, _FOLDER):
                size = 0
            if kind in _EXTENSIONS:
                extended.update(_extension(file, kind, start, size))
        except ValueError as error:
            raise StorageError(
                f"{name} is damaged, or is no tar: the header at byte {position:,} {error}. "
                "Copy or write it again"
            ) from None
        position = start + size + -size % BLOCK
        if kind in _EXTENSIONS:
            continue
        raw = extended.get(b"path") or _name(header)
        path = tidy(raw)
        if start + size > stop:
            raise _cut(name, f"{path!r} claims {size:,} bytes, and {stop - start:,} are left")
        if kind == _SPARSE or any(key.startswith(b"GNU.sparse") for key in extended):
            raise StorageError(f"{name} has the sparse member {path!r}; write it without --sparse")
        if kind == _FOLDER or raw.endswith(b"/"):
            found.folders.append(path)
        elif kind in _FILES:
            found.members.append(Member(path, start, size, size))
            if visit is not None:
                visit(found.members[-1])
        elif kind in (_HARD_LINK, _SOFT_LINK):
            target = extended.get(b"linkpath") or _text(header[157:257])
            links[len(found.members)] = kind, target
            found.members.append(Member(path, -1, 0, 0))
        extended = {}
        if path.endswith(b".tar") and not within:
            reported += size  # told when it is read in its turn
        if position - reported > _REPORT_EVERY:
            advance(position - reported)
            reported = position
    advance(stop - reported)
    rest = stop - position
    if file.at(position, min(rest, _LARGEST_RECORD)).strip(b"\0"):
        raise StorageError(
            f"{name} goes on after an end marker at byte {position:,}: a part is missing, or tars "
            "were joined with `cat`. Copy it again, or join them with `tar --concatenate`"
        )
    if not _is_padding(rest, within.length if within else file.size):
        raise _cut(name, f"its last {rest:,} bytes begin with zeros, as after a stopped download")
    return _with_links_followed(found, links) if links else found


def announces(header: bytes, name: bytes, size: int) -> bool:
    """Whether it is the header of that file. In a tar of tars, `name` has more folders."""
    if len(header) != BLOCK or header[156:157] not in _FILES:
        return False
    return _number(header[124:136]) == size and (b"/" + name).endswith(b"/" + tidy(_name(header)))


def _is_padding(zeros: int, size: int) -> bool:
    """Writers end with two blocks of zeros, and then fill a record: 10 KiB, or `tar -b`'s."""
    spare = zeros - 2 * BLOCK
    return spare < _USUAL_RECORD or any(spare < r and size % r == 0 for r in _OTHER_RECORDS)


def _checked_size(header: bytes, given: bytes | None) -> int:
    # The low half of an Adler-32 is 1 plus the sum of the bytes, for up to 256 of them.
    total = (adler32(header[:256]) & 0xFFFF) + (adler32(header[256:]) & 0xFFFF) - 2
    if _number(header[148:156]) != total - sum(header[148:156]) + 8 * ord(" "):
        raise ValueError("has a wrong checksum")
    size = _number(header[124:136]) if given is None else int(given) if given.isdigit() else -1
    if size < 0:
        raise ValueError("gives no size")
    return size


def _number(field: bytes) -> int:
    if field[0] == 0x80:  # GNU's form for what octal cannot hold
        return int.from_bytes(field[1:], "big")
    try:
        return int(_text(field).strip() or b"0", 8)
    except ValueError:
        return -1


def _text(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _name(header: bytes) -> bytes:
    if header[345] and header[257:263] == b"ustar\0":
        return _text(header[345:500]) + b"/" + _text(header[:100])
    return _text(header[:100])


def _extension(file: OpenFile, kind: bytes, start: int, size: int) -> dict[bytes, bytes]:
    """What a header of that kind says about the next member."""
    if size > _LARGEST_HEADER:
        raise ValueError(f"claims {size:,} bytes, and the limit is 1 MiB")
    data = file.at(start, size)
    if kind in (b"L", b"K"):
        return {b"path" if kind == b"L" else b"linkpath": _text(data)}
    records, position = {}, 0
    while kind != b"g" and (match := _PAX_KEY.match(data, position)):
        position += int(match[1])
        if position <= match.end():
            raise ValueError("has a broken record")
        records[match[2]] = data[match.end() : position - 1]
    return records


def _with_links_followed(found: Contents, links: dict[int, tuple[bytes, bytes]]) -> Contents:
    """As unpacking would, since an appended tar can hold a name twice.

    A hard link is what its target was at that point. A soft link leads to what stands at the end.
    """
    entries: list[_Entry] = []
    standing: dict[bytes, _Entry] = {}
    for number, member in enumerate(found.members):
        entry: _Entry = member
        if number in links:
            kind, target = links[number]
            entry = standing.get(tidy(target)) if kind == _HARD_LINK else target
        entries.append(entry)
        standing[member.name] = entry

    def file_behind(name: bytes, entry: _Entry) -> Member | None:
        for _ in range(_MOST_LINKS_IN_A_ROW):
            if not isinstance(entry, bytes):
                break
            name = posixpath.normpath(posixpath.join(posixpath.dirname(name), entry))
            entry = standing.get(name)
        return entry if isinstance(entry, Member) else None

    loose = [name for name, entry in standing.items() if file_behind(name, entry) is None]
    followed, left_out = Contents([], found.folders, loose), set(loose)
    for member, entry in zip(found.members, entries, strict=True):
        if member.name not in left_out and (file := file_behind(member.name, entry)):
            followed.members.append(file._replace(name=member.name))
    return followed


def _cut(name: str, sign: str) -> StorageError:
    return StorageError(f"{name} is cut short or damaged: {sign}. Copy or write it again")
