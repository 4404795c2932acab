"""From a file to upright 8-bit RGB pixels, or to an error that names the file."""

import os
import struct
from typing import BinaryIO, cast

import numpy as np
from PIL import ExifTags, Image, ImageFile

from hvd_data.storage.source import open_file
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
_BAND_PIXELS = 1 << 20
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


def read_image(
    path: str | os.PathLike[str], exif: bool = True, reduce_to: int | None = None
) -> Image.Image:
    """Decode the file by its content. Safe to call from many threads."""
    with open_file(os.fspath(path)) as file:
        return decode_image(file, os.fspath(path), exif, reduce_to)


def decode_image(
    file: BinaryIO, name: str, exif: bool = True, reduce_to: int | None = None
) -> Image.Image:
    """The same for an open file or for bytes in memory. Errors call it `name`."""
    try:
        with truncation_refused():
            return croppable(_decode(file, exif, reduce_to))
    except MemoryError as error:
        raise MemoryError(f"there is too little memory to decode the image {name}") from error
    except Exception as error:  # Pillow's plugins raise all kinds on damaged input
        raise ImageError(f"cannot read the image {name}: {error}") from error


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


def _decode(file: BinaryIO, exif: bool, reduce_to: int | None) -> Image.Image:
    image = identify(file)
    reduction = reduction_for(image.size, reduce_to)
    if reduction > 1 and _has_blocks(image, file):
        image.draft(image.mode, (image.width // reduction, image.height // reduction))
        reduction = 1
    if image.format == "TIFF":
        # Pillow turns a TIFF upright as it loads it.
        turn = None if exif else TO_STORED.get(orientation_of(image))
        _allocate_large_tiff(image)
        load_whole(image, file)
    else:
        load_whole(image, file)
        turn = TO_UPRIGHT.get(orientation_of(image)) if exif else None
    pixels = _to_rgb(image)
    del image  # or turning would hold a third copy
    if turn is not None and not exif:  # a TIFF, which is reduced as it is stored
        pixels, turn = pixels.transpose(turn), None
    pixels = pixels if reduction == 1 else pixels.reduce(reduction)
    # A later `exif_transpose` in the user's own transform must not turn it again.
    pixels.info = {}
    return pixels if turn is None else pixels.transpose(turn)


def _has_blocks(image: Image.Image, file: BinaryIO) -> bool:
    """Whether libjpeg can decode it at a smaller scale, which it cannot for lossless JPEG."""
    if image.format not in ("JPEG", "MPO"):
        return False
    file.seek(0)
    return not is_lossless(file.read())


def orientation_of(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(_TAG.Orientation, 1))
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


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "RGB":
        return image._new(image.im)  # a plain image, as `convert` gives, without its copy
    if image.mode == "F" or image.mode.startswith("I"):
        image = _to_8_bits(image)
    image.info.pop("transparency", None)
    return image.convert("RGB")


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Keep the high byte of deep greyscale, as Pillow does for deep colour."""
    tags = getattr(image, "tag_v2", {})
    bits = tags.get(_TAG.BitsPerSample, (16,))[0]
    if image.mode == "F" or bits > 16 or _is_negative(image):
        raise ImageError(
            "its pixels are signed, 32-bit or floating-point numbers, which have no set black "
            "and white; save it with 8 or 16 unsigned bits"
        )
    grey = np.empty((image.height, image.width), np.uint8)
    rows = max(1, _BAND_PIXELS // image.width)
    for top in range(0, image.height, rows):  # in bands, since each step makes a copy
        band = Image.new(image.mode, (image.width, min(rows, image.height - top)))
        band.paste(image, (0, -top))  # `crop` would apply Pillow's pixel limit
        grey[top : top + rows] = np.asarray(band) >> (bits - 8)
    if tags.get(_TAG.PhotometricInterpretation) == 0:  # white is zero
        np.invert(grey, out=grey)
    return Image.fromarray(grey)


def _is_negative(image: Image.Image) -> bool:
    return image.mode == "I" and cast(int, image.getextrema()[0]) < 0
