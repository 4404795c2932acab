"""Images listed in a label file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hvd_data.datasets.base import ImageDataset, Transform
from hvd_data.datasets.files import ImageFiles, cache_for
from hvd_data.datasets.list_views import IntegerView
from hvd_data.datasets.tables.labels import read_labels
from hvd_data.storage.addresses import Address


class ImageTable(ImageDataset):
    """`(image, class index)` for one label column; `(image, float vector)` for several, or tags.

    Args:
        table: A row per image, as separated text, JSON Lines (either gzipped), Parquet or xlsx.
        root: Where its paths start from. The default is the table's own folder.
        transform: Gets an upright 8-bit RGB Pillow image.
        path_column: The name or position (from 0) of the images' column, if it is not evident.
        label_columns: The same for the label's column, or a list for several.
        classes: The names to number by. Give a validation set its training set's `classes`.
        tags: What parts several labels in one cell. The label is then a 0/1 vector over `classes`.
        missing: The number that a blank cell of a label vector stands for.
        encoding: For text that is neither Unicode nor Windows-1252.
        exif: Whether to turn photographs upright.
        cache: Memory for decoded pixels, such as "8GB", shared by this host's ranks and workers.
        reduce_to: Halve a picture, up to three times, while both sides stay at least this long.
        storage_options: For the client of the store that the data is in.
        index: What `hvd-data index` wrote of the root, which then needs no listing or scan.
        disk_cache: Room on this host's disk for fetched bytes, such as "200GB".
    """

    def __init__(
        self,
        table: str | os.PathLike[str],
        root: str | os.PathLike[str] | None = None,
        transform: Transform | None = None,
        *,
        path_column: str | int | None = None,
        label_columns: str | int | Iterable[str | int] | None = None,
        classes: Iterable[str | int] | None = None,
        tags: str | None = None,
        missing: float | None = None,
        encoding: str | None = None,
        exif: bool = True,
        cache: str | int | None = None,
        reduce_to: int | None = None,
        storage_options: Mapping[str, Any] | None = None,
        index: Address | None = None,
        disk_cache: str | int | None = None,
    ) -> None:
        found = read_labels(
            table,
            root,
            path_column=path_column,
            label_columns=label_columns,
            classes=classes,
            tags=tags,
            missing=missing,
            encoding=encoding,
            storage_options=storage_options,
            index=index,
            disk_cache=disk_cache,
        )
        self.root = found.place.name
        self.label_columns = found.columns
        self._values = found.values
        if found.classes is None:
            self.labels = found.values
        else:
            self.classes = found.classes
            self.class_to_idx = {name: number for number, name in enumerate(found.classes)}
        files = ImageFiles(found.place, found.paths, exif, cache_for(self.root, cache), reduce_to)
        super().__init__(files, transform)

    @cached_property
    def labels(self) -> NDArray[np.float32]:
        """Each image's vector. Those of tags are spelled out only when asked for, and read-only."""
        if self._values.ndim == 1:
            raise AttributeError("a table of classes has targets, not labels")
        vectors: NDArray[np.float32] = self._values[:]
        vectors.flags.writeable = False
        return vectors

    @property
    def targets(self) -> Sequence[int]:
        """Each image's class index. Read-only: choose samples with a `Subset`."""
        if self._values.ndim > 1:
            raise AttributeError("a table of tags or of several columns has labels, not targets")
        return IntegerView(self._values)

    def item(self, index: int, image: Any) -> tuple[Any, Any]:
        if self._values.ndim == 1:
            return image, self._values.item(index)
        return image, torch.tensor(self._values[index])

    def columns(self, indices: NDArray[np.int64]) -> list[Any]:
        return [torch.from_numpy(self._values[indices])]
