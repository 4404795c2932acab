"""Pictures, each with a segmentation mask."""

import contextlib
import warnings
from dataclasses import replace

import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors

from hvd_data.datasets.encoded import EncodedImages
from hvd_data.datasets.ingredients import OwnImages
from hvd_data.native.inputs import Inputs, Turning
from hvd_data.order.keys import Indices
from hvd_data.vision.decoding.masks import JPEG_MASKS, Size, decode_mask, reduced_with, turned_with
from hvd_data.vision.decoding.pictures import (
    TO_UPRIGHT,
    ImageError,
    decode_image,
    identify,
    orientation_of,
    reduction_for,
    stored_size,
)


class UnturnedImages(EncodedImages):
    """The core leaves it to `load_with_mask` to turn these, since their masks must turn too."""

    @property
    def turning(self) -> Turning:
        return "refuse" if self.exif else "ignore"

    def decode(self, index: int) -> Image.Image:
        with self.source.open(index) as file:
            return decode_image(file, self.path(index), exif=False, reduce_to=self.reduce_to)

    def header(self, index: int) -> tuple[Size | None, int]:
        """The stored size and the orientation. `decode` reports a file that is no picture."""
        with contextlib.suppress(ImageError), self.source.open(index) as file:
            image = identify(file)
            # A PNG's orientation would be looked for by decoding it all.
            may_turn = self.exif and (image.format != "PNG" or "exif" in image.info)
            return stored_size(image), orientation_of(image) if may_turn else 1
        return None, 1


class Masks(EncodedImages):
    """All have the depth of the first: bytes, or else 16 bits in a tensor of `int32`."""

    COLUMN = "masks"
    dtype = torch.uint8

    def take_depth_of_first(self) -> None:
        with contextlib.suppress(OSError):  # the loader will report it
            self.dtype = torch.uint8 if self.read(0)[0].mode == "L" else torch.int32
            with self.source.open(0) as file:
                if identify(file).format == "JPEG":
                    warnings.warn(f"{self.path(0)}: {JPEG_MASKS}", stacklevel=3)

    def read(self, index: int) -> tuple[Image.Image, bool]:
        with self.source.open(index) as file:
            return decode_mask(file, self.path(index), self.exif)

    def fetch(self, indices: Indices) -> Inputs:
        inputs = replace(super().fetch(indices), is_mask=True)
        # The core decodes masks of bytes only, and compares sizes only after reducing.
        is_for_core = self.dtype == torch.uint8 and self.reduce_to is None
        return inputs if is_for_core else replace(inputs, max_pixels=0, cache=None)


def load_with_mask(images: OwnImages, masks: Masks, index: int) -> tuple[Image.Image, torch.Tensor]:
    size, orientation = images.header(index) if isinstance(images, UnturnedImages) else (None, 1)
    mask, is_turned = masks.read(index)
    if isinstance(images, UnturnedImages) and size and orientation in TO_UPRIGHT:
        # Not through the cache, where the core would find it.
        image = images.decode(index).transpose(TO_UPRIGHT[orientation])
        mask = mask if is_turned else turned_with(mask, size, orientation, masks.path(index))
        size = (size[1], size[0]) if orientation >= 5 else size
    else:
        image = images.load(index)
    width, height = size or image.size
    if (width, height) != mask.size:
        raise ImageError(
            f"in row {index}, the image {images.path(index)} is {width} x {height} but "
            f"its mask {masks.path(index)} is {mask.width} x {mask.height}; resize the mask with "
            "nearest interpolation, or check that the two lists are in the same order"
        )
    mask = reduced_with(mask, reduction_for(mask.size, masks.reduce_to), orientation)
    numbers = torch.from_numpy(np.array(mask))
    if masks.dtype == torch.uint8 and numbers.dtype != torch.uint8 and numbers.max() > 255:
        raise ImageError(
            f"in row {index}, the mask {masks.path(index)} has numbers above 255, but the first "
            "mask has 8 bits; save all masks with 16"
        )
    return image, tv_tensors.Mask(numbers.to(masks.dtype))
