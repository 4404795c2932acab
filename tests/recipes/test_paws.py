from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torch.utils.data import Subset
from torchvision import transforms

from hvd_data import ImageFolder
from hvd_data.recipes import finetune_loader, semi_supervised_loaders
from hvd_data.recipes.paws.transforms import paws_transforms
from tests.datasets.making import write_images
from tests.recipes.resuming import assert_resumes


class Numbered:
    """Says nothing of its labels. Each image shows its index."""

    def __len__(self):
        return 42

    def __getitem__(self, index):
        return Image.new("RGB", (8, 8), (index, 0, 0)), index % 4


class Plain(Numbered):
    def __getitem__(self, index):
        return index, index % 4


def shown(image):
    return image.getpixel((0, 0))[0]


def draw(_image):
    return torch.rand(())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    names = [f"{label}/{label}{number}.png" for label in "abc" for number in range(4)]
    return write_images(tmp_path_factory.mktemp("classes"), names)


def semi(dataset, batch_size=4, images_per_class=2, **options):
    options = {"labelled": 0.5, "classes_per_batch": 2, "num_workers": 0, **options}
    return semi_supervised_loaders(dataset, batch_size, images_per_class, **options)


def finetune(rank, **options):
    return finetune_loader(Plain(), 4, rank=rank, world_size=2, num_workers=0, **options)


def indices(loader):
    return torch.cat([batch[0] for batch in loader]).tolist()


def test_finetuning_is_sharded_in_training_only():
    assert len(set(indices(finetune(0)[0]) + indices(finetune(1)[0]))) == 40
    assert len(indices(finetune(0, drop_last=False)[0])) == 21
    assert indices(finetune(1, mode="val", stratify=True)[0]) == list(range(42))


@pytest.mark.parametrize("stratify", [False, True])
def test_the_returned_sampler_chooses_the_epoch(stratify):
    loader, sampler = finetune(0, stratify=stratify)
    first, second = indices(loader), indices(loader)
    sampler.set_epoch(0)
    assert indices(loader) == first != second
    assert_resumes(lambda: finetune(0, stratify=stratify)[0])


@pytest.mark.parametrize("unique", [False, True])
def test_stratified_finetuning(unique):
    options = {"stratify": True, "classes_per_batch": 2, "unique_classes": unique}
    first, second = (next(iter(finetune(rank, **options)[0]))[1].tolist() for rank in (0, 1))
    assert first == first[:2] * 4
    assert len({*first, *second}) == (4 if unique else 2)


@pytest.mark.parametrize("kind", [ImageFolder, torchvision.datasets.ImageFolder])
@pytest.mark.parametrize(("preset", "large", "small"), [("imagenet", 224, 96), ("cifar10", 32, 18)])
def test_batches_are_flat_and_the_dataset_is_left_alone(folder, kind, preset, large, small):
    dataset = kind(folder)
    before = dict(vars(dataset))
    unlabelled, _, labelled, _ = semi(dataset, 5, preset=preset, small_views=3, labelled_views=2)
    *views, labels = next(iter(unlabelled))
    assert [view.shape[1:] for view in views] == [(3, n, n) for n in [large] * 2 + [small] * 3]
    assert (len(labels), len(unlabelled), torch.equal(views[0], views[1])) == (5, 2, False)
    *views, labels = next(iter(labelled))
    assert [view.shape for view in views] == [(4, 3, large, large)] * 2
    assert labels.tolist() == labels.tolist()[:2] * 2
    assert all(value is before[name] for name, value in vars(dataset).items())


def test_the_labelled_stream_lasts_as_long_and_keeps_to_its_share():
    unlabelled, _, labelled, sampler = semi(Numbered(), labelled=0.2, transform=shown)
    assert len(labelled) == len(sampler) >= len(unlabelled) == 10
    assert Counter(index % 4 for index in set(indices(labelled))) == dict.fromkeys(range(4), 2)


def test_the_split_follows_its_own_seed_and_grows_by_adding():
    def part(share, **options):
        return set(semi(Numbered(), labelled=share, **options)[2].dataset.dataset.indices)

    assert part(0.3) == part(0.3, seed=5) != part(0.3, split_seed=5)
    assert part(0.001) < part(0.3) < part(1.0) == set(range(42))
    assert len(part(0.001)) == 4


def test_the_two_streams_draw_differently():
    options = {"labelled": [0], "classes_per_batch": 1, "transform": draw}
    unlabelled, _, labelled, _ = semi(Subset(Numbered(), [0]), 1, 1, **options)
    assert indices(unlabelled) != indices(labelled)


@pytest.mark.parametrize("kind", [ImageFolder, torchvision.datasets.ImageFolder])
def test_each_way_to_say_what_is_labelled(folder, tmp_path, kind):
    dataset = kind(folder)
    (tmp_path / "names").write_text("c0.png\na1.png\n")
    (tmp_path / "indices").write_text("1\n8\n")
    lists = [[8, 1], np.array([1, 8]), torch.tensor([1, 8]), Subset(dataset, [1, 8])]
    for labelled in [tmp_path / "names", str(tmp_path / "indices"), *lists]:
        part = semi(dataset, labelled=labelled)[2].dataset
        assert [part.sample_path(n)[-6:] for n in range(len(part))] == ["a1.png", "c0.png"]


@pytest.mark.parametrize("stream", [0, 2])
def test_both_streams_resume(folder, stream):
    assert_resumes(lambda: semi(ImageFolder(folder), preset="cifar10")[stream])


@pytest.mark.parametrize("stop", [6, None])
def test_zipped_streams_lose_nothing_when_resumed_at_another_size(stop):
    def job(rank, size):
        return semi(Numbered(), rank=rank, world_size=size, transform=shown)[::2]

    def train(unlabelled, labelled, steps=None):
        pairs = islice(zip(unlabelled, labelled.stream(), strict=False), steps)
        return indices(batch for batch, _ in pairs)

    first = job(0, 1)
    before = train(*first, stop)
    after = []
    for rank in (0, 1):
        resumed = job(rank, 2)
        for loader, saved in zip(resumed, first, strict=True):
            loader.load_state_dict(saved.state_dict())
        after += train(*resumed)
    epoch = before + after if stop else after
    assert len(epoch) == len(set(epoch)) == 40


@pytest.mark.parametrize("options", [{"images_per_class": 0}, {"classes_per_batch": 0}])
def test_without_a_labelled_stream(options):
    assert semi(Numbered(), labelled=None, **options)[2:] == (None, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labelled": 10}, "labelled=10 must be above 0 and at most 1"),
        ({"labelled": [3, 42]}, "the index 42"),
        ({"labelled": [True, False]}, "bool values"),
        ({"labelled": None}, "labelled=None"),
        ({"preset": "mnist"}, "'mnist' is unknown"),
        ({"jitter": -1}, "jitter=-1"),
        ({"labelled_views": 0}, "labelled_views=0"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        semi(Numbered(), **options)


def test_a_dataset_that_already_gives_tensors_is_refused(folder):
    with pytest.raises(TypeError, match="own transform gives a Tensor"):
        semi(ImageFolder(folder, transforms.ToTensor()))


@pytest.mark.parametrize(
    ("preset", "scales", "effects", "mean"),
    [
        (
            "imagenet",
            [(0.14, 1), (0.05, 0.14), (0.08, 1)],
            {"Grayscale": 0.2, "RadiusBlur": 0.5},
            0.485,
        ),
        (
            "cifar10",
            [(0.75, 1), (0.3, 0.75), (0.5, 1)],
            {"ThresholdSolarize": 0.2, "Equalize": 0.2},
            0.4914,
        ),
    ],
)
def test_the_presets(preset, scales, effects, mean):
    alone = paws_transforms(preset, 0.5, multi_crop=False)[0]
    views = [*paws_transforms(preset, 0.5, multi_crop=True), alone]
    for view, scale in zip(views, scales, strict=True):
        crop, flip, maybe, *middle, _, normalize = view.transforms
        assert (crop.scale, flip.p, maybe.p, normalize.mean[0]) == (scale, 0.5, 0.8, mean)
        assert repr(maybe.transforms) == repr([transforms.ColorJitter(0.4, 0.4, 0.4, 0.1)])
        assert {type(step).__name__.removeprefix("Random"): step.p for step in middle} == effects


def test_a_list_of_samples_is_a_labelled_dataset():
    samples = [Numbered()[index] for index in (1, 2)]
    _, _, loader, _ = semi_supervised_loaders(
        Numbered(), 2, 1, labelled=samples, classes_per_batch=2, preset="cifar10", num_workers=0
    )
    assert sorted(next(iter(loader))[-1].tolist()) == [1, 2]
