"""Files whose data ends early, although they close properly."""

import io
import re
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms

from hvd_data import ImageFolder, Loader
from hvd_data.vision.decoding.pictures import ImageError, decode_image
from tests.datasets.making import noise
from tests.vision.decoding.test_decoding import encoded

END = b"\xff\xd9"
PICTURE = Image.fromarray(noise(1, (48, 40)))
JPEG_OPTIONS = [
    {},
    {"optimize": True},
    {"progressive": True},
    {"restart_marker_blocks": 1},
    {"progressive": True, "restart_marker_rows": 1},
]


def decode(data):
    return decode_image(io.BytesIO(data), "picture")


def assert_reads_as_pillow(data):
    assert np.array_equal(decode(data), Image.open(io.BytesIO(data)).convert("RGB"))


def assert_refused(data):
    with pytest.raises(ImageError, match=r"picture.*truncated"):
        decode(data)


def cuts_within_scans(data):
    for scan in re.finditer(rb"\xff\xda(?:[^\xff]|\xff[\0\xd0-\xd7])+", data):
        yield from range(scan.start() + 20, scan.end() - 100, 17)  # a last block may be lost


@settings(max_examples=200)
@given(
    size=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    mode=st.sampled_from(["L", "RGB", "CMYK"]),
    colour=st.sampled_from([None, "black", "grey"]),
    options=st.sampled_from(JPEG_OPTIONS),
    subsampling=st.integers(0, 2),
    tail=st.sampled_from([b"", bytes(99), b"more \xff\xda"]),
)
def test_a_whole_jpeg_reads_as_in_pillow(size, mode, colour, options, subsampling, tail):
    image = Image.new("RGB", size, colour) if colour else PICTURE.resize(size)
    data = encoded(image.convert(mode), "JPEG", subsampling=subsampling, **options)
    assert_reads_as_pillow(data + tail)
    assert_reads_as_pillow(data[:-2] + b"stray\xff\xff" + END + tail)


@pytest.mark.parametrize("options", JPEG_OPTIONS, ids=str)
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_a_jpeg_that_is_cut_in_any_scan(mode, options):
    data = encoded(PICTURE.convert(mode), "JPEG", **options)
    cuts = list(cuts_within_scans(data))
    assert len(cuts) > 5
    for cut in cuts:
        assert_refused(data[:cut] + END)
        assert_refused(data[:cut].ljust(len(data), b"\0"))


def test_the_first_picture_of_several_and_one_with_a_thumbnail():
    data = encoded(PICTURE, "MPO", save_all=True, append_images=[PICTURE])
    assert_reads_as_pillow(data)
    assert_refused(data[: data.index(END) - 200] + data[data.index(END) :])
    data = encoded(PICTURE, "JPEG", comment=encoded(PICTURE.resize((8, 8)), "JPEG"))
    assert_reads_as_pillow(data)
    assert_refused(data[:-200] + END)


def test_a_jpeg_that_lacks_the_scan_of_a_component(corpus):
    data = (corpus / "formats/jpeg/baseline_32x32x8_ycbcr.jpg").read_bytes()
    assert data.count(b"\xff\xda") == 3
    assert_refused(data[: data.rindex(b"\xff\xda")] + END)


def with_rows(png, change):
    """The same PNG, with `change` applied to its inflated rows."""
    start, end = png.index(b"IDAT") - 4, png.rindex(b"IEND") - 4
    chunk = b"IDAT" + zlib.compress(change(zlib.decompressobj().decompress(png[start + 8 :])))
    framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return png[:start] + framed + png[end:]


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGB", "RGBA"])
def test_a_png_with_too_few_rows(mode):
    data = encoded(PICTURE.convert(mode), "PNG")
    assert_reads_as_pillow(data + bytes(99))
    assert_reads_as_pillow(encoded(Image.new(mode, (9, 5)), "PNG"))
    assert_refused(with_rows(data, lambda rows: rows[: -len(rows) // PICTURE.height]))
    with pytest.raises(ImageError):
        decode(data[:-100] + bytes(100))


def test_every_kind_of_png_that_lacks_its_last_row(corpus):
    for path in corpus.glob("formats/pngsuite/bas*"):
        data = path.read_bytes()
        row = 1 + 32 * data[24] * {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[data[25]] // 8
        decode(with_rows(data, bytes))
        assert_refused(with_rows(data, lambda rows, row=row: rows[:-row]))


@pytest.mark.parametrize("bare", [False, True])
def test_a_jpeg_2000_that_lacks_a_tile(bare):
    assert_reads_as_pillow(encoded(PICTURE, "JPEG2000", no_jp2=bare))
    data = encoded(PICTURE, "JPEG2000", no_jp2=bare, tile_size=(32, 32))
    assert_reads_as_pillow(data)
    assert_refused(data[: data.rindex(b"\xff\x90\0\x0a")] + END)


@pytest.mark.parametrize("compression", ["raw", "jpeg"])
def test_a_tiff_whose_strips_lack_rows(compression):
    data = encoded(PICTURE, "TIFF", compression=compression)
    assert_reads_as_pillow(data)
    assert_reads_as_pillow(encoded(PICTURE, "TIFF", compression=compression, strip_size=999))
    value = re.search(b"\1\1[\3\4]\0\1\0\0\0", data).end()  # the tag of the height
    assert_refused(data[:value] + struct.pack("<I", 2 * PICTURE.height) + data[value + 4 :])
    if compression == "jpeg":
        assert_refused(data[:500] + END + data[502:])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("fast", [False, True])
def test_both_paths_refuse_the_same_files(tmp_path, fast):
    files = [with_rows(encoded(PICTURE, "PNG"), lambda rows: rows[: len(rows) // 2])]
    for options in JPEG_OPTIONS:
        data = encoded(PICTURE, "JPEG", **options)
        for cut in list(cuts_within_scans(data))[::5]:
            files += [data[:cut] + END, data[:cut].ljust(len(data), b"\0")]
    (tmp_path / "a").mkdir()
    for number, data in enumerate([*files, encoded(PICTURE, "JPEG")]):
        (tmp_path / f"a/{number:03}.jpg").write_bytes(data)
    corner = transforms.Compose([transforms.CenterCrop(8), transforms.ToTensor()])
    options = {"mode": "val", "max_errors": 999, "num_workers": int(fast), "fast": fast}
    loader = Loader(ImageFolder(tmp_path, corner), 64, **options)
    list(loader)
    assert len(loader.errors) == len(files)


MEMORY = """
import io, resource, sys
from hvd_data.vision.decoding.pictures import decode_image
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 8 * 3000**2,) * 2)
for path in sys.argv[1:]:
    try:
        print(decode_image(open(path, "rb"), path).size)
    except (OSError, MemoryError) as error:
        print(repr(error))
"""


def test_memory_stays_within_eight_bytes_a_pixel_or_the_file_is_named(tmp_path):
    tiny = encoded(Image.new("RGB", (1, 1)), "JPEG")
    size = tiny.index(b"\xff\xc0") + 5
    files = {
        "grey.jpg": encoded(Image.new("RGB", (3000, 3000), "grey"), "JPEG"),
        "hollow.jpg": tiny[:size] + struct.pack(">HH", 22_000, 22_000) + tiny[size + 4 :],
        "large.jpg": encoded(Image.new("L", (6000, 6000)), "JPEG"),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    command = [sys.executable, "-c", MEMORY, *(tmp_path / name for name in files)]
    grey, hollow, large = subprocess.check_output(command, text=True).splitlines()
    assert grey == "(3000, 3000)"
    assert re.match(r"ImageError.*hollow\.jpg.*truncated", hollow)
    assert re.match(r"MemoryError.*large\.jpg", large)
