"""Small image files of every kind that the core decodes itself."""

import io

import numpy as np
from PIL import ExifTags, Image


def picture(width, height, seed=0):
    """Blotches with grain: it has edges, gradients and saturated colours."""
    random = np.random.default_rng(seed)
    coarse = random.integers(-60, 316, (height // 6 + 2, width // 6 + 2, 3)).clip(0, 255)
    smooth = Image.fromarray(coarse.astype(np.uint8)).resize((width, height))
    grain = random.integers(-12, 13, (height, width, 3))
    return Image.fromarray((np.asarray(smooth) + grain).clip(0, 255).astype(np.uint8))


def encoded(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def exif_of(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "a camera"
    exif[ExifTags.Base.Orientation] = orientation
    return exif.tobytes()


def with_segment(jpeg, marker, content):
    return (
        jpeg[:2]
        + bytes([0xFF, marker])
        + (len(content) + 2).to_bytes(2, "big")
        + content
        + jpeg[2:]
    )


def with_xmp(jpeg, orientation):
    text = f'http://ns.adobe.com/xap/1.0/\0<x tiff:Orientation="{orientation}"/>'
    return with_segment(jpeg, 0xE1, text.encode())


def assortment():
    """Name to content."""
    image = picture(43, 37)
    files = {
        "grey.jpg": encoded(image.convert("L")),
        "fine.jpg": encoded(image, quality=100, subsampling=0),
        "wide.jpg": encoded(picture(300, 9), quality=30),
        "progressive.jpg": encoded(image, progressive=True),
        "restarts.jpg": encoded(image, restart_marker_blocks=2, optimize=True),
        "rgb.jpg": encoded(image, keep_rgb=True),
        "xmp.jpg": with_xmp(encoded(image), 1),
        "stored.png": encoded(picture(9, 7), "PNG", compress_level=0),
        "flat.png": encoded(Image.new("RGB", (70, 20), "teal"), "PNG"),
    }
    for sampling in range(3):
        exif = exif_of(3 + 2 * sampling)
        files[f"sampling{sampling}.jpg"] = encoded(image, subsampling=sampling, exif=exif)
    for mode in ("L", "LA", "P", "RGB", "RGBA"):
        files[f"{mode}.png"] = encoded(picture(21, 17).convert(mode), "PNG", optimize=True)
    return files
