"""Pictures, each with a segmentation mask."""

import contextlib
from dataclasses import replace

import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors

from hvd_data.datasets.files import EncodedImages
from hvd_data.datasets.ingredients import OwnImages
from hvd_data.images.decoding import TO_UPRIGHT, ImageError, decode_image, identify, orientation_of
from hvd_data.images.masks import decode_mask, turned_with
from hvd_data.native.inputs import Inputs, Turning
from hvd_data.order.keys import Indices


class UnturnedImages(EncodedImages):
    """The core leaves it to `MaskedImages` to turn these, since their masks must turn too."""

    @property
    def turning(self) -> Turning:
        return "refuse" if self.exif else "ignore"

    def decode(self, index: int) -> Image.Image:
        with self.source.open(index) as file:
            return decode_image(file, self.path(index), exif=False)

    def orientation(self, index: int) -> int:
        """1 also for a file that is no picture, which `decode` reports."""
        with contextlib.suppress(ImageError), self.source.open(index) as file:
            image = identify(file)
            # A PNG's would be looked for by decoding it all.
            if self.exif and (image.format != "PNG" or "exif" in image.info):
                return orientation_of(image)
        return 1


class Masks(EncodedImages):
    """All have the depth of the first: bytes, or else 16 bits in a tensor of `int32`."""

    dtype = torch.uint8

    def take_depth_of_first(self) -> None:
        with contextlib.suppress(OSError):  # the loader will report it
            self.dtype = torch.uint8 if self.read(0)[0].mode == "L" else torch.int32

    def read(self, index: int) -> tuple[Image.Image, bool]:
        with self.source.open(index) as file:
            return decode_mask(file, self.path(index), self.exif)

    def fetch(self, indices: Indices) -> Inputs:
        inputs = replace(super().fetch(indices), is_mask=True)
        # The core decodes masks of bytes only.
        return inputs if self.dtype == torch.uint8 else replace(inputs, max_pixels=0, cache=None)


def load_with_mask(images: OwnImages, masks: Masks, index: int) -> tuple[Image.Image, torch.Tensor]:
    orientation = images.orientation(index) if isinstance(images, UnturnedImages) else 1
    mask, is_turned = masks.read(index)
    if isinstance(images, UnturnedImages) and orientation in TO_UPRIGHT:
        stored = images.decode(index)  # not through the cache, where the core would find it
        mask = mask if is_turned else turned_with(mask, stored, orientation, masks.path(index))
        image = stored.transpose(TO_UPRIGHT[orientation])
    else:
        image = images.load(index)
    if image.size != mask.size:
        raise ImageError(
            f"in row {index}, the image {images.path(index)} is {image.width} x {image.height} but "
            f"its mask {masks.path(index)} is {mask.width} x {mask.height}; resize the mask with "
            "nearest interpolation, or check that the two lists are in the same order"
        )
    numbers = torch.from_numpy(np.array(mask))
    if masks.dtype == torch.uint8 and numbers.dtype != torch.uint8 and numbers.max() > 255:
        raise ImageError(
            f"in row {index}, the mask {masks.path(index)} has numbers above 255, but the first "
            "mask has 8 bits; save all masks with 16"
        )
    return image, tv_tensors.Mask(numbers.to(masks.dtype))
