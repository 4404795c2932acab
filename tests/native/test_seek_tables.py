"""From its second read on, the core goes straight to a JPEG's region. Nothing else may change."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms

from hvd_data.native import seek_tables
from hvd_data.native.core import Status
from hvd_data.native.inputs import InMemory, Inputs
from hvd_data.vision.compiler.pipelines import recognise
from tests.native.pictures import encoded
from tests.native.support import in_file, needs_core, render, seed_all  # noqa: F401


def noise(width, height, seed):
    """Large files, which get several points a row."""
    pixels = np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)
    return Image.fromarray(pixels)


def cropping(size):
    return transforms.Compose([transforms.RandomCrop(size), transforms.PILToTensor()])


def assert_crops_as_pillow(path, size, seeds):
    transform, image = cropping(size), Image.open(path).convert("RGB")
    for seed in seeds:
        result = render(recognise(transform).program, [in_file(path)], seed)
        seed_all(seed)
        assert torch.equal(result.outputs[0], transform(image))


@settings(max_examples=40)
@given(
    size=st.tuples(st.integers(200, 700), st.integers(60, 130)),
    sampling=st.sampled_from([0, 1, 2, "grey"]),
    crop=st.tuples(st.integers(1, 60), st.integers(1, 200)),
    seed=st.integers(0, 2**31),
)
def test_any_crop_is_pillows(tmp_path_factory, size, sampling, crop, seed):
    path, image = tmp_path_factory.mktemp("seek") / "a.jpg", noise(*size, seed)
    options = {} if sampling == "grey" else {"subsampling": sampling}
    (image.convert("L") if sampling == "grey" else image).save(path, quality=98, **options)
    assert_crops_as_pillow(path, crop, range(3))


def test_a_table_is_made_once_for_the_host_and_is_small(tmp_path, monkeypatch):
    # Memory under a name of its own, which other jobs on this host leave alone.
    monkeypatch.setattr(seek_tables, "_LAYOUT", name := f"test-{os.getpid()}")
    seek_tables.seek_table_memory.cache_clear()
    noise(500, 375, 0).save(path := tmp_path / "a.jpg")
    assert_crops_as_pillow(path, 9, range(3))
    used = int.from_bytes(seek_tables.seek_table_memory().view[:8], "little")
    assert 0.007 < used / path.stat().st_size < 0.013
    script = f"""
from hvd_data.native import seek_tables
seek_tables._LAYOUT = {name!r}
print(int.from_bytes(seek_tables.seek_table_memory().view[:8], "little"))
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) == used


def test_a_file_that_changes_or_is_damaged_outside_the_crop_is_noticed(tmp_path):
    path, whole = tmp_path / "a.jpg", encoded(noise(400, 300, 1))
    for data in (whole, encoded(noise(400, 300, 2))):
        path.write_bytes(data)
        assert_crops_as_pillow(path, 20, range(3))
    program = recognise(
        transforms.Compose([transforms.CenterCrop(8), transforms.PILToTensor()])
    ).program
    cut, no_code = whole[:-4000] + whole[-2:], whole[:-4000] + b"\xff\0" * 8 + whole[-3984:]
    for data in (cut, no_code, cut):
        inputs = Inputs(InMemory.of([data]), max_pixels=10**6)
        assert render(program, [inputs]) == Status.NEEDS_PIXELS


@pytest.mark.parametrize("folder", ["photos", "formats/jpeg"])
def test_real_files(corpus, folder):
    program = recognise(cropping(8)).program
    for path in sorted((corpus / folder).iterdir())[::3]:
        if render(program, [in_file(path, exif=False)]) != Status.NEEDS_PIXELS:
            assert_crops_as_pillow(
                path, [side // 3 + 1 for side in Image.open(path).size[::-1]], [1]
            )
