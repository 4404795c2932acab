"""Taking a batch from Hugging Face as the columns that it reads, without cutting them into rows."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import default_collate

from hvd_data.libraries import class_in


@dataclass
class Columns:
    by_name: dict[str, Any]

    def collated(self) -> dict[str, Any]:
        """What `default_collate` makes of the rows."""
        return {
            name: column.contiguous()
            if type(column) is torch.Tensor
            else default_collate(list(column))
            for name, column in self.by_name.items()
        }


def gives_columns(dataset: Any) -> bool:
    """Whether `dataset[keys]` is a dict of new tensors, of which `__getitems__` gives the rows."""
    is_hugging_face = type(dataset) is class_in("datasets", "Dataset")
    return is_hugging_face and dataset.format["type"] == "torch"
