"""Each set-up of docs/set-ups.md keeps its path, and its change leaves its samples as they were."""

from functools import partial

import pytest
import torch

from benchmarks.census.forms import SET_UPS, path_of
from hvd_data import Loader
from hvd_data.vision.compiler.deferred.picture import IS_POSSIBLE
from tests.benchmarks.small_trees import small_trees
from tests.launching import ROOT
from tests.native.support import needs_core  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:The image decoding and encoding")

FAST, HEAD, GENERAL = "fast", "native head", "general"
# In a Loader: unchanged, and after the edits if there are any.
PATHS = {
    **dict.fromkeys(["cifar", "deit", "imagenet_evaluation", "imagenet_training", "mae"], (FAST,)),
    **dict.fromkeys(
        ["pretrained_weights", "timm_evaluation", "timm_training", "two_sources"], (FAST,)
    ),
    **dict.fromkeys(
        ["augmix", "cifar_cutout", "clip_training", "deit_3", "detr", "diffusion"], (HEAD,)
    ),
    **dict.fromkeys(
        ["dino", "dit", "hugging_face", "moco", "paired_segmentation", "swav"], (HEAD,)
    ),
    **dict.fromkeys(["reference_detection", "reference_multiscale", "reference_ssd"], (HEAD,)),
    **dict.fromkeys(["clip_evaluation", "data_frame", "fixmatch", "own_dataset"], (HEAD, FAST)),
    **dict.fromkeys(["reference_classification", "reference_segmentation"], (HEAD, FAST)),
    **dict.fromkeys(["seeded_workers", "simclr", "tensors", "two_transforms"], (HEAD, FAST)),
    **dict.fromkeys(["patches", "super_resolution"], (HEAD,)),
    "with_albumentations": (GENERAL, FAST),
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
    torch.manual_seed(0)  # for `random_split`
    if "create_loader" in script:
        script["create_loader"] = partial(small_timm_loader, script["create_loader"], options)
    return script["loader"](getattr(trees, set_up.files), 0)


def small_timm_loader(create_loader, options, dataset, **arguments):
    prefetcher = create_loader(dataset, **{**arguments, "batch_size": 3})
    prefetcher.loader.fast = options.get("fast")
    return prefetcher.loader


def assert_same(ours, theirs):
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = list(ours.values()), list(theirs.values())
    if isinstance(ours, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif ours.ndim == 4 or (ours.is_floating_point() and ours.ndim == 3):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        grey_level = (theirs.max() - theirs.min()) / 255
        assert (ours.float() - theirs.float()).abs().mean() <= 1.5 * grey_level
    else:
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@pytest.mark.parametrize("set_up", SET_UPS, ids=lambda set_up: set_up.name)
def test_a_set_up_takes_its_path_and_gives_the_general_paths_samples(set_up, trees):
    assert len(set_up.changes) <= 2
    if set_up.name in ("detr", "paired_segmentation") and not IS_POSSIBLE:
        pytest.skip("deferring needs Pillow 11")
    forms = [
        loader_of(set_up, trees, changed) for changed in (False, True)[: 1 + bool(set_up.changes)]
    ]
    assert tuple(map(path_of, forms)) == PATHS[set_up.name]
    for changed, loader in enumerate(forms):
        general = loader_of(set_up, trees, changed=bool(changed and set_up.difference), fast=False)
        assert_same(next(iter(loader)), next(iter(general)))


def test_the_manual_lists_each_set_up_with_its_change_and_path():
    lines = (ROOT / "docs/set-ups.md").read_text().splitlines()
    assert {set_up.name for set_up in SET_UPS} == PATHS.keys()
    for set_up in SET_UPS:
        (line,) = (line for line in lines if f"/{set_up.file.name})" in line)
        parts = set_up.title, *set_up.changes, f"| {PATHS[set_up.name][-1]} |"
        assert all(part in line for part in parts), line
