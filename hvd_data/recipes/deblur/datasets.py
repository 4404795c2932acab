"""DeepDeblur's built-in datasets."""

import os
from typing import Any

from hvd_data.datasets.base import PairDataset, Transform
from hvd_data.datasets.encoded import EncodedImages, PartneredImages, image_files
from hvd_data.datasets.folders.pairing import find_pairs
from hvd_data.datasets.options import checked_options
from hvd_data.datasets.scanning import existing_folder, list_images
from hvd_data.storage.packed import PackedStrings

NAMES = ("GOPRO_Large", "REDS", "Demo")


class DeblurDataset(PairDataset):
    """Items are `(blur, sharp or False, pad_width, index, relative path)`."""

    def __init__(
        self, name: str, root: str, mode: str, transform: Transform, **options: Any
    ) -> None:
        root, reading = existing_folder(root), checked_options(self, options)
        place, (blurred, sharp) = reading.open(root), _find(name, root, mode)
        kind = EncodedImages if sharp is None else PartneredImages
        inputs = image_files(root, place, blurred, reading, kind)
        targets = None if sharp is None else image_files(root, place, sharp, reading, kind)
        super().__init__(inputs, targets, transform)

    def item(self, index: int, pair: Any) -> tuple[Any, ...]:
        return (*pair, index, self.inputs.paths[index])


def _find(name: str, root: str, mode: str) -> tuple[PackedStrings, PackedStrings | None]:
    if name == "GOPRO_Large":
        return find_pairs(root, "blur_gamma", "sharp")
    if name == "Demo":
        return _alone(root, ""), None
    blur, sharp = (
        f"{mode}_{side}" if os.path.isdir(os.path.join(root, f"{mode}_{side}")) else side
        for side in ("blur", "sharp")
    )
    if mode == "test" and not os.path.isdir(os.path.join(root, sharp)):
        return _alone(root, blur), None  # REDS does not publish its test set's sharp frames
    return find_pairs(root, blur, sharp)


def _alone(root: str, folder: str) -> PackedStrings:
    paths = list_images(os.path.join(root, folder))
    if not len(paths):
        raise FileNotFoundError(f"{os.path.join(root, folder)} holds no images; check the path")
    return PackedStrings(os.path.join(folder, path) for path in paths)
