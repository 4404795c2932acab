"""Several datasets in fixed shares."""

import math
from typing import Any

from torch.utils.data import ConcatDataset

from hvd_data.arguments import whole_number
from hvd_data.order.mixture import Mixture, whole_weights
from hvd_data.order.substitutes import Substitutes
from hvd_data.samplers.sharded import ShardSampler


class MixtureSampler(ShardSampler):
    """A sampler that mixes the parts of a `ConcatDataset` in fixed proportions, in every step.

    It uses every sample of a part before it repeats any, even across epochs.

    Args:
        concat_dataset: The `ConcatDataset` that the loader reads.
        weights: One number for each part. Only their ratios matter.
        length: The samples in an epoch, on all ranks together. The default is the dataset's length.
        num_replicas: The number of ranks. The default is the job's.
        rank: Whose share to give. The default is this process's.
        seed: Decides the order. It must be the same on every rank.
    """

    def __init__(
        self,
        concat_dataset: ConcatDataset[Any],
        weights: Any,
        *,
        length: int | None = None,
        num_replicas: int | None = None,
        rank: int | None = None,
        seed: int = 0,
    ) -> None:
        sizes = _part_sizes(concat_dataset)
        super().__init__(concat_dataset, num_replicas, rank, True, seed)
        self.concat_dataset = concat_dataset
        self.weights = _checked_weights(weights, len(sizes))
        self.length = sum(sizes) if length is None else whole_number("length", length, 1)

    @property
    def order(self) -> Mixture:
        """Made anew, since a script may change the weights between epochs."""
        sizes = _part_sizes(self.concat_dataset)
        weights = whole_weights(_checked_weights(self.weights, len(sizes)))
        return Mixture(sizes, weights, self.epoch_length, self.seed)

    @property
    def epoch_length(self) -> int:
        return whole_number("length", self.length, 1)

    @property
    def substitutes(self) -> Substitutes:
        return Substitutes(part_ends=tuple(self.concat_dataset.cumulative_sizes))


def _part_sizes(dataset: Any) -> tuple[int, ...]:
    if not isinstance(dataset, ConcatDataset):
        raise TypeError(
            f"concat_dataset is a {type(dataset).__name__}: pass torch's ConcatDataset([...]) of "
            "the parts, and give the loader the same one"
        )
    ends = dataset.cumulative_sizes
    sizes = tuple(end - start for start, end in zip([0, *ends], ends, strict=False))
    if 0 in sizes:
        part = sizes.index(0)
        raise ValueError(
            f"Part {part} of the mixture, a {type(dataset.datasets[part]).__name__}, is empty. "
            "Check its files, or leave it and its weight out."
        )
    return sizes


def _checked_weights(weights: Any, parts: int) -> list[float]:
    try:
        values = None if isinstance(weights, str | dict | set) else list(map(float, weights))
    except (TypeError, ValueError):
        values = None
    if values is None or len(values) != parts:
        raise ValueError(
            f"weights={weights!r:.80}: give a list of {parts} numbers, one for each part of the "
            "ConcatDataset (not for each sample)"
        )
    for part, value in enumerate(values):
        if not 0 <= value < math.inf:
            raise ValueError(f"weights[{part}] is {value}: use finite weights, 0 or more")
    if not any(values):
        raise ValueError(f"weights={weights!r:.80}: give at least one part a weight above 0")
    return values
