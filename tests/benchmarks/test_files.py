"""The files that the benchmarks make are what their method says."""

import itertools

import numpy as np
import pytest
from PIL import Image, JpegImagePlugin
from torch.utils.data import DataLoader

from benchmarks.speed import baselines, derived, fresh
from hvd_data.vision.decoding.pictures import reduction_for
from tests.benchmarks.small_trees import small_trees
from tests.native.pictures import picture


@pytest.fixture
def trees(tmp_path):
    return small_trees(tmp_path)


def test_copies_differ_in_their_bytes_alone_and_do_so_anew(trees):
    files, seen = sorted(trees.distinct_photos.glob("*/*")), set()
    for _ in range(2):
        for file in files:
            seen.add(file.read_bytes())
            original = Image.open(trees.corpus / "photos" / file.name)
            assert Image.open(file).tobytes() == original.tobytes()
        fresh.renew(trees.distinct_photos)
    assert len(seen) == 2 * len(files) == 12


def test_a_first_epoch_that_would_meet_a_file_again_fails(trees):
    root = trees.distinct_photos
    batches = fresh.never_twice(DataLoader([(n,) for n in range(6)], 2), root)
    for _ in range(5):
        assert len(list(itertools.islice(batches, 2))) == 2
        fresh.renew(root)
    with pytest.raises(RuntimeError, match="meet a file again"):
        list(itertools.islice(batches, 3))


def test_a_mosaic_is_a_cameras_file_that_both_sides_reduce_alike(tmp_path):
    photo, file = picture(500, 375), tmp_path / "mosaic.jpg"
    derived.write_mosaic([photo], 0, file)
    mosaic = Image.open(file)
    assert (mosaic.size, JpegImagePlugin.get_sampling(mosaic)) == ((4032, 3024), 2)
    tile, original = mosaic.crop((499, 332, 999, 632)), photo.crop((0, 0, 500, 300))
    assert np.abs(np.asarray(tile.convert("L"), int) - original.convert("L")).mean() < 4
    assert reduction_for(mosaic.size, baselines.REDUCE_TO) == 4
    assert baselines.drafted(file).size == (1008, 756)


def test_masks_have_a_palette_three_regions_and_outlines(trees):
    for file in (trees.corpus / "photos").iterdir():
        mask = Image.open(trees.annotated / "masks" / f"{file.stem}.png")
        assert (mask.mode, mask.size) == ("P", Image.open(file).size)
        background, _, _, void = np.unique(mask)
        assert (background, void) == (0, derived.VOID)


def test_torchvision_reads_the_cifar_files(trees):
    dataset = baselines.ScratchCIFAR10(trees.cifar)
    image, label = dataset[5]
    assert image.tobytes() == Image.open(trees.corpus / "cifar10/train/b/0.jpg").tobytes()
    assert (len(dataset), dataset.classes[label]) == (12, "b")
