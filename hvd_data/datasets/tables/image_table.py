"""Images listed in a label file."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hvd_data.datasets.base import ImageDataset, Transform
from hvd_data.datasets.encoded import image_files
from hvd_data.datasets.list_views import IntegerView
from hvd_data.datasets.options import checked_options
from hvd_data.datasets.pickling import Plain
from hvd_data.datasets.tables.labels import read_labels
from hvd_data.datasets.tables.tags import TagVectors
from hvd_data.storage.addresses import normalised, parent_and_name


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
        options: The keywords that all datasets take, such as `cache=` and `index=`.
    """

    _PRIVATE = ("files", "_values")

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
        **options: Any,
    ) -> None:
        reading = checked_options(self, options)
        found = read_labels(
            table,
            root,
            path_column=path_column,
            label_columns=label_columns,
            classes=classes,
            tags=tags,
            missing=missing,
            encoding=encoding,
            storage_options=reading.storage_options,
            index=reading.index,
            disk_cache=reading.disk_cache,
        )
        self.root = found.place.name
        self.label_columns = found.columns
        self._values = found.values
        if found.classes is None:
            self.labels = found.values
        else:
            self.classes = found.classes
            self.class_to_idx = {name: number for number, name in enumerate(found.classes)}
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
