"""PAWS's three functions, called as its scripts call them."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms
from torchvision.datasets import CIFAR10, cifar

from hvd_data import ImageFolder
from hvd_data.recipes import (
    finetune_loader,
    init_data,
    make_multicrop_transform,
    make_transforms,
    semi_supervised_loaders,
)
from tests.datasets.making import noise

pytestmark = pytest.mark.filterwarnings("error::UserWarning:tests")


def shade(image):
    return image.getpixel((0, 0))[0]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Image `10 * c + n` is the nth of class c, and has that shade. Class 0 has no validation."""
    root = tmp_path_factory.mktemp("paws")
    for number in (*range(40), *range(110, 140, 5)):
        label = f"n{number % 100 // 10}"
        folder = root / "images" / ("train" if number < 100 else "val") / label
        folder.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (number, 0, 0)).save(folder / f"{label}_{number:03}.png")
    (root / "lists").mkdir()
    for name, numbers in {"90percent": (3, 14, 25, 36), "val": (0, 1, 12, 23, 34)}.items():
        lines = (f"n{number // 10}_{number:03}.png\n" for number in numbers)
        (root / f"lists/{name}.txt").write_text("".join(lines))
    (root / "lists/spc.4000_split.152.txt").write_text("7\n18\n29\n30\n")
    return root


def load(root, name, choice, *sizes, **options):
    _, selection = make_transforms(name, **choice)
    return init_data(
        name, shade, selection, *sizes, root_path=root, image_folder="images/", **options
    )


def seen(loader):
    return [number for batch in loader for number in batch[0].tolist()]


@pytest.mark.parametrize(("name", "large", "small"), [("imagenet", 224, 96), ("cifar10", 32, 18)])
def test_pretraining_gets_flat_batches_on_the_fast_path(root, name, large, small):
    both = make_transforms(name, unlabeled_frac=0.8, normalize=True, split_seed=None)
    crops = make_multicrop_transform(name, 3, small, (0.3, 0.75), True, 0.5)
    options = {"root_path": root, "image_folder": "images", "copy_data": True}
    unlabelled, sampler, labelled, labelled_sampler = init_data(
        name, *both, 6, 2, 2, multicrop_transform=crops, supervised_views=2, **options
    )
    sampler.set_epoch(1)
    labelled_sampler.set_epoch(1)
    *views, _ = next(iter(unlabelled))
    assert [view.shape for view in views] == [(6, 3, s, s) for s in [large] * 2 + [small] * 3]
    batches = iter(labelled)
    assert len(batches) >= len(unlabelled) == 6
    first, second, labels = next(batches)
    assert first.shape == second.shape == (4, 3, large, large)
    assert labels[:2].tolist() == labels[2:].tolist()
    assert "General path" not in unlabelled.explain() + labelled.explain()


@pytest.mark.parametrize(
    ("name", "choice", "expected"),
    [
        ("imagenet", {"unlabeled_frac": 0.9}, [3, 14, 25, 36]),
        ("imagenet", {"unlabeled_frac": 0.0}, list(range(40))),
        ("cifar10", {"unlabeled_frac": 0.92, "split_seed": 152.0}, [7, 18, 29, 30]),
    ],
)
def test_the_published_list_decides_what_is_labelled(root, name, choice, expected):
    choice = {"subset_path": root / "lists", **choice}
    loader, _ = load(root, f"{name}_fine_tune", choice, None, 4, None)
    assert sorted(seen(loader)) == expected
    unlabelled, _, labelled, _ = load(root, name, choice, 1, 1, 4)
    assert sorted(seen(unlabelled)) == list(range(40))
    assert set(seen(labelled)) <= set(expected)


def test_without_a_list_each_class_keeps_its_share_on_every_rank(root):
    def of_rank(rank, seed=0):
        choice = {"unlabeled_frac": 0.8, "split_seed": seed}
        return seen(
            load(root, "imagenet_fine_tune", choice, None, 2, None, world_size=2, rank=rank)[0]
        )

    chosen = sorted(of_rank(0) + of_rank(1))
    assert [number // 10 for number in chosen] == [0, 0, 1, 1, 2, 2, 3, 3]
    assert sorted(of_rank(0, 1) + of_rank(1, 1)) != chosen


def test_stratified_fine_tuning_has_views_and_inner_epochs(root):
    options = {"stratify": True, "supervised_views": 2}
    loader, sampler = load(
        root, "cifar10_fine_tune", {"unlabeled_frac": 0.8}, None, 2, 4, **options
    )
    sampler.set_inner_epochs(3)
    batches = list(loader)
    assert len(batches) == len(loader) == 3
    for first, second, labels in batches:
        assert (first // 10).tolist() == (second // 10).tolist() == labels.tolist()


def test_evaluation_is_whole_in_order_and_numbered_as_training(root):
    choice = {"subset_path": root / "lists", "unlabeled_frac": -1, "force_center_crop": True}
    held_out, _ = load(root, "imagenet_fine_tune", choice, None, 2, None, drop_last=False)
    assert seen(held_out) == [0, 1, 12, 23, 34]
    test, _ = load(root, "imagenet_fine_tune", {"training": False}, None, 6, None, training=False)
    assert [part.tolist() for part in next(iter(test))] == [
        [*range(110, 140, 5)],
        [1, 1, 2, 2, 3, 3],
    ]


def test_cifar_in_its_own_batches(tmp_path, monkeypatch):
    folder = tmp_path / "images" / CIFAR10.base_folder
    folder.mkdir(parents=True)
    for part, (name, _) in enumerate(CIFAR10.train_list + CIFAR10.test_list):
        rows = np.arange(2 * part, 2 * part + 2, dtype=np.uint8).repeat(3072).reshape(2, -1)
        (folder / name).write_bytes(pickle.dumps({"data": rows, "labels": [0, 1]}))
    (folder / "batches.meta").write_bytes(pickle.dumps({"label_names": ["a", "b"]}))
    (tmp_path / "spc.4000_split.0.txt").write_text("9\n2\n")
    choice = {"subset_path": tmp_path, "unlabeled_frac": 0.92}
    with pytest.raises(RuntimeError, match="corrupted"):  # only the published pickles are opened
        load(tmp_path, "cifar10_fine_tune", choice, None, 2, None)
    monkeypatch.setattr(cifar, "check_integrity", lambda *_: True)
    assert sorted(seen(load(tmp_path, "cifar10_fine_tune", choice, None, 2, None)[0])) == [2, 9]


def test_the_plain_transforms():
    image = Image.fromarray(noise(0, (300, 280)))
    centre = transforms.CenterCrop(224)(transforms.Resize(256)(image))
    for options in ({"training": False}, {"force_center_crop": True}):
        assert make_transforms("imagenet", **options)[0](image).equal(transforms.ToTensor()(centre))
    small = transforms.ToTensor()(transforms.CenterCrop(32)(image))
    basic, _ = make_transforms("cifar10", basic_augmentations=True, normalize=True)
    expected = transforms.Normalize((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010))(small)
    torch.manual_seed(0)
    results = [basic(image) for _ in range(9)]
    assert {(r.equal(expected), r.equal(expected.flip(2))) for r in results} == {(1, 0), (0, 1)}


def test_mistakes_are_named(root):
    lists = {"subset_path": root / "lists"}
    with pytest.raises(ValueError, match=r"'cifar100' is unknown.*cifar10_fine_tune"):
        make_transforms("cifar100")
    with pytest.raises(ValueError, match="unlabeled_frac=90 is a share"):
        make_transforms("imagenet", unlabeled_frac=90)
    with pytest.raises(TypeError, match="split_seed='a'"):
        make_transforms("imagenet", split_seed="a")
    with pytest.raises(ValueError, match="unlabeled_frac=1 chooses no labelled"):
        load(root, "imagenet", {}, 2, 1, 2)
    with pytest.raises(FileNotFoundError, match=r"lacks spc\.4000_split\.0\.txt.*152"):
        load(root, "cifar10", {**lists, "unlabeled_frac": 0.92}, 2, 1, 2)
    with pytest.raises(FileNotFoundError, match=r"no list for unlabeled_frac=0\.5"):
        load(root, "imagenet", {**lists, "unlabeled_frac": 0.5}, 2, 1, 2)
    assert load(root, "imagenet", {}, 2, 0, 0)[2:] == (None, None)


def test_the_general_loaders_take_a_labelled_part_and_no_split_seed(root):
    dataset = ImageFolder(root / "images/train", shade)
    loader, _ = finetune_loader(dataset, 2, labelled=root / "lists/90percent.txt", num_workers=0)
    assert sorted(seen(loader)) == [3, 14, 25, 36]
    tuned, _ = finetune_loader(dataset, 1, labelled=0.1, num_workers=0)
    options = {"classes_per_batch": 4, "transform": int, "split_seed": None, "num_workers": 0}
    pretrained = semi_supervised_loaders(dataset, 40, 1, labelled=0.1, **options)[2]
    assert sorted(seen(pretrained)) == sorted(seen(tuned))
