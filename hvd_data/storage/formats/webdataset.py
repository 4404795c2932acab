"""WebDataset's layout: consecutive members of a tar that share a key are one sample."""

import hashlib
import io
import json
import os
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from hvd_data.storage.errors import StorageError
from hvd_data.storage.formats.members import ABSENT, Member
from hvd_data.storage.formats.tar import BLOCK, read_tar
from hvd_data.storage.index.file import Index
from hvd_data.storage.packed import PackedStrings
from hvd_data.storage.stores.access import OpenFile

MOST_SUFFIXES = 256
_LONGEST_NUMBER = 64
_METADATA = re.compile(rb"__[^/]*__(/|$)")


def index_tar_shard(
    file: OpenFile, advance: Callable[[int], None], is_image: Callable[[bytes], bool | None]
) -> Index:
    """Classes go into the index; of other members, only the place."""
    labels: dict[int, int | None] = {}

    def note_label(member: Member) -> None:  # while the bytes around it are at hand
        if member.name[-4:].lower() == b".cls" and member.length <= _LONGEST_NUMBER:
            labels[member.start] = whole_number(file.at(member.start, member.length))

    contents = read_tar(file, advance, visit=note_label)
    if contents.loose_links:
        raise StorageError(
            f"{os.fsdecode(contents.loose_links[0])} in {file.name} is a link to no file of the "
            "tar; write it with `tar --dereference`"
        )
    samples = _grouped(file.name, contents.members)
    suffixes = {suffix for _, members in samples for suffix in members}
    check_suffixes(file.name, sorted(map(os.fsdecode, suffixes)))
    if images := {suffix for suffix in suffixes if is_image(b"_." + suffix)}:
        # A README is no sample, but one that has lost its image is.
        suffixes = {s for _, members in samples if images & members.keys() for s in members}
        samples = [sample for sample in samples if suffixes & sample[1].keys()]

    keys = PackedStrings(key for key, _ in samples)
    index = Index({"format": "webdataset", "columns": {}})
    index.put_strings("keys", keys)
    digest = hashlib.sha256(keys.digest().encode())
    for suffix in sorted(suffixes):
        name, column = os.fsdecode(suffix), [members.get(suffix) for _, members in samples]
        if name.rpartition(".")[2] == "cls":
            numbers = [member and labels.get(member.start) for member in column]
            digest.update(ascii(numbers).encode())
            index.facts["columns"][name] = "number"
            index.put_numbers(f"row.number/{name}", [number or 0 for number in numbers])
            index.put_numbers(f"row.unread/{name}", [number is None for number in numbers])
        else:
            index.facts["columns"][name] = "member"
            index.put_numbers(f"row.start/{name}", [m.start if m else 0 for m in column])
            index.put_numbers(f"row.length/{name}", [m.length if m else ABSENT for m in column])
    index.put_numbers("file.rows", [len(samples)])
    index.put_numbers("file.digest", np.frombuffer(digest.digest()[:8], "<i8"))
    return index


def samples_in(stretch: bytes, has_end: bool) -> dict[bytes, dict[bytes, Member]]:
    """Of a part of a shard that is cut at headers. Nothing, if it is no such thing."""
    file = OpenFile.over(stretch if has_end else stretch + bytes(2 * BLOCK))
    try:
        return dict(_grouped(file.name, read_tar(file, lambda _: None).members))
    except StorageError:
        return {}


def check_suffixes(name: str, suffixes: list[str]) -> None:
    if len(suffixes) > MOST_SUFFIXES:
        raise StorageError(
            f"{name} has {len(suffixes):,} kinds of member, such as {suffixes[0]!r} and "
            f"{suffixes[-1]!r}, and the limit is {MOST_SUFFIXES}. A sample's key ends at the first "
            "dot of its name: take the other dots out, or read the tar with ImageFolder"
        )


def decoded(suffix: str, data: bytes) -> Any:
    """By the extension. Others stay bytes, and nothing is unpickled."""
    extension = suffix.rpartition(".")[2]
    if extension == "txt":
        return data.decode()
    if extension == "json":
        return json.loads(data)
    if extension == "npy":
        try:
            return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
        except MemoryError:
            raise ValueError(f"its header claims far more than its {len(data):,} bytes") from None
    return data


def _grouped(shard: str, members: list[Member]) -> list[tuple[bytes, dict[bytes, Member]]]:
    samples: list[tuple[bytes, dict[bytes, Member]]] = []
    for member in members:
        folder, slash, name = member.name.rpartition(b"/")
        stem, _, suffix = name.partition(b".")
        if not stem or not suffix or _METADATA.match(member.name):
            continue
        key, suffix = folder + slash + stem, suffix.lower()
        if not samples or samples[-1][0] != key:
            samples.append((key, {}))
        if samples[-1][1].setdefault(suffix, member) is not member:
            raise StorageError(f"{shard} has {os.fsdecode(member.name)} twice in a row; rename one")
    whole: dict[bytes, set[bytes]] = {}
    for key, own in samples:
        if key in whole and not whole[key] & own.keys():
            raise StorageError(
                f"the members of {os.fsdecode(key)} lie apart in {shard}, so they are not one "
                "sample; write it with `tar --sort=name`"
            )
        whole[key] = set(own)
    return samples


def whole_number(text: bytes) -> int | None:
    try:
        return int(text) if abs(int(text)) < 2**63 else None
    except ValueError:
        return None
