"""The lists, arrays and DataFrame columns that an `ImageList` is made of."""

import warnings
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from hvd_data.order.keys import Indices


def by_position(name: str, values: Any) -> Any:
    """A list, an array or a tensor. A Series would be indexed by its labels."""
    if isinstance(values, torch.Tensor | np.ndarray) and values.ndim:
        return values
    is_single = isinstance(values, str | bytes | torch.Tensor | np.ndarray)
    if is_single or isinstance(values, Mapping | Set) or not isinstance(values, Iterable):
        raise TypeError(
            f"{name}={values!r:.60} is no column; give a list, an array or a DataFrame's column, "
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


@dataclass(eq=False)
class Column:
    """Numbers are kept in an array, which forked workers share."""

    values: Any
    as_python: bool  # whether an array stands for a list of Python's numbers

    @classmethod
    def of(cls, name: str, values: Any, length: int) -> "Column":
        values = by_position(name, values)
        check_length(name, values, length)
        if isinstance(values, np.ndarray) and values.dtype.kind not in "biuf":
            values = values.tolist()
        as_python = isinstance(values, list) and set(map(type, values)) in ({int}, {float})
        values = np.array(values) if as_python else values
        _warn_of_gaps(name, values)
        return cls(values, as_python)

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


def _warn_of_gaps(name: str, values: Any) -> None:
    if isinstance(values, list):
        gaps = [row for row, value in enumerate(values) if _is_gap(value)]
    else:
        has_floats = isinstance(values, np.ndarray) and values.dtype.kind == "f"
        gaps = np.nonzero(np.isnan(values))[0].tolist() if has_floats else []
    if gaps:
        warnings.warn(
            f"{name} is missing in row {gaps[0]:,}. Unless that is meant, drop such rows or fill "
            "them in (df.dropna(), df.fillna()).",
            stacklevel=4,
        )


def _is_gap(value: Any) -> bool:
    return (
        value is None
        or (isinstance(value, float) and np.isnan(value))
        or type(value).__name__ == "NAType"
    )
