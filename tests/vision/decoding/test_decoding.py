import io
import os
import struct
import threading
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import skimage.io
from PIL import Image, ImageFile, ImageOps
from torch.utils.data import DataLoader
from torchvision import transforms

from hvd_data import ImageFolder
from hvd_data.vision.decoding.pictures import ImageError, read_image
from hvd_data.vision.decoding.pillow_guards import truncation_refused
from tests.datasets.making import noise

ORANGE = (230, 120, 20)


def encoded(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(data, **options):
        (tmp_path / "picture.jpg").write_bytes(data)
        return read_image(tmp_path / "picture.jpg", **options)

    return read


@pytest.mark.parametrize(
    "case",
    "JPEG:RGB JPEG:CMYK PNG:RGB PNG:RGBA PNG:P WEBP:RGBA BMP:RGB GIF:P TIFF:CMYK PPM:RGB".split(),  # noqa: SIM905
)
def test_every_format_keeps_its_colour_whatever_the_extension(read, case):
    format, mode = case.split(":")
    source = Image.new("RGB", (16, 16), ORANGE).convert(mode, palette=Image.Palette.ADAPTIVE)
    image = read(encoded(source, format))
    assert image.mode == "RGB"
    assert np.abs(np.asarray(image).astype(int) - ORANGE).max() <= 3


def test_alpha_is_dropped_without_a_warning(read):
    palette = Image.new("RGB", (4, 4), ORANGE).quantize(2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert read(encoded(palette, "PNG", transparency=b"\x80")).getpixel((0, 0)) == ORANGE
        clear = Image.new("RGBA", (4, 4), (*ORANGE, 0))
        assert read(encoded(clear, "PNG")).getpixel((0, 0)) == ORANGE


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled(read, format):
    deep = Image.fromarray(np.array([[0, 257 * 3, 257 * 128, 65535]], np.uint16))
    assert np.asarray(read(encoded(deep, format)))[0, :, 1].tolist() == [0, 3, 128, 255]


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_pixels_without_a_known_range_are_refused(read, dtype):
    with pytest.raises(ImageError, match="8 or 16 unsigned bits"):
        read(encoded(Image.fromarray(np.ones((2, 2), dtype)), "TIFF"))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_each_orientation_comes_out_upright_once_or_as_stored(read, format):
    source = Image.fromarray(noise(0))
    stored = np.asarray(read(encoded(source, format)))
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        data = encoded(source, format, exif=exif)
        expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
        assert np.array_equal(read(data), expected)
        assert np.array_equal(ImageOps.exif_transpose(read(data)), expected)
        assert np.array_equal(read(data, exif=False), stored)


def test_broken_metadata_does_not_cost_the_picture(read):
    assert read(encoded(Image.new("RGB", (5, 3)), "JPEG", exif=b"Exif\0\0junk")).size == (5, 3)


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF"])
def test_a_truncated_file_is_an_error_with_its_path(read, monkeypatch, format, lenient):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", lenient)
    data = encoded(Image.fromarray(noise(1, (64, 64))), format)
    for length in (0, 5, 30, len(data) // 2, len(data) - 100):
        with pytest.raises(ImageError, match=r"picture\.jpg"):
            read(data[:length])
    assert ImageFile.LOAD_TRUNCATED_IMAGES is lenient


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_jpeg_cut_short_and_closed_is_not_a_grey_picture(read, mode):
    data = encoded(Image.fromarray(noise(1, (64, 64))).convert(mode), "JPEG")
    with pytest.raises(ImageError, match="truncated"):
        read(data[: len(data) // 2] + b"\xff\xd9")
    for progressive in (False, True):
        grey = encoded(Image.new(mode, (64, 64), "grey"), "JPEG", progressive=progressive)
        assert read(grey).getpixel((63, 63)) == (128, 128, 128)


def test_other_threads_keep_the_leniency_that_the_script_asked_for(monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    cut = encoded(Image.fromarray(noise(1, (64, 64))), "JPEG")[:-500]
    with truncation_refused(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: Image.open(io.BytesIO(cut)).convert("L").size).result() == (
            64,
            64,
        )
        with pytest.raises(OSError, match="truncated"):
            Image.open(io.BytesIO(cut)).load()


def test_threads_that_overlap_are_all_strict(tmp_path, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    (tmp_path / "a.jpg").write_bytes(encoded(Image.fromarray(noise(1, (99, 99))), "JPEG")[:-500])
    together = threading.Barrier(4)

    def attempt(_):
        together.wait()
        with pytest.raises(ImageError):
            read_image(tmp_path / "a.jpg")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(attempt, range(100)))
    assert ImageFile.LOAD_TRUNCATED_IMAGES is True


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "BMP"])
def test_pillows_own_pixel_limit_neither_applies_nor_changes(read, monkeypatch, format):
    data = encoded(Image.fromarray(noise(2, (60, 40))), format)
    expected = np.asarray(read(data))[:, ::-1][5:35, 15:45]
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert np.array_equal(transforms.CenterCrop(30)(ImageOps.mirror(read(data))), expected)
    with pytest.raises(Image.DecompressionBombError):
        Image.open(io.BytesIO(data))


def test_too_many_pixels_are_refused_from_the_header(read):
    data = encoded(Image.new("RGB", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", 30_000, 30_000) + data[24:29]
    with pytest.raises(ImageError, match="30000 x 30000 pixels, and the limit is 500,000,000"):
        read(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


def test_postscript_is_never_run(read):
    with pytest.raises(ImageError, match="no supported format"):
        read(encoded(Image.new("RGB", (4, 4)), "EPS"))


@pytest.mark.timeout(20)
def test_a_named_pipe_is_an_error_not_a_wait(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    with pytest.raises(OSError, match="not a regular file"):
        read_image(tmp_path / "pipe.jpg")


def test_the_error_survives_a_worker(tmp_path):
    (tmp_path / "cat").mkdir()
    (tmp_path / "cat/empty.jpg").touch()
    with pytest.raises(ImageError, match=r"empty\.jpg: the file is empty"):
        next(iter(DataLoader(ImageFolder(tmp_path), num_workers=1)))


def test_real_files_match_their_oracles(corpus):
    paths = [path for path in corpus.glob("formats/*/*") if path.name != "testorig12.jpg"]
    assert len(paths) > 50
    for path in paths:
        with Image.open(path) as source:
            if source.mode.startswith("I"):
                expected = skimage.io.imread(path)[..., None] / 257
            else:
                expected = np.asarray(ImageOps.exif_transpose(source).convert("RGBA"))[..., :3]
        assert np.abs(np.asarray(read_image(path, bits=16), float) - expected).max() < 1, path
    with pytest.raises(ImageError, match=r"testorig12\.jpg.*12-bit"):
        read_image(corpus / "formats/jpeg/testorig12.jpg")


def test_one_scene_in_three_orientations_is_one_picture(corpus):
    first, *others = (np.asarray(read_image(p), float) for p in corpus.glob("formats/exif/*"))
    assert [np.abs(first - other).mean() < 5 for other in others] == [True, True]


def test_an_arithmetic_jpeg_may_span_pillows_read_blocks(corpus, read):
    data = (corpus / "formats/jpeg/testimgari.jpg").read_bytes()
    comment = b"\xff\xfe" + struct.pack(">H", 63_002) + bytes(63_000)
    assert np.array_equal(read(data[:2] + comment + data[2:]), read(data))
