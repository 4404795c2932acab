"""Samples as DeepDeblur shapes them."""

from typing import Any

from hvd_data.datasets.base import PairDataset


class DeblurDataset(PairDataset):
    """Items are `(blur, sharp or False, pad_width, index, relative path)`."""

    def item(self, index: int, pair: Any) -> tuple[Any, ...]:
        return (*pair, index, self.inputs.paths[index])
