"""Pictures, each with a segmentation mask."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors

from hvd_data.datasets.encoded import EncodedImages, PartneredImages
from hvd_data.datasets.ingredients import OwnImages
from hvd_data.datasets.pickling import Plain
from hvd_data.native.inputs import Inputs
from hvd_data.order.keys import Indices
from hvd_data.vision.decoding.masks import (
    ColourTable,
    Looks,
    LossyMask,
    Mask,
    check_agrees,
    decode_mask,
    reduced_with,
)
from hvd_data.vision.decoding.partners import Size, turned_with
from hvd_data.vision.decoding.pictures import (
    ImageError,
    blaming,
    identify,
    reduction_for,
    stored_size,
)

_MASKS_SAMPLED = 8
_PALETTE = re.compile(rb"(....)PLTE", re.DOTALL)


class Known(NamedTuple):
    """What a few of a dataset's masks showed, which the others must agree with."""

    looks: Looks
    palette: int | None  # the checksum that the core compares; None if they have several


class Masks(EncodedImages):
    """All come as `dtype`: bytes, or else 16 bits in a tensor of `int32`."""

    COLUMN = "masks"
    dtype = torch.uint8
    colours: ColourTable | None = None
    untagged: str | None = None
    known = Known({}, None)

    def plain(self) -> Plain:
        own = {"dtype": self.dtype, "colours": self.colours, "untagged": self.untagged}
        return {**super().plain(), **own, "known": tuple(self.known)}

    @classmethod
    def restored(cls, state: Plain) -> "Masks":
        masks = super().restored(state)
        masks.dtype = state["dtype"] or torch.uint8
        masks.colours, masks.untagged = state.get("colours"), state.get("untagged")
        masks.known = Known(*state.get("known", cls.known))
        return masks

    def learn_from_a_few(self, dtype: torch.dtype | None) -> None:
        """Their depth, unless `dtype` gives it, and what their numbers look like."""
        looks: Looks = {}
        kinds, depths = set(), []
        for index in sorted(set(np.linspace(0, len(self) - 1, _MASKS_SAMPLED, dtype=int).tolist())):
            try:
                with self.source.open(index) as file:
                    mask = decode_mask(file, self.path(index), self.exif, self.colours)
                    file.seek(0)
                    kinds.add((mask.kind, _palette_checksum(file.read(1 << 16))))
            except OSError as error:  # which the loader will report, or tolerate
                if isinstance(error.__cause__, LossyMask):
                    raise
                continue
            check_agrees(mask.looks, looks)
            looks |= mask.looks
            depths.append(mask.numbers.mode)
        is_one_kind = len(kinds) == 1 and ("1 bit", 0) not in kinds  # 8 bits would pass for that
        self.known = Known(looks, kinds.pop()[1] if is_one_kind else None)
        self.dtype = dtype or (torch.int32 if depths[:1] == ["I"] else torch.uint8)

    def read(self, index: int) -> Mask:
        with self.source.open(index) as file:
            mask = decode_mask(file, self.path(index), self.exif, self.colours)
        check_agrees(mask.looks, self.known.looks)
        return mask

    def fetch(self, indices: Indices) -> Inputs:
        inputs = replace(super().fetch(indices), is_mask=True, palette=self.known.palette)
        # The core takes stored bytes as they are, and compares sizes only after reducing.
        is_plain = self.dtype == torch.uint8 and self.colours is None and self.reduce_to is None
        if not is_plain or self.known.palette is None:
            return replace(inputs, max_pixels=0, cache=None)
        return inputs


def _palette_checksum(start: bytes) -> int:
    """As a PNG file stores it, after the palette. 0 if it has none."""
    if start[25:26] != b"\x03" or not (match := _PALETTE.search(start)):
        return 0
    end = match.end() + int.from_bytes(match[1], "big")
    return int.from_bytes(start[end : end + 4], "big")


def load_with_mask(images: OwnImages, masks: Masks, index: int) -> tuple[Image.Image, torch.Tensor]:
    image, orientation = (
        images.load_oriented(index)
        if isinstance(images, PartneredImages)
        else (images.load(index), 1)
    )
    return image, mask_for(image, orientation, images, masks, index)


def mask_for(
    image: Image.Image, orientation: int, images: OwnImages, masks: Masks, index: int
) -> torch.Tensor:
    size = image.size
    if isinstance(images, PartneredImages) and images.reduce_to:
        size = whole_size(images, index, orientation)
    mask, is_turned, _, _ = masks.read(index)
    if orientation != 1 and not is_turned:
        mask = turned_with(mask, size, orientation, masks.untagged, masks.path(index))
    if size != mask.size:
        raise ImageError(
            f"in row {index}, the image {images.path(index)} is {size[0]} x {size[1]} but "
            f"its mask {masks.path(index)} is {mask.width} x {mask.height}; resize the mask with "
            "nearest interpolation, or check that the two lists are in the same order"
        )
    mask = reduced_with(mask, reduction_for(mask.size, masks.reduce_to), orientation)
    numbers = torch.from_numpy(np.array(mask))
    if masks.dtype == torch.uint8 and numbers.dtype != torch.uint8 and numbers.max() > 255:
        raise ImageError(
            f"in row {index}, the mask {masks.path(index)} has numbers above 255, but the others "
            "come as bytes; pass mask_dtype=torch.int32"
        )
    mask_tensor: torch.Tensor = tv_tensors.Mask(numbers.to(masks.dtype))
    return mask_tensor


def whole_size(images: PartneredImages, index: int, orientation: int) -> Size:
    """Upright, and before `reduce_to`."""
    with images.source.open(index) as file, blaming(f"the image {images.path(index)}"):
        width, height = stored_size(identify(file))
    return (height, width) if orientation >= 5 else (width, height)
