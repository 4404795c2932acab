"""From a file to upright 8-bit RGB pixels, or to an error that names the file."""

import io
import os
import re
import stat
import struct
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile

from hvd_data.images.pillow_guards import croppable, exceeds_pillows_limit, truncation_refused

MAX_PIXELS = 500_000_000

# Raster formats only: Pillow hands EPS to Ghostscript, which would run the file.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF", "HEIF")
_ARITHMETIC_FRAME = re.compile(rb"\xff[\xc9\xca]\0[\x0b\x11]\x08")
_TAG = ExifTags.Base
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_TO_STORED = {**_TO_UPRIGHT, 6: _TO_UPRIGHT[8], 8: _TO_UPRIGHT[6]}

# Registers the plugins now, so that each forked worker need not.
Image.init()


class ImageError(OSError):
    """A file that is not a readable image.

    It takes its message as its one argument, since that is how torch rebuilds a worker's error.
    """


def read_image(path: str | os.PathLike[str], exif: bool = True) -> Image.Image:
    """Decode the file by its content. Safe to call from many threads."""
    with _open_file(path) as file:
        return decode_image(file, os.fspath(path), exif)


def decode_image(file: BinaryIO, name: str, exif: bool = True) -> Image.Image:
    """The same for an open file or for bytes in memory. Errors call it `name`."""
    try:
        with truncation_refused():
            return croppable(_decode(file, exif))
    except MemoryError:
        raise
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


def _open_file(path: str | os.PathLike[str]) -> BinaryIO:
    # Without O_NONBLOCK, opening a named pipe would wait for ever.
    file = open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise ImageError(f"cannot read the image {os.fspath(path)}: it is not a regular file")
    return file


def _decode(file: BinaryIO, exif: bool) -> Image.Image:
    image = identify(file)
    if image.format == "TIFF":
        # Pillow turns a TIFF upright as it loads it.
        turn = None if exif else _TO_STORED.get(_orientation(image))
        _allocate_large_tiff(image)
        image.load()
    else:
        if image.format in ("JPEG", "MPO"):
            _load_jpeg(image, file)
        image.load()
        turn = _TO_UPRIGHT.get(_orientation(image)) if exif else None
    pixels = _to_rgb(image)
    # A later `exif_transpose` in the user's own transform must not turn it again.
    pixels.info = {}
    return pixels if turn is None else pixels.transpose(turn)


def _load_jpeg(image: ImageFile.ImageFile, file: BinaryIO) -> None:
    # libjpeg's arithmetic decoder cannot pause for more input, so it gets all at once.
    image.decodermaxblock = file.seek(0, os.SEEK_END)
    image.load()
    corner = image.getpixel((image.width - 1, image.height - 1))
    if corner not in (128, (128, 128, 128)):
        return
    # Where the data stops early at an end marker, libjpeg paints the rest this grey, and Pillow
    # says nothing. Extra bytes before the marker change the picture only in that case.
    file.seek(0)
    data = file.read()
    start, marker, rest = data.rpartition(b"\xff\xd9")
    if not marker or _ARITHMETIC_FRAME.search(data):
        return  # arithmetic coding may rightly end early, and so would use the extra bytes
    longer = identify(io.BytesIO(start + b"\x5a" * 64 + marker + rest))
    if longer.tobytes() != image.tobytes():
        raise ImageError("the file is truncated: its data ends before its last row")


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(_TAG.Orientation, 1))
    except (SyntaxError, ValueError, TypeError, OSError, struct.error):
        return 1  # broken metadata beside sound pixels: viewers show those as stored


def _allocate_large_tiff(image: Image.Image) -> None:
    """The TIFF plugin applies Pillow's pixel limit when it has to allocate."""
    if exceeds_pillows_limit(image):
        tags = image.getexif()
        image.im = Image.new(image.mode, (tags[_TAG.ImageWidth], tags[_TAG.ImageLength])).im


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
    values = np.asarray(image)
    if image.mode == "F" or bits > 16 or values.min() < 0:
        raise ImageError(
            "its pixels are signed, 32-bit or floating-point numbers, which have no set black "
            "and white; save it with 8 or 16 unsigned bits"
        )
    grey = (values >> (bits - 8)).astype(np.uint8)
    white_is_zero = tags.get(_TAG.PhotometricInterpretation) == 0
    return Image.fromarray(~grey if white_is_zero else grey)
