"""What released versions pickled, as `torch.save` would."""

import itertools
import json
import pickle
from pathlib import Path

import pytest
from PIL import Image
from torchvision.transforms import v2

from hvd_data import Loader, World
from tests.pickled_loaders import BUILDERS, SINCE_0_2, figures, write_pictures

FIXTURES = Path(__file__).parent / "fixtures"
PICKLES = json.loads((FIXTURES / "pickles_0.1.json").read_text())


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


@pytest.fixture(params=["0.1", "0.2"])
def unpickled(request, tmp_path):
    """The sampler and the loader of that name, and what the loader gave next."""
    write_pictures(tmp_path)
    records = json.loads((FIXTURES / f"loaders_{request.param}.json").read_text())

    def load(name):
        text = records[name]["pickle"].replace("{root}", str(tmp_path))
        return *pickle.loads(text.encode("latin-1")), records[name]

    return load


def close_to(expected):
    return pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("unpickled", "name"),
    [*itertools.product(["0.1", "0.2"], BUILDERS), *itertools.product(["0.2"], SINCE_0_2)],
    indirect=["unpickled"],
)
def test_a_whole_loader_goes_on_where_it_stood(unpickled, name):
    _, loader, expected = unpickled(name)
    loader = pickle.loads(pickle.dumps(loader))
    assert figures(list(loader)) == close_to(expected["rest"])
    assert figures(list(loader)) == close_to(expected["next epoch"])


@pytest.mark.parametrize("was_used", [False, True])
@pytest.mark.parametrize("name", ["shuffled", "our sampler", "PAWS, labelled"])
def test_a_sampler_pickled_beside_its_loader_still_sets_its_epoch(unpickled, name, was_used):
    sampler, loader, expected = unpickled(name)
    if was_used:
        assert loader.state_dict()["epoch"] == 1
    sampler.set_epoch(2)
    assert figures(list(loader)) == close_to(expected["next epoch"])


@pytest.mark.parametrize("name", ["a rank", "weighted", "our sampler"])
def test_a_loaders_sampler_works_alone(unpickled, name):
    sampler, _, expected = unpickled(name)
    sampler.set_epoch(2)
    assert list(sampler) == expected["next epoch"]


def test_a_whole_loader_keeps_its_arguments(unpickled):
    _, loader, _ = unpickled("shuffled")
    assert (loader.max_errors, loader.seed, loader.batch_size, loader.step) == (2, 5, 3, 2)
    assert "fast=False" in loader.explain()
