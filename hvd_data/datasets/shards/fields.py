"""Choosing a shard's image and fields."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hvd_data.datasets.list_views import IntegerView
from hvd_data.datasets.messages import some
from hvd_data.datasets.scanning import IMAGES
from hvd_data.datasets.split_names import role_of
from hvd_data.storage.formats.webdataset import decoded
from hvd_data.storage.places.shards import ShardTable
from hvd_data.storage.source import PartSource

_CLASS_NAMES = ("cls", "label", "labels")


@dataclass(frozen=True)
class Numbers:
    """A field that the index holds."""

    values: NDArray[Any]

    def value(self, index: int) -> Any:
        return self.values.item(index)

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
        raise ValueError(f"{table.name} has the images {some(found)}; choose one with image=")
    return found


def field_columns(table: ShardTable, fields: str | Iterable[str] | None) -> list[str]:
    if fields is None:
        return [name for name in _CLASS_NAMES if name in table.columns][:1]
    return [_known(table, "fields", n) for n in ([fields] if isinstance(fields, str) else fields)]


def open_field(table: ShardTable, name: str) -> Numbers | Stored:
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


def warn_of_mixed_splits(table: ShardTable) -> None:
    """A folder from Hugging Face has train-* beside test-*."""
    for entry, names in table.swept.items():
        if len(roles := {role_of(name) for name in names} - {None}) > 1:
            warnings.warn(
                f"{entry} has shards of several splits ({some(sorted(map(str, roles)))}), which "
                "are read as one dataset; choose some with a glob such as train-*",
                stacklevel=3,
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
