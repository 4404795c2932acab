"""Datasets, samplers and transforms that version 0.1 pickled, as `torch.save` would."""

import json
import pickle
from pathlib import Path

import pytest
from PIL import Image
from torchvision.transforms import v2

from hvd_data import Loader, World

PICKLES = json.loads((Path(__file__).parent / "fixtures" / "pickles_0.1.json").read_text())


@pytest.fixture
def load(tmp_path):
    for name in ("a/0.png", "b/1.png", "blur/2.png", "sharp/2.png"):
        (tmp_path / name).parent.mkdir()
        Image.new("RGB", (4, 4), (9, 0, 0)).save(tmp_path / name)
    return lambda name: pickle.loads(
        PICKLES[name].replace("{root}", str(tmp_path)).encode("latin-1")
    )


@pytest.mark.parametrize("fast", [False, None])
@pytest.mark.parametrize("name", ["folder", "table", "pairs"])
def test_datasets(load, name, fast):
    dataset = load(name)
    dataset.transform = v2.ToImage()
    ((images, others),) = Loader(dataset, 4, mode="val", num_workers=0, fast=fast)
    assert images[:, 0].unique().tolist() == [9]
    assert others.equal(images) if name == "pairs" else others.tolist() == [*range(len(dataset))]
    assert name != "folder" or dataset.loader(dataset.samples[0][0]).size == (4, 4)


def test_the_others(load):
    assert list(load("sharded")) == [5, 2, 7, 1, 6]
    assert list(load("evaluation")) == list(range(9))
    assert list(load("stratified")) == [[6, 5]]
    assert load("views")(-1) == [1, "-1"]
    assert load("world") == World(1, 2)
