"""Images listed in a label file."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hvd_data.datasets.base import ImageDataset, Transform, checked_transform
from hvd_data.datasets.classes import numbering
from hvd_data.datasets.encoded import image_files
from hvd_data.datasets.list_views import IntegerView, ListView
from hvd_data.datasets.options import checked_options
from hvd_data.datasets.pickling import Plain
from hvd_data.datasets.tables.labels import TableReader
from hvd_data.datasets.tables.tags import TagVectors
from hvd_data.storage.addresses import normalised, parent_and_name


class ImageTable(ImageDataset):
    """A dataset from a label file, such as a CSV file, with a row for each image.

    An item is `(image, number)` for one label column, and `(image, float vector)` for several
    columns or for tags.

    Args:
        table: A row per image, as separated text, JSON Lines (either gzipped), Parquet or xlsx.
        root: Where its paths start from. The default is the table's own folder.
        transform: Gets an upright 8-bit RGB Pillow image.
        target_transform: Gets the label.
        path_column: The name or position (from 0) of the images' column, if it is not evident.
        label_columns: The same for the label's column, or a list for several.
        classes: The names to number by. Give a validation set its training set's `classes`.
        tags: The separator between a cell's tags. The label is then a 0/1 vector over `classes`.
        missing: The number that a blank cell, or one such as NA, stands for.
        encoding: For text that is not UTF-8, and has no byte order mark.
        sheet: The name or position (from 0) of a workbook's sheet, if it is not evident.
        **options: `exif`, `cache`, `reduce_to`, `background`, `bits`, `storage_options`, `index`
            and `disk_cache`, which all datasets take. docs/datasets.md explains them.
    """

    _PRIVATE = ("files", "_values")
    _has_target_transform = True

    def __init__(
        self,
        table: str | os.PathLike[str],
        root: str | os.PathLike[str] | None = None,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        *,
        path_column: str | int | None = None,
        label_columns: str | int | Iterable[str | int] | None = None,
        classes: Iterable[str | int] | None = None,
        tags: str | None = None,
        missing: float | None = None,
        encoding: str | None = None,
        sheet: str | int | None = None,
        **options: Any,
    ) -> None:
        reading = checked_options(self, options)
        self.target_transform = checked_transform("target_transform", target_transform)
        reader = TableReader(
            path_column, label_columns, classes, tags, missing, encoding, sheet, reading
        )
        found = reader.read(table, root)
        self.root, self.label_columns, self._values = found.place.name, found.columns, found.values
        if isinstance(found.values, np.ndarray) and found.values.ndim > 1:
            self.labels = found.values
        if found.classes is not None:
            self.classes, self.class_to_idx = found.classes, numbering(found.classes)
            self.classes_are_found = found.classes_are_found
        root = parent_and_name(normalised(table))[0] if root is None else root
        super().__init__(image_files(root, found.place, found.paths, reading), transform)

    def _plain_state(self) -> Plain:
        values = self._values
        labels = vars(values) if isinstance(values, TagVectors) else values
        return {**super()._plain_state(), "labels": labels}

    def _take_plain_state(self, state: Plain) -> None:
        super()._take_plain_state(state)
        labels = state["labels"]
        self._values = TagVectors(**labels) if isinstance(labels, dict) else labels

    @cached_property
    def labels(self) -> NDArray[np.float32]:
        """Each image's vector. Those of tags are spelled out only when asked for, and read-only."""
        if self._values.ndim == 1:
            raise AttributeError("a table of classes has targets, not labels")
        vectors: NDArray[np.float32] = self._values[:]
        vectors.flags.writeable = False
        return vectors

    @property
    def targets(self) -> Sequence[Any]:
        """Each image's number. Read-only: choose samples with a `Subset`."""
        values = self._values
        if values.ndim > 1:
            raise AttributeError("a table of tags or of several columns has labels, not targets")
        return IntegerView(values) if values.dtype.kind == "i" else ListView(len(self), values.item)

    def _label_arrays(self) -> list[NDArray[Any]]:
        values = self._values
        return (
            [values.codes, values.starts, values.ones]
            if isinstance(values, TagVectors)
            else [values]
        )

    def item(self, index: int, image: Any) -> tuple[Any, Any]:
        values = self._values
        label = values.item(index) if values.ndim == 1 else torch.tensor(values[index])
        return image, label if self.target_transform is None else self.target_transform(label)

    def columns(self, indices: NDArray[np.int64]) -> list[Any] | None:
        if self.target_transform is not None:
            return None
        return [torch.from_numpy(self._values[indices])]
