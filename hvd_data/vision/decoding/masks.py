"""From a file to a segmentation mask's stored numbers, and keeping them over their picture."""

import warnings
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hvd_data.vision.decoding.pictures import (
    TO_STORED,
    TO_UPRIGHT,
    ImageError,
    identify,
    orientation_of,
)
from hvd_data.vision.decoding.pillow_guards import truncation_refused
from hvd_data.vision.decoding.truncation import load_whole

Size = tuple[int, int]

JPEG_MASKS = (
    "a mask saved as JPEG has numbers near its edges that are no class; save the masks as PNG, or "
    "threshold them in the transform"
)
# Pillow stretches shallow greys to 0..255.
_STRETCH = {"L;2": 85, "L;4": 17}
_ONE_BAND_FIRST = ("1", "L", "LA", "P", "PA", "I", "I;16", "I;16B", "I;16L")


def decode_mask(file: BinaryIO, name: str, exif: bool) -> tuple[Image.Image, bool]:
    """The mask in mode "L", or "I" if it is deeper, and whether its own EXIF has turned it."""
    try:
        with truncation_refused():
            image = identify(file)
            stretch = _STRETCH.get(str(image.tile[0][3]) if image.tile else "", 1)
            is_tiff = image.format == "TIFF"  # which Pillow turns as it loads
            stored_turn = orientation_of(image) if is_tiff else 1
            load_whole(image, file)
            turn = TO_UPRIGHT.get(orientation_of(image)) if exif and not is_tiff else None
            mask = Image.fromarray(_numbers(image) // stretch)
    except MemoryError:
        raise
    except Exception as error:  # Pillow's plugins raise all kinds on damaged input
        raise ImageError(f"cannot read the mask {name}: {error}") from error
    return (mask, stored_turn != 1) if turn is None else (mask.transpose(turn), True)


def _numbers(image: Image.Image) -> NDArray[Any]:
    values = np.atleast_3d(np.asarray(image))
    is_grey = image.mode in ("RGB", "RGBA") and bool((values[..., :3] == values[..., :1]).all())
    if image.mode not in _ONE_BAND_FIRST and not is_grey:
        raise ImageError(
            f"its pixels are {image.mode} colours, and not class numbers; map each colour to its "
            "class, and save those as a greyscale or palette PNG"
        )
    numbers = values[..., 0]
    if numbers.dtype == np.bool_:
        return np.where(numbers, np.uint8(1), np.uint8(0))
    if numbers.itemsize > 1 and not 0 <= numbers.min() <= numbers.max() < 1 << 16:
        raise ImageError("it has numbers beyond 16 bits; renumber its classes from 0")
    return numbers if numbers.itemsize == 1 else numbers.astype(np.int32)


def turned_with(mask: Image.Image, stored: Size, orientation: int, name: str) -> Image.Image:
    """A mask without EXIF, for a picture of the `stored` size and that orientation."""
    if mask.size != stored:
        return mask  # it fits the upright picture, or nothing
    if orientation < 5 or mask.width == mask.height:
        warnings.warn(
            f"The mask {name} is turned with its picture, which has the EXIF orientation "
            f"{orientation}. If it was drawn on the upright picture, that is wrong, and the sizes "
            "cannot tell: save the picture upright.",
            stacklevel=2,
        )
    return mask.transpose(TO_UPRIGHT[orientation])


def reduced_with(mask: Image.Image, reduction: int, orientation: int) -> Image.Image:
    """The middle of each block that the picture averages. Blocks start at its stored corner."""
    if reduction == 1:
        return mask
    if orientation in TO_STORED:
        stored = reduced_with(mask.transpose(TO_STORED[orientation]), reduction, 1)
        return stored.transpose(TO_UPRIGHT[orientation])
    rows, columns = (
        np.minimum(np.arange(0, side, reduction) + reduction // 2, side - 1)
        for side in (mask.height, mask.width)
    )
    return Image.fromarray(np.asarray(mask)[np.ix_(rows, columns)])
