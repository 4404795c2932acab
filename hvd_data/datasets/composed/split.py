"""`hvd_data.split`."""

import copy
import itertools
import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from torch.utils.data import ConcatDataset, Dataset, Subset
from torchvision.datasets.vision import StandardTransform

from hvd_data.arguments import checked_seed
from hvd_data.datasets.base import Transform, checked_transform
from hvd_data.datasets.composed.labels import labels_of
from hvd_data.datasets.list_views import IntegerView
from hvd_data.order.partition import partition


class SplitPart(Subset[Any]):
    def __setattr__(self, name: str, value: object) -> None:
        if name in ("transform", "transforms", "target_transform"):
            raise AttributeError(
                f"a part of a split is a Subset, which would ignore its {name}. Give each part "
                "its transform with split(..., transforms=[...]), or a target_transform to the "
                "whole dataset before"
            )
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return Subset, (self.dataset, self.indices), vars(self)  # this class's name is private


def split(
    dataset: Any,
    fractions: Sequence[float],
    transforms: Sequence[Transform | None] | None = None,
    stratify: bool = False,
    seed: int = 0,
) -> list[Subset[Any]]:
    """Cut a dataset into `Subset`s that are the same on every rank and in every release.

    Args:
        dataset: Any map-style dataset. It is left unchanged.
        fractions: The parts' sizes, as fractions that add up to 1 or as numbers of samples.
        transforms: For each part, what takes the place of the dataset's `transform`.
        stratify: Whether to divide each class in those proportions.
        seed: Decides which samples go into which part.
    """
    sizes = _sizes(fractions, len(dataset))
    wholes = [dataset] * len(sizes)
    if transforms is not None:
        if not isinstance(transforms, list | tuple) or len(transforms) != len(sizes):
            raise ValueError(
                f"transforms={transforms!r:.80} does not fit {len(sizes)} parts; give a list with "
                "one transform for each"
            )
        checked = (checked_transform(f"transforms[{n}]", one) for n, one in enumerate(transforms))
        wholes = [_with_transform(dataset, transform) for transform in checked]
    parts = partition(sizes, checked_seed(seed), labels_of(dataset) if stratify else None)
    return [SplitPart(whole, IntegerView(part)) for whole, part in zip(wholes, parts, strict=True)]


def _sizes(fractions: Any, length: int) -> list[int]:
    shares = list(fractions) if hasattr(fractions, "__iter__") else []
    for place, share in enumerate(shares or [None]):
        if not isinstance(share, Real) or not 0 <= float(share) < math.inf:
            raise ValueError(
                f"fractions={fractions!r} has no share in place {place}; give a list of numbers "
                "that sum to 1, such as [0.9, 0.1]"
            )
    total = math.fsum(shares)
    if total == length and all(isinstance(share, Integral) for share in shares):
        return [int(share) for share in shares]
    if not math.isclose(total, 1, abs_tol=1e-6):
        raise ValueError(
            f"fractions={fractions!r} sum to {total:g}; make them sum to 1, or give whole numbers "
            f"that sum to the dataset's {length:,} samples"
        )
    ends = [round(math.fsum(shares[:count]) / total * length) for count in range(len(shares) + 1)]
    sizes = [end - start for start, end in itertools.pairwise(ends)]
    for place, (share, size) in enumerate(zip(shares, sizes, strict=True)):
        if share and not size:
            raise ValueError(
                f"fractions[{place}]={share!r} of {length:,} samples is none at all; raise it"
            )
    return sizes


def _with_transform(dataset: Any, transform: Transform | None) -> Any:
    """A shallow copy, which shares the samples."""
    twin = copy.copy(dataset)
    has_own = hasattr(dataset, "transform")
    if isinstance(dataset, Subset) and not has_own:
        twin.dataset = _with_transform(dataset.dataset, transform)
    elif isinstance(dataset, ConcatDataset) and not has_own:
        twin.datasets = [_with_transform(part, transform) for part in dataset.datasets]
    elif has_own and isinstance(getattr(dataset, "transforms", None), StandardTransform | None):
        twin.transform = transform
        for name, inner in _given_the_transform(dataset).items():
            setattr(twin, name, _with_transform(inner, transform))
        if hasattr(dataset, "transforms"):  # torchvision's datasets call either
            twin.transforms = StandardTransform(
                transform, getattr(dataset, "target_transform", None)
            )
    else:
        raise TypeError(
            f"{type(dataset).__name__} has no `transform` for transforms= to replace. Have it call "
            "self.transform, or split it without transforms="
        )
    return twin


def _given_the_transform(dataset: Any) -> dict[str, Any]:
    """The datasets that a wrapper holds and has passed its `transform` on to."""
    if dataset.transform is None:
        return {}
    return {
        name: held
        for name, held in getattr(dataset, "__dict__", {}).items()
        if isinstance(held, Dataset) and getattr(held, "transform", None) is dataset.transform
    }
