"""Reading an image as a script's own `Image.open(path).convert("RGB")` does."""

from typing import BinaryIO

from PIL import Image, ImageOps, UnidentifiedImageError

from hvd_data.vision.decoding.pictures import MAX_PIXELS, ImageError


def pillows_pixel_limit() -> int:
    return int(min(Image.MAX_IMAGE_PIXELS or MAX_PIXELS, MAX_PIXELS))


def read_as_pillow(file: BinaryIO, name: str, exif: bool) -> Image.Image:
    # Pillow hands EPS to Ghostscript, which would run the file.
    formats = [known for known in Image.ID if known != "EPS"]
    try:
        image = Image.open(file, formats=formats)
        return (ImageOps.exif_transpose(image) if exif else image).convert("RGB")
    except UnidentifiedImageError as error:
        file.seek(0)
        raise UnidentifiedImageError(
            f"{name} is no picture: it starts with {file.read(16)!r}. Give the path or the bytes "
            "of an image file, such as a JPEG or a PNG"
        ) from error
    except MemoryError:
        raise
    except Exception as error:  # Pillow's plugins raise all kinds on damaged input
        raise ImageError(f"cannot read the image {name}: {error}") from error
