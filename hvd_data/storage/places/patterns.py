"""From what users write for their shards (a place, a glob, a brace range, a list) to files."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from itertools import islice
from typing import NamedTuple

from hvd_data.storage.addresses import (
    Address,
    absolute,
    is_web,
    joined,
    normalised,
    scheme_of,
    shown,
    split_query,
)
from hvd_data.storage.errors import AccessDenied, MissingFile
from hvd_data.storage.places.locating import file_info
from hvd_data.storage.stores.access import Stores, in_threads
from hvd_data.storage.stores.contract import Info

MOST_FILES = 1_000_000
_BRACES = re.compile(r"\{(?:(\d+)\.\.(\d+)|([^{},]*(?:,[^{},]*)+))\}")
_WILDCARD = re.compile(r"[*?]|\[[^\]/]+\]")
# Those that cannot be unpacked too, so that they are refused and not passed over.
_SHARD = re.compile(r"\.(parquet|tgz|tar(\.(gz|bz2|xz|zst|lz4))?)$", re.IGNORECASE)
_WORTH_A_LISTING = 32


class Sweep(NamedTuple):
    """What a folder or a glob took in. An empty `pattern` takes any shard."""

    folder: str
    pattern: str
    names: list[str]  # paths from the folder

    def __str__(self) -> str:
        return "/".join(filter(None, (shown(self.folder), self.pattern)))

    def takes(self, name: str) -> bool:
        return _matches(self.pattern, name)


def expanded(files: Address | Iterable[Address]) -> list[str]:
    """Whole addresses, with each brace range written out."""
    entries = [files] if isinstance(files, str | os.PathLike) else list(files)
    if not entries:
        raise ValueError("the list of shards is empty")
    addresses = (one for entry in entries for one in _without_braces(normalised(entry)))
    found = list(islice(map(absolute, addresses), MOST_FILES + 1))
    if len(found) > MOST_FILES:
        raise ValueError(
            f"{shown(found[0])} is the first of more than {MOST_FILES:,} shards, the limit"
        )
    return found


def is_pattern(address: str) -> bool:
    """A glob or a brace range."""
    if os.path.exists(address):
        return False
    base = split_query(absolute(address))[0]
    return bool(_BRACES.search(base) or _at_first_wildcard(base)[1])


def is_shard_name(name: str) -> bool:
    return _matches("", name)


def find_shards(
    stores: Stores, entries: Sequence[str], known: Sequence[str] | None
) -> tuple[list[str], list[Info], list[Sweep]]:
    """`known` are the names in an index, which stand in for a web server's listing."""
    addresses: list[str] = []
    infos: dict[str, Info] = {}
    sweeps: list[Sweep] = []
    listing = cache(lambda folder, deep: dict(stores.of(folder).children(folder, deep).files))
    for entry in entries:
        folder, pattern = _split(stores, entry)
        if folder is None:
            addresses.append(entry)
            continue
        if is_web(folder) and known is not None:
            names = [name for name in known if _matches(pattern, name)]
        else:
            listed = listing(folder, not pattern or "/" in pattern or "**" in pattern)
            names = sorted((name for name in listed if _matches(pattern, name)), key=os.fsencode)
            infos.update((joined(folder, name), listed[name]) for name in names)
        if not names:
            what = "matches no file" if pattern else "does not exist, or holds no .tar or .parquet"
            raise MissingFile(f"{shown(entry)} {what}; check the path")
        sweeps.append(Sweep(folder, pattern, _without_tables_of_tars(names)))
        addresses += [joined(folder, name) for name in sweeps[-1].names]
    infos.update(_looked_up(stores, [address for address in addresses if address not in infos]))
    return addresses, [infos[address] for address in addresses], sweeps


def stem_of(name: str) -> str:
    return _SHARD.sub("", name)


def _without_tables_of_tars(names: list[str]) -> list[str]:
    """img2dataset writes a Parquet file of URLs and captions beside each tar."""
    tars = {stem_of(name) for name in names if not name.lower().endswith(".parquet")}
    return [n for n in names if not n.lower().endswith(".parquet") or stem_of(n) not in tars]


def _without_braces(address: str) -> Iterator[str]:
    match = _BRACES.search(address)
    if match is None or os.path.exists(address):
        yield address
        return
    if match[3] is not None:
        choices: Iterable[str] = match[3].split(",")
    else:
        first, last = int(match[1]), int(match[2])
        padded = any(end.startswith("0") and len(end) > 1 for end in (match[1], match[2]))
        width, step = padded * max(len(match[1]), len(match[2])), 1 if first <= last else -1
        choices = (f"{number:0{width}}" for number in range(first, last + step, step))
    for choice in choices:
        yield from _without_braces(address[: match.start()] + choice + address[match.end() :])


def _split(stores: Stores, entry: str) -> tuple[str | None, str]:
    """The folder to list and the glob within it (empty for any shard); None for a single file."""
    if not scheme_of(entry) and os.path.exists(entry):
        return (entry if os.path.isdir(entry) else None), ""
    base, query = split_query(entry)
    folder, pattern = _at_first_wildcard(base)
    if pattern:
        return folder + query, pattern
    if _SHARD.search(base) or not scheme_of(entry) or (is_web(entry) and query):
        return None, ""
    return entry if is_web(entry) or file_info(stores, entry) is None else None, ""


def _at_first_wildcard(address: str) -> tuple[str, str]:
    start = address.find("/", address.find("://") + 3) if scheme_of(address) else 0
    while not scheme_of(address) and os.path.isdir(address[: address.find("/", start + 1) + 1]):
        start = address.find("/", start + 1)  # a real folder may have brackets in its name
    match = _WILDCARD.search(address, start) if start >= 0 else None
    if match is None:
        return address.rstrip("/"), ""
    cut = address.rfind("/", 0, match.start())
    return address[:cut] or "/", address[cut + 1 :]


def _matches(pattern: str, name: str) -> bool:
    parts = name.split("/")
    if any(part.startswith(".") for part in parts):
        return False
    # As in pyarrow, which passes over Spark's `_temporary`, unless it is asked for.
    if any(p.startswith("_") and "=" not in p for p in parts) and "/_" not in f"/{pattern}":
        return False
    return _parts_match(pattern.split("/"), parts) if pattern else bool(_SHARD.search(name))


def _parts_match(patterns: list[str], parts: list[str]) -> bool:
    if not patterns or not parts:
        return not patterns and not parts
    if patterns[0] == "**":
        return _parts_match(patterns[1:] or ["*"], parts) or _parts_match(patterns, parts[1:])
    return fnmatchcase(parts[0], patterns[0]) and _parts_match(patterns[1:], parts[1:])


def _looked_up(stores: Stores, addresses: list[str]) -> dict[str, Info]:
    """One page of a listing answers for a thousand objects."""
    by_folder = defaultdict(set)
    for address in addresses:
        if scheme_of(address) and not is_web(address):
            by_folder[address.rpartition("/")[0]].add(address)
    infos: dict[str, Info] = {}
    for folder, own in by_folder.items():
        if len(own) >= _WORTH_A_LISTING:
            try:
                listed = stores.of(folder).children(folder).files
            except AccessDenied:  # keys may be allowed to read and not to list
                continue
            infos.update((joined(folder, name), info) for name, info in listed)
    rest = [address for address in addresses if address not in infos]
    return {**infos, **dict(zip(rest, in_threads(stores.stat, rest, 32), strict=True))}
