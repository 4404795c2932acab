"""The dataset over a set of shards."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hvd_data.datasets.base import ImageDataset, Transform, checked_transform
from hvd_data.datasets.encoded import EncodedImages
from hvd_data.datasets.options import Options, checked_options
from hvd_data.datasets.pickling import Plain
from hvd_data.datasets.scanning import IMAGES
from hvd_data.datasets.shards.fields import (
    Known,
    Numbers,
    Stored,
    field_columns,
    has_field,
    image_columns,
    known_field,
    open_field,
)
from hvd_data.datasets.shards.sets import check_set
from hvd_data.datasets.sources import LatePart
from hvd_data.storage.addresses import Address
from hvd_data.storage.errors import StorageError
from hvd_data.storage.parts import Part
from hvd_data.storage.places.shards import ShardTable, open_shards
from hvd_data.storage.source import PartSource


class ImageShards(ImageDataset):
    """`(image, *fields)` for every sample of some shards, which a `Loader` shuffles by blocks.

    Args:
        files: A file or folder, a glob, a brace range or a list; each may be a URL.
        transform: Gets an upright 8-bit RGB Pillow image.
        target_transform: Gets the first field.
        image: The member or column with the image, where there are several.
        fields: The members or columns that follow it. By default the class, where there is one.
        **options: `exif`, `cache`, `reduce_to`, `background`, `bits`, `storage_options`, `index`
            and `disk_cache`, which all datasets take. docs/datasets.md explains them.
    """

    files: EncodedImages
    _PRIVATE = ("files", "_fields", "_shards", "_image_columns")
    _has_target_transform = True

    def __init__(
        self,
        files: Address | Iterable[Address],
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        *,
        image: str | None = None,
        fields: str | Iterable[str] | None = None,
        **options: Any,
    ) -> None:
        self.target_transform = checked_transform("target_transform", target_transform)
        checked_transform("transform", transform)  # before any indexing
        reading = checked_options(self, options)
        table = _open(files, reading)
        if not len(table):
            raise ValueError(f"{table.name} holds no samples; check the shards")
        self._shards = table.files.addresses
        self._image_columns = image_columns(table, image)
        if self._image_columns[0] in table.has_only_paths:
            raise ValueError(
                f"{table.files.name(0)} has the images' paths, and not their bytes. Read those "
                "with ImageList, or embed the images as `push_to_hub` does"
            )
        names = field_columns(table, fields, self._image_columns)
        self._fields = [open_field(table, name) for name in names]
        if target_transform is not None and not names:
            raise ValueError(
                f"target_transform gets the first field, and {table.name} has no class; name a "
                "field with fields="
            )
        if names and (classes := table.classes(names[0])) is not None:
            self.classes = classes
            self.class_to_idx = {name: number for number, name in enumerate(classes)}
        source = PartSource(table.part(*self._image_columns), table)
        super().__init__(EncodedImages(source, table.name, reading), transform)

    def _plain_state(self) -> Plain:
        def stored(source: Any, columns: list[str]) -> Plain:
            token = source.token if isinstance(source, LatePart) else source.part.token
            return {"columns": columns, "token": token}

        return {
            "name": self.files.root,
            "options": vars(self.files.options),
            "shards": self._shards,
            "length": len(self),
            "digest": self.files.digest(),
            "image": stored(self.files.source, self._image_columns),
            "fields": [
                {"values": field.values}
                if isinstance(field, Known)
                else {**stored(field.source, field.columns), "suffix": field.suffix}
                for field in self._fields
            ],
        }

    def _take_plain_state(self, state: Plain) -> None:
        options = Options(**state["options"])
        self._shards, self._image_columns = state["shards"], state["image"]["columns"]
        known = [field["values"] for field in state["fields"] if "values" in field]
        later = _UnopenedShards(self._shards, options, state["digest"], known)

        def source(stored: Plain) -> LatePart:
            opens = partial(later.part, stored["columns"])
            return LatePart(state["length"], state["digest"], stored["token"], opens)

        self.files = EncodedImages(source(state["image"]), state["name"], options)
        self._fields = [
            known_field(field["values"])
            if "values" in field
            else Stored(source(field), field["columns"], field["suffix"])
            for field in state["fields"]
        ]

    @property
    def field_parts(self) -> list[Part]:
        return [field.source.part for field in self._fields if isinstance(field, Stored)]

    @property
    def targets(self) -> Sequence[int]:
        """Each image's first field. Read-only: choose samples with a `Subset`."""
        if not self._fields or not isinstance(self._fields[0], Numbers):
            raise AttributeError("these shards have no targets: their first field is no integer")
        return self._fields[0].listed

    def item(self, index: int, image: Any) -> tuple[Any, ...]:
        values = [field.value(index) for field in self._fields]
        if self.target_transform is not None:
            values[0] = self.target_transform(values[0])
        return (image, *values)

    def columns(self, indices: NDArray[np.int64]) -> list[Any] | None:
        numbers = [field.values for field in self._fields if isinstance(field, Numbers)]
        if self.target_transform is not None or len(numbers) < len(self._fields):
            return None
        return [torch.from_numpy(values[indices].astype(np.int64)) for values in numbers]


@dataclass
class _UnopenedShards:
    """Those of an unpickled dataset."""

    addresses: list[str]
    options: Options
    digest: str
    known: list[NDArray[Any]]  # the fields whose values were pickled

    def part(self, columns: list[str]) -> Part:
        return self._table.part(*columns)

    @cached_property
    def _table(self) -> ShardTable:
        table = _open(self.addresses, self.options)
        if table.digest() != self.digest or not all(has_field(table, v) for v in self.known):
            raise StorageError(
                f"{table.name} has other samples than when this dataset was pickled. Put the old "
                "shards back, or build the dataset again"
            )
        return table


def _open(files: Address | Iterable[Address], options: Options) -> ShardTable:
    store = options.storage_options
    return open_shards(files, IMAGES.by_name, store, options.index, options.disk_cache, check_set)
