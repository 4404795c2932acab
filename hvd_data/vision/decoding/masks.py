"""From a file to a segmentation mask's numbers."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hvd_data.vision.decoding.colours import Colour, as_colour
from hvd_data.vision.decoding.pictures import (
    TO_STORED,
    TO_UPRIGHT,
    ImageError,
    blaming,
    identify,
    orientation_of,
)
from hvd_data.vision.decoding.truncation import load_whole

ColourTable = dict[Colour, int]
# The numbers in use, by the colours that a viewer shows for them; each with a mask that has it.
Looks = dict[Any, tuple[int, str]]

# Pillow stretches shallow greys to 0..255.
_STRETCH = {"L;2": 85, "L;4": 17}
_ONE_BAND_FIRST = ("1", "L", "LA", "P", "PA", "I", "I;16", "I;16B", "I;16L")
_WHITE = 255, 255, 255
_LEAST_LOSSY_GAP = 60  # between two colours, in some channel, that JPEG's noise does not bridge


class Mask(NamedTuple):
    numbers: Image.Image  # in mode "L", or "I" if it is deeper
    is_turned: bool  # by its own EXIF
    kind: str  # how it is saved, for people
    looks: Looks


class LossyMask(ValueError):
    pass


def colour_table(colours: Any) -> ColourTable:
    """From a user's `mask_colours=`: a list in the order of the classes, or a dict."""
    if isinstance(colours, str) or not isinstance(colours, Iterable):
        raise TypeError(f"mask_colours={colours!r}: give a list with the colour of each class")
    entries = (
        [*colours.items()]
        if isinstance(colours, Mapping)
        else [(colour, number) for number, colour in enumerate(colours)]
    )
    table = {as_colour("mask_colours", colour): number for colour, number in entries}
    are_numbers = all(isinstance(n, Integral) and n in range(1 << 16) for n in table.values())
    if not are_numbers or not 0 < len(table) == len(entries):
        raise ValueError(
            f"mask_colours={colours!r:.80} must name each colour once, and as a dict map it to a "
            "class number from 0 to 65,535"
        )
    return {colour: int(number) for colour, number in table.items()}


def decode_mask(file: BinaryIO, name: str, exif: bool, colours: ColourTable | None = None) -> Mask:
    with blaming(f"the mask {name}"):
        is_lossy_webp = file.read(16)[8:] == b"WEBPVP8 "
        file.seek(0)
        image = identify(file)
        is_lossy = is_lossy_webp or image.format in ("JPEG", "MPO")
        if is_lossy and colours is None:
            raise LossyMask(
                f"a mask saved as {image.format} has numbers near its edges that are no class. "
                "Save the masks as PNG, or give each pixel the nearest of the classes' colours, "
                'as with mask_colours=["black", "white"]'
            )
        stretch = _STRETCH.get(str(image.tile[0][3]) if image.tile else "", 1)
        is_tiff = image.format == "TIFF"  # which Pillow turns as it loads
        orientation = orientation_of(image) if is_tiff else 1
        load_whole(image, file)
        orientation = orientation if is_tiff else orientation_of(image)
        if colours is None:
            numbers = Image.fromarray(_stored_numbers(image) // stretch)
            looks = _looks(image, numbers, stretch)
        else:
            numbers, looks = Image.fromarray(_looked_up(image, colours, is_lossy)), {}
    if orientation != 1 and exif != is_tiff:
        numbers = numbers.transpose((TO_UPRIGHT if exif else TO_STORED)[orientation])
    kinds = {"1": "1 bit", "P": "a palette", "PA": "a palette"}
    kind = kinds.get(image.mode, "16 bits" if image.mode.startswith("I") else "8 bits")
    named = {colour: (number, f"{name} ({kind})") for colour, number in looks.items()}
    return Mask(numbers, exif and orientation != 1, kind, named)


def check_agrees(looks: Looks, known: Looks) -> None:
    """Editors and optimisers save one black-and-white picture with 1 bit, 8 or a palette."""
    for colour, (number, name) in looks.items():
        if (other := known.get(colour)) and other[0] != number:
            raise ImageError(
                f"the colour {colour} is the number {number} in the mask {name} but {other[0]} in "
                f"{other[1]}. Save all masks alike, or number them by their colours, as with "
                'mask_colours=["black", "white"]'
            )


def _stored_numbers(image: Image.Image) -> NDArray[Any]:
    values = np.atleast_3d(np.asarray(image))
    is_grey = image.mode in ("RGB", "RGBA") and bool((values[..., :3] == values[..., :1]).all())
    if image.mode not in _ONE_BAND_FIRST and not is_grey:
        raise ValueError(
            f"its pixels are {image.mode} colours, and not class numbers; list the colour of each "
            "class in mask_colours=, or save the numbers as a greyscale or palette PNG"
        )
    numbers = values[..., 0]
    if image.mode in ("LA", "RGBA") and not np.ptp(numbers) and np.ptp(values[..., -1]):
        raise ValueError("it lies wholly in its alpha channel; save that as a greyscale PNG")
    if numbers.dtype == np.bool_:
        return np.where(numbers, np.uint8(1), np.uint8(0))
    if numbers.itemsize > 1 and not 0 <= numbers.min() <= numbers.max() < 1 << 16:
        raise ValueError("it has numbers beyond 16 bits; renumber its classes from 0")
    return numbers if numbers.itemsize == 1 else numbers.astype(np.int32)


def _looks(image: Image.Image, numbers: Image.Image, stretch: int) -> ColourTable:
    if numbers.mode != "L":
        return {_WHITE: 65535} if numbers.getextrema()[1] == 65535 else {}
    used: Any = [number for _, number in numbers.getcolors() or ()]
    if image.mode in ("P", "PA"):
        palette = np.resize(np.array([*(image.getpalette() or ()), *[0] * 768]), (256, 3))
        shown = [tuple(palette[number].tolist()) for number in used]
    else:
        shown = [(number * (255 if image.mode == "1" else stretch),) * 3 for number in used]
    # A palette may have one colour for several classes, which then tells nothing.
    return {colour: n for colour, n in zip(shown, used, strict=True) if shown.count(colour) == 1}


def _looked_up(image: Image.Image, table: ColourTable, is_lossy: bool) -> NDArray[Any]:
    if image.mode == "F" or image.mode.startswith("I"):
        raise ValueError("it has 16-bit numbers and no colours; leave mask_colours= out")
    image.info.pop("transparency", None)
    packed = np.asarray(image.convert("RGB").convert("RGBX")).view("<u4")[..., 0] & 0xFFFFFF
    found = np.unique(packed)
    colours = found[:, None] >> np.array([0, 8, 16]) & 255
    numbers = np.array([table.get(colour, -1) for colour in map(tuple, colours.tolist())])
    if is_lossy:
        numbers = _nearest(colours, table)
    elif (numbers < 0).any():
        raise ValueError(
            f"it has the colour {tuple(colours[numbers.argmin()].tolist())}, which is not in "
            "mask_colours=; add it, or if it is a blend at an edge, save the mask without smoothing"
        )
    dtype = np.uint8 if max(table.values()) < 256 else np.int32
    looked_up: NDArray[Any] = numbers.astype(dtype)[np.searchsorted(found, packed)]
    return looked_up


def _nearest(colours: NDArray[Any], table: ColourTable) -> NDArray[Any]:
    known = np.array(list(table))
    if np.count_nonzero(np.abs(known[:, None] - known).max(axis=2) < _LEAST_LOSSY_GAP) > len(known):
        raise ValueError(
            "it is saved as JPEG or the like, whose noise confuses colours as close as those of "
            "mask_colours=; save the masks as PNG"
        )
    distances = [np.square(colours - colour).sum(axis=1) for colour in known]
    numbers: NDArray[Any] = np.array(list(table.values()))[np.argmin(distances, axis=0)]
    return numbers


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
