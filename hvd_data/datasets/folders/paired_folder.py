"""Input images, each with a target image."""

import os
from typing import Any

from hvd_data.datasets.base import PairDataset, Transform, takes_two
from hvd_data.datasets.encoded import PartneredImages, image_files
from hvd_data.datasets.folders.mask_signs import refuse_masks
from hvd_data.datasets.folders.pairing import find_pairs
from hvd_data.datasets.options import checked_options
from hvd_data.storage.addresses import Address
from hvd_data.vision.decoding.partners import checked_untagged


class PairedFolder(PairDataset):
    """`(input, target)` for the files that have the same relative path in two folders.

    Args:
        root: Holds the two folders, or one folder per scene that holds them.
        input: The name of the inputs' folder.
        target: The name of the targets' folder.
        transform: Called as `transform(input, target)`, and returns both.
        untagged: "stored" or "upright": how a file without an EXIF orientation lies, where its
            partner has one and the sizes cannot tell.
        targets_are_pictures: Confirms that targets of a few flat colours are no masks.
        **options: `exif`, `cache`, `reduce_to`, `background`, `bits`, `storage_options`, `index`
            and `disk_cache`, which all datasets take. docs/datasets.md explains them.
    """

    def __init__(
        self,
        root: Address,
        input: str = "blur",
        target: str = "sharp",
        transform: Transform | None = None,
        *,
        untagged: str | None = None,
        targets_are_pictures: bool = False,
        **options: Any,
    ) -> None:
        reading = checked_options(self, options)
        place = reading.open(root)
        self.root, self.untagged = place.name, checked_untagged(untagged)
        if callable(transform) and not takes_two(transform):
            raise TypeError(
                f"the transform, a {type(transform).__name__}, cannot be called as "
                "transform(input, target); those of torchvision.transforms.v2 can, "
                "and treat both alike"
            )
        inputs, targets = (
            image_files(root, place, paths, reading, PartneredImages)
            for paths in find_pairs(place, os.fspath(input), os.fspath(target))
        )
        if not targets_are_pictures:
            refuse_masks(len(inputs), inputs.load, targets.load, targets.path(0))
        super().__init__(inputs, targets, transform)

    def item(self, index: int, pair: Any) -> tuple[Any, Any]:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(
                f"the transform returned a {type(pair).__name__}; "
                "it is called as transform(input, target), and must return both"
            )
        return pair[0], pair[1]
