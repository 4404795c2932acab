"""Each set-up of docs/set-ups.md keeps its path, and its change leaves its samples as they were."""

import pytest
import torch

from benchmarks.census.forms import SET_UPS, path_of
from hvd_data import Loader
from tests.benchmarks.small_trees import small_trees
from tests.launching import ROOT
from tests.native.support import needs_core  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:The image decoding and encoding")

FAST, HEAD, COMPILED, GENERAL = "fast", "native head", "compiled", "general"
# In a Loader: before the change, if there is one, and after it.
PATHS = {
    "augmix": [HEAD],
    "cifar": [FAST],
    "cifar_cutout": [HEAD],
    "clip_evaluation": [HEAD, FAST],
    "clip_training": [GENERAL, COMPILED],
    "data_frame": [GENERAL, FAST],
    "deit": [FAST],
    "deit_3": [HEAD, FAST],
    "diffusion": [GENERAL, COMPILED],
    "dino": [GENERAL, HEAD],
    "fixmatch": [GENERAL, FAST],
    "hugging_face": [GENERAL, GENERAL],
    "imagenet_evaluation": [FAST],
    "imagenet_training": [FAST],
    "mae": [FAST],
    "moco": [GENERAL, FAST],
    "paired_segmentation": [GENERAL],
    "pretrained_weights": [FAST],
    "reference_classification": [GENERAL, FAST],
    "reference_detection": [GENERAL, COMPILED],
    "reference_segmentation": [GENERAL, FAST],
    "reference_ssd": [GENERAL, COMPILED],
    "seeded_workers": [HEAD, FAST],
    "simclr": [GENERAL, FAST],
    "super_resolution": [GENERAL, COMPILED],
    "swav": [GENERAL, FAST],
    "tensors": [GENERAL, FAST],
    "timm_evaluation": [FAST],
    "timm_training": [GENERAL, FAST],
    "two_sources": [FAST],
    "two_transforms": [GENERAL, FAST],
    "with_albumentations": [GENERAL],
}


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    return small_trees(tmp_path_factory.mktemp("census"))


def loader_of(set_up, trees, changed, **options):
    def small_loader(dataset, _batch_size, **own_options):
        return Loader(dataset, 3, seed=0, **own_options, **options)

    try:
        script = set_up.script(changed, small_loader)
    except ModuleNotFoundError as error:
        pytest.skip(f"{error.name} is not installed")
    return script["loader"](getattr(trees, set_up.files), 0)


def assert_same(ours, theirs):
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = list(ours.values()), list(theirs.values())
    if isinstance(ours, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif ours.is_floating_point() and ours.ndim >= 3:
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        grey_level = (theirs.max() - theirs.min()) / 255
        assert (ours - theirs).abs().mean() <= 1.5 * grey_level
    else:
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@pytest.mark.parametrize("set_up", SET_UPS, ids=lambda set_up: set_up.name)
def test_a_set_up_takes_its_path_and_gives_the_general_paths_samples(set_up, trees):
    assert len(set_up.changes) <= 2
    before = [loader_of(set_up, trees, changed=False)] if set_up.changes else []
    after = loader_of(set_up, trees, changed=True)
    assert [path_of(loader) for loader in (*before, after)] == PATHS[set_up.name]
    general = loader_of(set_up, trees, changed=bool(set_up.difference), fast=False)
    assert_same(next(iter(after)), next(iter(general)))


def test_the_manual_lists_each_set_up_with_its_change_and_path():
    lines = (ROOT / "docs/set-ups.md").read_text().splitlines()
    assert {set_up.name for set_up in SET_UPS} == PATHS.keys()
    for set_up in SET_UPS:
        (line,) = (line for line in lines if f"/{set_up.file.name})" in line)
        parts = set_up.title, *set_up.changes, f"| {PATHS[set_up.name][-1]} |"
        assert all(part in line for part in parts), line
