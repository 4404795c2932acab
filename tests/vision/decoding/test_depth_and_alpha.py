"""Pictures that lie in their alpha channel, or in the low bits of sixteen."""

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from torchvision.transforms import v2

from hvd_data import ImageList, Loader
from tests.native.support import settle

WRITERS = {
    "grey.png": lambda path, rgb: cv2.imwrite(str(path), rgb[..., 0]),
    "rgb.png": lambda path, rgb: cv2.imwrite(str(path), rgb[..., ::-1]),
    "grey.tif": lambda path, rgb: tifffile.imwrite(path, rgb[..., 0], byteorder=">"),
    "rgb.tif": lambda path, rgb: tifffile.imwrite(path, rgb, photometric="rgb"),
    "deflate.tif": lambda path, rgb: tifffile.imwrite(path, rgb, compression="zlib", byteorder=">"),
    "planes.tif": lambda path, rgb: tifffile.imwrite(
        path, rgb.transpose(2, 0, 1), photometric="rgb", planarconfig="separate", rowsperstrip=7
    ),
    "tiled planes.tif": lambda path, rgb: tifffile.imwrite(
        path,
        rgb.transpose(2, 0, 1),
        photometric="rgb",
        planarconfig="separate",
        tile=(16, 16),
        byteorder=">",
    ),
}


def read(path, fast=False, **options):
    dataset = ImageList([path], None, v2.ToImage(), **options)
    ((images,),) = Loader(dataset, mode="val", fast=fast, num_workers=0)
    return images[0].permute(1, 2, 0).numpy()


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("bits", [8, 12, 14, 16])
def test_the_used_bits_of_sixteen_span_black_to_white(tmp_path, name, bits):
    values = np.random.default_rng(bits).integers(1 << bits, size=(20, 24, 3), dtype=np.uint16)
    values = values[..., [0, 0, 0]] if "grey" in name else values
    WRITERS[name](path := tmp_path / name, values)
    assert np.array_equal(read(path, bits=bits), values >> (bits - 8))
    if bits == 16:
        assert np.array_equal(read(path), values >> 8)
    with pytest.raises(OSError, match="more than bits=12" if bits == 16 else "such as bits=12"):
        read(path, bits=12 if bits == 16 else None)


@pytest.mark.parametrize("fast", [False, None])
@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_drawing_in_the_alpha_channel_needs_a_background(tmp_path, mode, fast):
    layer = np.zeros((8, 8, 4), np.uint8)
    layer[2:4, :, 3], layer[4, :, 3] = 255, 51
    image = Image.fromarray(layer)
    (image.quantize(4) if mode == "P" else image.convert(mode)).save(path := tmp_path / "a.png")
    settle()
    for ground, colour in [("white", 255), ((100, 100, 100), 100)]:
        expected = colour - colour * layer[..., [3, 3, 3]].astype(int) // 255
        assert np.array_equal(read(path, fast, background=ground, cache="1MB"), expected)
    with pytest.raises(OSError, match=r"alpha channel.*background="):
        read(path, fast, cache="1MB")


@pytest.mark.parametrize("options", [{"bits": 4}, {"background": "clear"}, {"backdrop": 0}])
def test_bad_keywords_are_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        ImageList(["a.png"], **options)
