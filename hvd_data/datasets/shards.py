"""Images in WebDataset's tars or Hugging Face's Parquet files."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hvd_data.datasets.base import ImageDataset, Transform, checked_transform
from hvd_data.datasets.files import EncodedImages, cache_for
from hvd_data.datasets.scanning import IMAGES
from hvd_data.datasets.shard_fields import (
    Numbers,
    Stored,
    field_columns,
    image_columns,
    open_field,
    warn_of_mixed_splits,
)
from hvd_data.storage.addresses import Address
from hvd_data.storage.shards import open_shards
from hvd_data.storage.source import PartSource


class ImageShards(ImageDataset):
    """`(image, *fields)` for every sample of some shards, which a `Loader` shuffles by blocks.

    Args:
        files: A file or folder, a glob, a brace range or a list; each may be a URL.
        transform: Gets an upright 8-bit RGB Pillow image.
        target_transform: Gets the first field.
        image: The member or column with the image, where there are several.
        fields: The members or columns that follow it. By default the class, where there is one.
        exif: Whether to turn photographs upright.
        cache: Memory for decoded pixels, such as "8GB", shared by this host's ranks and workers.
        reduce_to: Halve a picture, up to three times, while both sides stay at least this long.
        storage_options: For the client of the store that the data is in.
        index: What `hvd-data index` wrote of this place, which then needs no listing or scan.
        disk_cache: Room on this host's disk for fetched bytes, such as "200GB".
    """

    _has_target_transform = True

    def __init__(
        self,
        files: Address | Iterable[Address],
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        *,
        image: str | None = None,
        fields: str | Iterable[str] | None = None,
        exif: bool = True,
        cache: str | int | None = None,
        reduce_to: int | None = None,
        storage_options: Mapping[str, Any] | None = None,
        index: Address | None = None,
        disk_cache: str | int | None = None,
    ) -> None:
        self.target_transform = checked_transform("target_transform", target_transform)
        checked_transform("transform", transform)  # before any indexing
        table = open_shards(files, IMAGES.by_name, storage_options, index, disk_cache)
        if not len(table):
            raise ValueError(f"{table.name} holds no samples; check the shards")
        warn_of_mixed_splits(table)
        part, names = table.part(*image_columns(table, image)), field_columns(table, fields)
        self._fields = [open_field(table, name) for name in names]
        self.field_parts = [field.part for field in self._fields if isinstance(field, Stored)]
        if target_transform is not None and not names:
            raise ValueError(
                f"target_transform gets the first field, and {table.name} has no class; name a "
                "field with fields="
            )
        if names and (classes := table.classes(names[0])) is not None:
            self.classes = classes
            self.class_to_idx = {name: number for number, name in enumerate(classes)}
        images = EncodedImages(
            PartSource(part, table), table.name, exif, cache_for(table.name, cache), reduce_to
        )
        super().__init__(images, transform)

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
