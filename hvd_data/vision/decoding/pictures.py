"""From a file to upright 8-bit RGB pixels, or to an error that names the file."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

from PIL import ExifTags, Image, ImageFile

from hvd_data.storage.source import open_file
from hvd_data.vision.decoding.colours import Colour, without_alpha
from hvd_data.vision.decoding.depth import choose_bytes, colour_in_8_bits, grey_in_8_bits
from hvd_data.vision.decoding.pillow_guards import (
    croppable,
    exceeds_pillows_limit,
    truncation_refused,
)
from hvd_data.vision.decoding.truncation import load_whole
from hvd_data.vision.decoding.truncation.jpeg_scans import is_lossless

MAX_PIXELS = 500_000_000

# Raster formats only: Pillow hands EPS to Ghostscript, which would run the file.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF", "HEIF")
_TAG = ExifTags.Base
TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
TO_STORED = {**TO_UPRIGHT, 6: TO_UPRIGHT[8], 8: TO_UPRIGHT[6]}

# Registers the plugins now, so that each forked worker need not.
Image.init()


class ImageError(OSError):
    """A file that is not a readable image.

    It takes its message as its one argument, since that is how torch rebuilds a worker's error.
    """


def read_image(path: str | os.PathLike[str], *arguments: Any, **options: Any) -> Image.Image:
    """`decode_image` of a file. Safe to call from many threads."""
    with open_file(os.fspath(path)) as file:
        return decode_image(file, os.fspath(path), *arguments, **options)


def decode_image(file: BinaryIO, name: str, *arguments: Any, **options: Any) -> Image.Image:
    return decode_oriented(file, name, *arguments, **options)[0]


def decode_oriented(
    file: BinaryIO,
    name: str,
    exif: bool = True,
    reduce_to: int | None = None,
    background: Colour | None = None,
    bits: int | None = None,
) -> tuple[Image.Image, int]:
    """The picture, told by its content, and the orientation by which it was turned."""
    with blaming(f"the image {name}"):
        image, orientation = _decode(file, exif, reduce_to, background, bits)
    return croppable(image), orientation


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Around decoding, which then fails only with an `ImageError`, or for lack of memory."""
    try:
        with truncation_refused():
            yield
    except MemoryError as error:
        raise MemoryError(f"there is too little memory to decode {what}") from error
    except Exception as error:  # Pillow's plugins raise all kinds on damaged input
        raise ImageError(f"cannot read {what}: {error}") from error


def identify(file: BinaryIO) -> ImageFile.ImageFile:
    """Read the header alone, as `Image.open` does, but with our formats and our pixel limit."""
    start = file.read(16)
    if not start:
        raise ImageError("the file is empty")
    for name in filter(Image.OPEN.__contains__, _FORMATS):
        plugin, accepts = Image.OPEN[name]
        verdict = accepts is not None and accepts(start)
        if isinstance(verdict, str):
            raise ImageError(verdict)
        if not verdict:
            continue
        file.seek(0)
        try:
            image = plugin(file, "")
        except (SyntaxError, IndexError, TypeError, struct.error) as error:
            raise ImageError(f"it is a damaged or unsupported {name} file ({error})") from error
        if image.width * image.height > MAX_PIXELS:
            raise ImageError(
                f"it has {image.width} x {image.height} pixels, and the limit is "
                f"{MAX_PIXELS:,}; scale it down or cut it into tiles"
            )
        return image
    raise ImageError(f"it starts with {start!r}, which is no supported format; convert it to PNG")


def reduction_for(size: tuple[int, int], reduce_to: int | None) -> int:
    """1, 2, 4 or 8: the most that leaves both sides at least `reduce_to` long."""
    times = min(size) // reduce_to if reduce_to else 1
    return next(factor for factor in (8, 4, 2, 1) if factor <= max(times, 1))


def _decode(
    file: BinaryIO, exif: bool, reduce_to: int | None, background: Colour | None, bits: int | None
) -> tuple[Image.Image, int]:
    image = identify(file)
    reduction = reduction_for(image.size, reduce_to)
    if reduction > 1 and _has_blocks(image, file):
        image.draft(image.mode, (image.width // reduction, image.height // reduction))
        reduction = 1
    is_deep_colour = choose_bytes(image)
    orientation = _load(image, file)
    # Pillow turns a TIFF upright as it loads it, but blocks are averaged from the stored corner.
    is_upright = image.format == "TIFF"
    back = TO_STORED.get(orientation) if is_upright and (reduction > 1 or not exif) else None
    turn = TO_UPRIGHT.get(orientation) if exif and (back is not None or not is_upright) else None
    pixels: Image.Image = image
    if is_deep_colour:
        pixels = colour_in_8_bits(image, partial(_low_bytes, file), bits)
    elif image.mode == "F" or image.mode.startswith("I"):
        pixels = grey_in_8_bits(image, bits)
    pixels = without_alpha(pixels, background)
    del image  # or turning would hold a third copy
    pixels = pixels if back is None else pixels.transpose(back)
    pixels = pixels if reduction == 1 else pixels.reduce(reduction)
    # A later `exif_transpose` in the user's own transform must not turn it again.
    pixels.info = {}
    return pixels if turn is None else pixels.transpose(turn), orientation if exif else 1


def _load(image: ImageFile.ImageFile, file: BinaryIO) -> int:
    """Returns the orientation, which a TIFF forgets as it loads, and a PNG may learn only then."""
    if image.format != "TIFF":
        load_whole(image, file)
        return orientation_of(image)
    orientation = orientation_of(image)
    _allocate_large_tiff(image)
    load_whole(image, file)
    return orientation


def _low_bytes(file: BinaryIO) -> Image.Image | None:
    # Under Pillow 10, libtiff has moved the descriptor, and only this seek drops the file's buffer.
    file.seek(0, os.SEEK_END)
    file.seek(0)
    image = identify(file)
    if not choose_bytes(image, low=True):
        return None
    _load(image, file)
    return image


def _has_blocks(image: Image.Image, file: BinaryIO) -> bool:
    """Whether libjpeg can decode it at a smaller scale, which it cannot for lossless JPEG."""
    if image.format not in ("JPEG", "MPO"):
        return False
    file.seek(0)
    return not is_lossless(file.read())


def orientation_of(image: Image.Image) -> int:
    try:
        orientation = int(image.getexif().get(_TAG.Orientation, 1))
        return orientation if orientation in TO_UPRIGHT else 1
    except (SyntaxError, ValueError, TypeError, OSError, struct.error):
        return 1  # broken metadata beside sound pixels: viewers show those as stored


def stored_size(image: Image.Image) -> tuple[int, int]:
    """Before any turn, of an image that is not yet loaded."""
    if image.format != "TIFF":
        return image.size
    tags = image.getexif()
    return tags[_TAG.ImageWidth], tags[_TAG.ImageLength]


def _allocate_large_tiff(image: Image.Image) -> None:
    """The TIFF plugin applies Pillow's pixel limit when it has to allocate."""
    if exceeds_pillows_limit(image):
        image.im = Image.new(image.mode, stored_size(image)).im
