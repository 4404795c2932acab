"""Input images, each with a target image."""

import os
from collections.abc import Mapping
from typing import Any

from hvd_data.datasets.base import PairDataset, Transform, takes_two
from hvd_data.datasets.files import ImageFiles, cache_for
from hvd_data.datasets.mask_signs import warn_of_masks
from hvd_data.datasets.pairing import find_pairs
from hvd_data.datasets.roots import open_root
from hvd_data.storage.addresses import Address


class PairedFolder(PairDataset):
    """`(input, target)` for the files that have the same relative path in two folders.

    Args:
        root: Holds the two folders, or one folder per scene that holds them.
        input: The name of the inputs' folder.
        target: The name of the targets' folder.
        transform: Called as `transform(input, target)`, and returns both.
        exif: Whether to turn photographs upright.
        cache: Memory for decoded pixels, such as "8GB", shared by this host's ranks and workers.
        reduce_to: Halve a picture, up to three times, while both sides stay at least this long.
        storage_options: For the client of the store that the data is in.
        index: What `hvd-data index` wrote of this place, which then needs no listing or scan.
        disk_cache: Room on this host's disk for fetched bytes, such as "200GB".
    """

    def __init__(
        self,
        root: Address,
        input: str = "blur",
        target: str = "sharp",
        transform: Transform | None = None,
        *,
        exif: bool = True,
        cache: str | int | None = None,
        reduce_to: int | None = None,
        storage_options: Mapping[str, Any] | None = None,
        index: Address | None = None,
        disk_cache: str | int | None = None,
    ) -> None:
        place = open_root(root, storage_options, index, disk_cache)
        self.root = place.name
        if callable(transform) and not takes_two(transform):
            raise TypeError(
                f"the transform, a {type(transform).__name__}, cannot be called as "
                "transform(input, target); those of torchvision.transforms.v2 can, "
                "and treat both alike"
            )
        pixel_cache = cache_for(self.root, cache)
        inputs, targets = (
            ImageFiles(place, paths, exif, pixel_cache, reduce_to)
            for paths in find_pairs(place, os.fspath(input), os.fspath(target))
        )
        warn_of_masks(inputs, targets)
        super().__init__(inputs, targets, transform)

    def item(self, index: int, pair: Any) -> tuple[Any, Any]:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(
                f"the transform returned a {type(pair).__name__}; "
                "it is called as transform(input, target), and must return both"
            )
        return pair[0], pair[1]
