"""Choosing a shard's image and fields."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from hvd_data.datasets.list_views import IntegerView
from hvd_data.datasets.messages import some
from hvd_data.datasets.scanning import IMAGES
from hvd_data.storage.addresses import path_of
from hvd_data.storage.formats.webdataset import decoded
from hvd_data.storage.places.shards import ShardTable
from hvd_data.storage.source import PartSource

_CLASS_NAMES = ("cls", "label", "labels")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Known:
    """A field that the index holds, or the names of the shards' folders."""

    values: NDArray[Any]

    def value(self, index: int) -> Any:
        return self.values.item(index)


class Numbers(Known):
    @cached_property
    def listed(self) -> IntegerView:
        return IntegerView(self.values.astype(np.int64))


@dataclass(frozen=True)
class Stored:
    """A field that is read with the image. A tar's member has a `suffix`, and is decoded by it."""

    source: PartSource
    columns: list[str]
    suffix: str | None

    def __deepcopy__(self, memo: object) -> "Stored":
        return self

    def value(self, index: int) -> Any:
        value = self.source.part.value(index)
        try:
            return value if self.suffix is None else decoded(self.suffix, value)
        except (ValueError, RecursionError) as error:
            raise OSError(f"cannot read {self.source.name(index)}: {error}") from error


def known_field(values: NDArray[Any]) -> Known:
    return Numbers(values) if values.dtype.kind in "iu" else Known(values)


def image_columns(table: ShardTable, image: str | None) -> list[str]:
    """Several only where they are alternatives, such as jpg in one sample and png in the next."""
    if image is not None:
        if not isinstance(image, str):
            raise TypeError(f"image={image!r} must be the name of a member or column")
        names = [_known(table, "image", name) for name in image.split(";")]
        for name in names:
            if table.columns[name] in ("number", "value") or (table.is_parquet and names[1:]):
                raise ValueError(f"image={image!r} is no column of encoded images in {table.name}")
        return names
    if table.is_parquet:
        found = _of_kind(table, "image") or _of_kind(table, "binary")
    else:
        found = [n for n in _of_kind(table, "member") if IMAGES.by_name(os.fsencode(f"_.{n}"))]
    if not found:
        raise ValueError(
            f"{table.name} has no images by that name or type, only {some(list(table.columns))}; "
            "name theirs with image="
        )
    if len(found) > 1 and (table.is_parquet or _come_together(table, found)):
        dots = any("." in name for name in found) and not table.is_parquet
        cure = ", or take the dots out of the samples' keys, which end at the first" * dots
        raise ValueError(f"{table.name} has the images {some(found)}; choose one with image={cure}")
    return found


def field_columns(
    table: ShardTable, fields: str | Iterable[str] | None, images: list[str]
) -> list[str]:
    if fields is None:
        _check_dots(table, images)
        own = [name for name in _CLASS_NAMES if name in table.columns]
        return (own or [name for name in _CLASS_NAMES if _partition(table, name)])[:1]
    return [
        name
        if name not in table.columns and _partition(table, str(name))
        else _known(table, "fields", name)
        for name in ([fields] if isinstance(fields, str) else fields)
    ]


def open_field(table: ShardTable, name: str) -> Known | Stored:
    if name not in table.columns and (texts := _partition(table, name)):
        return _partition_field(table, name, texts)
    if table.columns[name] == "number":
        values, gap = table.numbers(name)
        if gap is None:
            return Numbers(values)
        if not table.is_parquet or table.classes(name) is not None:
            raise ValueError(
                f"{table.sample_name([name], gap)} is missing, or is no whole number. Repair the "
                "shard, or leave the class out with fields=[]"
            )
    return Stored(PartSource(table.part(name), table), [name], None if table.is_parquet else name)


def has_field(table: ShardTable, values: NDArray[Any]) -> bool:
    """Whether some column or partition has these values. A Parquet file's digest omits them."""
    keys = re.findall(r"/([^/=]+)=[^/]*(?=/)", path_of(table.files.addresses[0]))
    for name in (*_of_kind(table, "number"), *keys):
        with suppress(ValueError):
            field = open_field(table, name)
            if isinstance(field, Known) and np.array_equal(field.values, values):
                return True
    return False


def _partition(table: ShardTable, name: str) -> list[str] | None:
    """Each shard's value, where all lie in folders such as `label=3`."""
    folder = re.compile(f"/{re.escape(name)}=([^/]*)(?=/)")
    found = [folder.findall(path_of(address)) for address in table.files.addresses]
    if any(found) and not all(found):
        lacking = table.files.name(found.index([]))
        raise ValueError(
            f"{table.name} is partitioned by {name!r}, and {lacking} lies in no folder {name}=...; "
            "move it into one, or leave it out"
        )
    return [unquote(values[-1]) for values in found] if any(found) else None


def _partition_field(table: ShardTable, name: str, texts: list[str]) -> Known:
    if _NO_VALUE in texts:
        raise ValueError(
            f"{table.files.name(texts.index(_NO_VALUE))} has the rows without a {name!r}; leave it "
            "out, or leave the field out with fields=[]"
        )
    are_whole = all(re.fullmatch(r"-?\d{1,18}", text) for text in texts)
    values = np.array(list(map(int, texts)), np.int64) if are_whole else np.array(texts, object)
    return known_field(np.repeat(values, np.diff(table.bounds)))


def _check_dots(table: ShardTable, images: list[str]) -> None:
    """`a.rf.1.jpg` and `a.rf.1.cls` are the members `rf.1.jpg` and `rf.1.cls` of the sample `a`."""
    for stem in {name.rpartition(".")[0] for name in images} - {""}:
        if f"{stem}.cls" in table.columns:
            raise ValueError(
                f"{table.name} has classes in members such as {stem + '.cls'!r}, since a sample's "
                "key ends at the first dot of its name. Take the other dots out of the names, or "
                "say which member you mean with fields="
            )


def _known(table: ShardTable, keyword: str, name: str) -> str:
    own = name if table.is_parquet else str(name).lstrip(".").lower()
    if own not in table.columns:
        raise ValueError(
            f"{keyword}= names {name!r}, and {table.name} has only {some(list(table.columns), 20)}"
        )
    return own


def _of_kind(table: ShardTable, kind: str) -> list[str]:
    return [name for name, own in table.columns.items() if own == kind]


def _come_together(table: ShardTable, names: list[str]) -> bool:
    seen = np.zeros(len(table), bool)
    for present in map(table.presence, names):
        if (seen & present).any():
            return True
        seen |= present
    return False
