"""The core's decoders give Pillow's bytes, or leave the file to Pillow."""

import io
import zlib

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin
from torchvision import transforms

from hvd_data.native import core
from hvd_data.native.core import Status
from hvd_data.native.request import Rendering
from hvd_data.vision.compiler.pipelines import recognise
from hvd_data.vision.decoding.pictures import read_image
from tests.native.pictures import assortment, encoded, exif_of, picture, with_segment, with_xmp
from tests.native.support import in_file, needs_core, render  # noqa: F401

FILES = assortment()
SIDES = st.integers(1, 70) | st.sampled_from([1, 8, 16, 17, 129, 300])
SEEDS = st.integers(0, 2**32 - 1)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("decoders") / "image"


def decodes_as_pillow(path, crop=None, seed=0, exif=True):
    """False if the core leaves the file to Pillow."""
    steps = [transforms.RandomCrop(crop)] if crop else []
    transform = transforms.Compose([*steps, transforms.PILToTensor()])
    result = render(recognise(transform).program, [in_file(path, exif)], seed)
    if not isinstance(result, Rendering):
        return False
    torch.default_generator.manual_seed(seed)
    assert torch.equal(result.outputs[0], transform(read_image(path, exif)))
    return True


def any_crop(data, width, height):
    return data.draw(st.tuples(st.integers(1, height), st.integers(1, width)))


@settings(max_examples=300)
@given(
    width=SIDES,
    height=SIDES,
    sampling=st.sampled_from([0, 1, 2, "grey"]),
    quality=st.sampled_from([1, 30, 75, 95, 100]),
    extra=st.sampled_from(
        [{}, {"optimize": True}, {"progressive": True}, {"restart_marker_rows": 1}]
        + [{"restart_marker_blocks": blocks} for blocks in (1, 3, 20)]
    ),
    orientation=st.integers(1, 8),
    seed=SEEDS,
    data=st.data(),
)
def test_any_region_of_a_jpeg(
    path, width, height, sampling, quality, extra, orientation, seed, data
):
    image = picture(width, height, seed)
    image, sampling = (image.convert("L"), 0) if sampling == "grey" else (image, sampling)
    options = {"subsampling": sampling, "quality": quality, "exif": exif_of(orientation), **extra}
    try:
        path.write_bytes(encoded(image, **options))
    except OSError:  # Pillow's buffer for a second pass is too small for some
        path.write_bytes(encoded(image, **{**options, "quality": 30}))
    is_common = "progressive" not in extra and (width > 4 or sampling == 0)
    native = decodes_as_pillow(path, any_crop(data, *read_image(path).size), seed)
    assert native == (is_common or bool(core.library().hvd_has_libjpeg()))


def png_of(pixels, filters, compressor):
    """Pillow cannot be told which filter each row gets."""
    height, width, channels = pixels.shape
    padded = np.pad(pixels.astype(int), ((1, 0), (1, 0), (0, 0)))
    left, up, corner = padded[1:, :-1], padded[:-1, 1:], padded[:-1, :-1]
    candidates = np.stack([left, up, corner])
    paeth = np.choose(np.abs(left + up - corner - candidates).argmin(axis=0), candidates)
    guesses = [0 * left, left, up, (left + up) // 2, paeth]
    rows = b"".join(
        bytes([kind]) + (pixels[y] - guesses[kind][y]).astype(np.uint8).tobytes()
        for y, kind in zip(range(height), filters * height, strict=False)
    )
    stream = compressor.compress(rows) + compressor.flush()
    header = width.to_bytes(4, "big") + height.to_bytes(4, "big")
    header += bytes([8, (0, 4, 2, 6)[channels - 1], 0, 0, 0])
    chunks = [b"IHDR" + header, b"IDAT" + stream[:5], b"IDAT" + stream[5:], b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        (len(chunk) - 4).to_bytes(4, "big") + chunk + zlib.crc32(chunk).to_bytes(4, "big")
        for chunk in chunks
    )


@settings(max_examples=200)
@given(
    width=SIDES,
    height=SIDES,
    channels=st.integers(1, 4),
    filters=st.lists(st.integers(0, 4), min_size=1),
    level=st.sampled_from([0, 1, 9]),
    strategy=st.sampled_from(
        [zlib.Z_DEFAULT_STRATEGY, zlib.Z_FIXED, zlib.Z_RLE, zlib.Z_HUFFMAN_ONLY]
    ),
    coarseness=st.sampled_from([1, 64, 255]),
    seed=SEEDS,
    data=st.data(),
)
def test_any_region_of_a_png(
    path, width, height, channels, filters, level, strategy, coarseness, seed, data
):
    pixels = np.asarray(picture(width, height, seed))[..., [0, 1, 2, 0][:channels]]
    compressor = zlib.compressobj(level, strategy=strategy)
    path.write_bytes(png_of(pixels // coarseness * coarseness, filters, compressor))
    assert decodes_as_pillow(path, any_crop(data, width, height), seed)


def test_real_files(corpus):
    photos = [*(corpus / "photos").iterdir(), *(corpus / "pairs").rglob("*.png")]
    assert all(decodes_as_pillow(path) for path in sorted(photos)[::3])
    formats = sorted((corpus / "formats").glob("*/*"))
    native = {path.name for path in formats if decodes_as_pillow(path)}
    assert {"Landscape_6.jpg", "test.420.odd.jpg", "basn3p08.png", "sugarshack.mpo"} <= native
    assert not {"test.cmyk.jpg", "testorig12.jpg", "basn0g16.png"} & native


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_file_never_passes_whatever_the_crop(path, name):
    content = FILES[name]
    for length in {0, 3, 30, len(content) // 2, *range(len(content) - 14, len(content))}:
        path.write_bytes(content[:length])
        program = recognise(transforms.CenterCrop(1)).program
        assert render(program, [in_file(path)]) == Status.NEEDS_PIXELS


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", [name for name in FILES if name.endswith("jpg")])
def test_a_damaged_jpeg_is_read_as_pillow_reads_it_or_not_at_all(path, name):
    random = np.random.default_rng(0)
    outcomes = set()
    for seed in range(150):
        content = np.frombuffer(FILES[name], np.uint8).copy()
        reach = 250 if seed % 2 else len(content)
        content[random.integers(reach)] ^= 1 << random.integers(8)
        path.write_bytes(content.tobytes())
        outcomes.add(decodes_as_pillow(path, (5, 5), seed))
    assert False in outcomes


@pytest.mark.parametrize("name", [name for name in FILES if name.endswith("jpg")])
def test_nor_does_a_truncated_jpeg_that_was_given_an_end_marker(path, name):
    for missing in (3, 5, 40):
        path.write_bytes(FILES[name][: -2 - missing] + b"\xff\xd9")
        assert not decodes_as_pillow(path, (1, 1))


@pytest.mark.parametrize("name", ["flat.png", "stored.png", "L.png"])
def test_a_damaged_png_is_read_as_pillow_reads_it_or_not_at_all(path, name):
    outcomes = []
    for position in range(len(FILES[name])):
        content = bytearray(FILES[name])
        content[position] ^= 4
        path.write_bytes(content)
        outcomes.append(decodes_as_pillow(path, (1, 1)))
    assert sum(outcomes) < 10  # the pixel chunk's own checksum, and spare bits


def test_orientation_is_found_where_pillow_finds_it(path):
    image = picture(30, 20)
    little_endian = Image.Exif()
    little_endian.endian = "<"
    little_endian[0x0112] = 6
    for content, size in [
        (with_xmp(encoded(image), 1), (30, 20)),
        (with_xmp(encoded(image, exif=exif_of(1)), 6), (30, 20)),
        (encoded(image, exif=little_endian.tobytes()), (20, 30)),
        (encoded(image, exif=exif_of(9)), (30, 20)),
    ]:
        path.write_bytes(content)
        assert read_image(path).size == size
        assert decodes_as_pillow(path)
        assert decodes_as_pillow(path, exif=False)


def test_metadata_that_only_pillow_understands_is_left_to_it(path):
    image = picture(30, 20)
    text = PngImagePlugin.PngInfo()
    text.add_text("XML:com.adobe.xmp", '<x tiff:Orientation="6"/>')
    for content in (
        encoded(image, "PNG", exif=exif_of(6)),
        encoded(image, "PNG", pnginfo=text),
        with_xmp(encoded(image), 6),
        with_segment(encoded(image), 0xE1, exif_of(6)[:20]),
    ):
        path.write_bytes(content)
        assert Image.open(io.BytesIO(content)).size == (30, 20)
        assert not decodes_as_pillow(path)


def test_a_header_that_claims_a_huge_image_is_refused(path):
    content = FILES["fine.jpg"]
    frame = content.index(b"\xff\xc0") + 5
    for side in (20000, 65000):
        path.write_bytes(content[:frame] + side.to_bytes(2, "big") * 2 + content[frame + 4 :])
        assert not decodes_as_pillow(path, (5, 5))
