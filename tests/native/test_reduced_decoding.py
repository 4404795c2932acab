"""Decoding at a half, a quarter and an eighth, against Pillow's `draft` and `reduce`."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from torchvision import transforms

from hvd_data.native.core import Status
from hvd_data.vision.compiler.pipelines import recognise
from hvd_data.vision.decoding.pictures import read_image
from tests.native.pictures import exif_of, picture
from tests.native.support import in_file, needs_core, render, seed_all  # noqa: F401

SIDES = st.integers(1, 70) | st.sampled_from([8, 16, 17, 129, 300])


def drafted(path, reduce_to):
    image = Image.open(path)
    image.draft("RGB", (reduce_to, reduce_to))
    return ImageOps.exif_transpose(image).convert("RGB")


def is_native_and_exact(path, reduce_to, expected, crop, seed=0):
    transform = transforms.Compose([transforms.RandomCrop(crop), transforms.PILToTensor()])
    result = render(recognise(transform).program, [in_file(path, reduce_to=reduce_to)], seed)
    seed_all(seed)
    assert result == Status.NEEDS_PIXELS or torch.equal(result.outputs[0], transform(expected))
    return result != Status.NEEDS_PIXELS


@settings(max_examples=200)
@given(
    size=st.tuples(SIDES, SIDES),
    sampling=st.sampled_from([0, 1, 2, "grey"]),
    quality=st.sampled_from([5, 75, 100]),
    extra=st.sampled_from([{}, {}, {"progressive": True}, {"restart_marker_blocks": 3}]),
    orientation=st.integers(1, 8),
    factor=st.sampled_from([2, 4, 8, 11]),
    data=st.data(),
)
def test_jpeg(tmp_path_factory, size, sampling, quality, extra, orientation, factor, data):
    path, image = tmp_path_factory.getbasetemp() / "reduced.jpg", picture(*size, quality)
    options = {**extra, "quality": quality, "exif": exif_of(orientation)}
    if sampling == "grey":
        image.convert("L").save(path, **options)
    else:
        image.save(path, subsampling=sampling, **options)
    reduce_to = max(min(size) // factor, 1)
    expected = drafted(path, reduce_to)
    assert np.array_equal(read_image(path, reduce_to=reduce_to), expected)
    crop = data.draw(st.tuples(st.integers(1, expected.height), st.integers(1, expected.width)))
    is_common = size[0] > 4 and "progressive" not in extra
    assert is_native_and_exact(path, reduce_to, expected, crop) or not is_common


@pytest.mark.parametrize(("reduce_to", "factor"), [(500, 1), (51, 1), (50, 2), (25, 4), (1, 8)])
@pytest.mark.parametrize("suffix", ["png", "webp", "tiff"])
def test_other_formats_are_averaged(tmp_path, suffix, reduce_to, factor):
    picture(101, 133).save(path := tmp_path / f"a.{suffix}")
    expected = Image.open(path).convert("RGB").reduce(factor)
    assert np.array_equal(read_image(path, reduce_to=reduce_to), expected)
    is_native_and_exact(path, reduce_to, expected, expected.size[::-1])


def test_real_files(corpus):
    paths = [*sorted((corpus / "photos").iterdir())[::10], *(corpus / "formats").glob("[je]*/*")]
    native = 0
    for path in (path for path in paths if path.name != "testorig12.jpg"):
        for factor in (2, 4, 8):
            reduce_to = max(min(Image.open(path).size) // factor, 1)
            expected = drafted(path, reduce_to)
            assert np.array_equal(read_image(path, reduce_to=reduce_to), expected), path
            native += is_native_and_exact(path, reduce_to, expected, expected.size[::-1])
    assert native >= 60
