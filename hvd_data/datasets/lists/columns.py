"""The lists, arrays and DataFrame columns that an `ImageList` is made of."""

import math
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import default_collate

from hvd_data.datasets.messages import quoted
from hvd_data.datasets.pickling import Plain
from hvd_data.order.keys import Indices
from hvd_data.storage.packed import PackedStrings


def by_position(name: str, values: Any) -> Any:
    """A list, an array or a tensor. A Series would be indexed by its labels."""
    if isinstance(values, torch.Tensor | np.ndarray) and values.ndim:
        return values
    is_single = isinstance(values, str | bytes | torch.Tensor | np.ndarray)
    if is_single or isinstance(values, Mapping | Set) or not isinstance(values, Iterable):
        raise TypeError(
            f"{name}={quoted(values)} is no column; give a list, an array or a DataFrame's column, "
            "with one entry for each image"
        )
    if hasattr(values, "to_pylist"):
        return values.to_pylist()
    return np.asarray(values) if hasattr(values, "__array__") else list(values)


def check_length(name: str, values: Any, length: int) -> None:
    if len(values) != length:
        raise ValueError(
            f"{name} has {len(values):,} entries and images has {length:,}, so row "
            f"{min(len(values), length):,} is incomplete; take all columns from the same rows"
        )


class Texts:
    """A list of strings in two arrays, which forked workers share."""

    def __init__(self, texts: list[str]) -> None:
        self.packed = PackedStrings(text.encode("utf-8", "surrogatepass") for text in texts)

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, index: int) -> str:
        start, stop = self.packed.offsets[index : index + 2]
        return self.packed.data[start:stop].tobytes().decode("utf-8", "surrogatepass")


class Column:
    """Numbers and text are kept in arrays. With `as_python`, numbers come out as Python's."""

    def __init__(self, values: Any, as_python: bool) -> None:
        is_text = isinstance(values, list) and set(map(type, values)) == {str}
        self.values: Any = Texts(values) if is_text else values
        self.as_python = as_python

    @classmethod
    def of(cls, name: str, values: Any, length: int) -> "Column":
        values = by_position(name, values)
        check_length(name, values, length)
        if isinstance(values, np.ndarray) and values.dtype.kind not in "biuf":
            values = values.tolist()
        as_python = isinstance(values, list) and set(map(type, values)) in ({int}, {float})
        return cls(np.array(values) if as_python else values, as_python)

    def plain(self) -> Plain:
        values = self.values
        if isinstance(values, Texts):
            values = [values[row] for row in range(len(values))]
        return {"values": values, "as_python": self.as_python}

    def arrays(self) -> list[NDArray[Any]]:
        """None for a column of other objects."""
        values = self.values
        if isinstance(values, Texts):
            return [values.packed.data, values.packed.offsets]
        with suppress(TypeError):  # a tensor of a type that NumPy lacks
            values = values.detach().cpu().numpy() if isinstance(values, torch.Tensor) else values
        return [values] if isinstance(values, np.ndarray) and values.dtype.kind != "O" else []

    def __getitem__(self, index: int) -> Any:
        if self.as_python:
            return self.values.item(index)
        value = self.values[index]
        if isinstance(value, np.ndarray):  # or the loop could change the dataset
            return value.copy()
        return value.clone() if isinstance(value, torch.Tensor) else value

    def collated(self, indices: Indices) -> Any:
        if isinstance(self.values, np.ndarray) and self.values.dtype.kind in "biuf":
            return torch.from_numpy(self.values[indices])
        return default_collate(tuple(self[index] for index in indices.tolist()))  # type: ignore[arg-type]


def without_gaps(targets: Any, missing: Any) -> Any:
    """The targets, with `missing` in place of None and NaN."""
    values = by_position("targets", targets)
    if isinstance(values, np.ndarray) and values.dtype.kind == "O" and values.ndim == 1:
        values = values.tolist()
    if isinstance(values, list):
        rows = [row for row, value in enumerate(values) if _is_gap(value)]
    elif isinstance(values, torch.Tensor):
        rows = values.isnan().nonzero()[:, 0].tolist()
    else:
        rows = np.nonzero(np.isnan(values))[0].tolist() if values.dtype.kind == "f" else []
    if not rows:
        return values
    if missing is None:
        raise ValueError(
            f"targets is missing in row {rows[0]:,}. Drop such rows (df.dropna()), or give what "
            "stands for a gap as missing=, which may be math.nan"
        )
    if isinstance(values, list):
        return [missing if _is_gap(value) else value for value in values]
    filled = values.clone() if isinstance(values, torch.Tensor) else values.copy()
    filled[values != values] = missing
    return filled


def _is_gap(value: Any) -> bool:
    is_nan = isinstance(value, float | np.floating) and math.isnan(value)
    return value is None or is_nan or type(value).__name__ == "NAType"
