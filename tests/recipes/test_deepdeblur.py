from argparse import Namespace

import numpy as np
import pytest
import torch

from hvd_data import Data
from tests.datasets.making import pixels_of, write_images
from tests.recipes.resuming import assert_resumes

USERS_MODULE = """
class Mine(list):
    def __init__(self, args, mode):
        super().__init__(range(27))
        self.given = args, mode

GOPRO_Large = Mine
"""


def loaders(builtin=False, **options):
    defaults = {"batch_size": 2, "num_workers": 0, "patch_size": 8, "data_root": "."}
    return Data(Namespace(**{**defaults, **options}), builtin=builtin).get_loader()


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(
    ("distributed", "train", "val"),
    [(True, (3, 2, 2), (1, 2, 6)), (False, (7, 3, 3), (2, 3, 14))],
)
def test_batch_sizes_workers_and_steps(project, capsys, distributed, train, val):
    project("data/mine.py", USERS_MODULE)
    args = Namespace(do_train=True, do_validate=True, do_test=False, data_train="Mine")
    vars(args).update(data_val="Mine", batch_size=7, num_workers=3, n_GPUs=2, start_epoch=5)
    vars(args).update(distributed=distributed, rank=3, world_size=4, seed=99)
    before = dict(vars(args))
    data = Data(args)
    made = data.get_loader()
    for mode, expected in {"train": train, "val": val}.items():
        assert (made[mode].batch_size, made[mode].num_workers, len(made[mode])) == expected
        assert made[mode].dataset.given == (args, mode)
    assert list(made["val"].sampler) == list(range(3, 27, 4) if distributed else range(27))
    assert (made["train"].epoch, made["train"].seed, made["test"], made["demo"]) == (
        5,
        0,
        None,
        None,
    )
    assert (data.loaders, data.args, vars(args)) == (made, args, before)
    assert data.modes == list(made) == ["train", "val", "test", "demo"]
    assert (data.action["val"], data.dataset_name["demo"]) == (True, "Demo")
    assert capsys.readouterr().out.count("dataset Mine") == (0 if distributed else 2)


@pytest.mark.parametrize(
    ("name", "blur", "sharp"),
    [
        ("GOPRO_Large", "s/blur_gamma/1.png", "s/sharp/1.png"),
        ("REDS", "blur/s/1.png", "sharp/s/1.png"),
        ("REDS", "val_blur/s/1.png", "val_sharp/s/1.png"),
    ],
)
def test_evaluation_gives_the_whole_pair(project, tmp_path, name, blur, sharp):
    project("data/gopro_large.py", USERS_MODULE)
    write_images(tmp_path / name / "val", [blur, sharp, "s/blur/other.png"])
    options = {"do_validate": True, "data_val": name, "augment": True, "rgb_range": 1}
    loader = loaders(builtin=True, cache="1MB", exif=False, **options)["val"]
    ((*images, pad_width, index, path),) = loader
    for image, source in zip(images, (blur, sharp), strict=True):
        torch.testing.assert_close(image[0].permute(1, 2, 0), torch.tensor(pixels_of(source)) / 255)
    assert (pad_width.tolist(), index.tolist(), list(path)) == ([0], [0], [blur])
    assert (loader.dataset.targets.exif, loader.dataset.targets.cache.budget) == (False, 10**6)


def test_training_gives_pyramids_of_patches_and_resumes(project, tmp_path):
    write_images(
        tmp_path, [f"REDS/train/{side}/{n}.png" for side in ("blur", "sharp") for n in range(5)]
    )

    def make():
        options = {"do_train": True, "data_train": "REDS", "augment": True}
        return loaders(gaussian_pyramid=True, **options)["train"]

    blur, sharp, *_ = list(make())[-1]
    assert [tuple(level.shape) for level in blur + sharp] == [(2, 3, n, n) for n in (8, 4, 2)] * 2
    assert_resumes(make)


def test_demo_images_are_padded_and_have_no_target(project, tmp_path):
    write_images(tmp_path / "in", ["a/1.png"], size=(9, 6))
    project("data/demo/README")
    loader = loaders(demo=True, demo_input_dir="in")["demo"]
    blur, *rest = loader.dataset[0]
    assert rest == [False, ((0, 2), (0, 3), (0, 0)), 0, "a/1.png"]
    expected = np.pad(pixels_of("a/1.png", (9, 6)), rest[1], "edge")
    assert np.array_equal(blur.permute(1, 2, 0), expected)
    ((batch, sharp, pad_width, *_),) = loader
    assert (torch.equal(batch[0], blur), sharp.item(), pad_width[1][1].item()) == (True, False, 3)


def test_only_the_reds_test_set_may_lack_its_sharp_side(project, tmp_path):
    write_images(tmp_path, ["REDS/test/test_blur/0/1.png", "REDS/val/val_blur/0/1.png"])
    assert loaders(do_test=True, data_test="REDS")["test"].dataset[0][1] is False
    with pytest.raises(FileNotFoundError, match="'sharp'"):
        loaders(do_validate=True, data_val="REDS")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "args.data_train is not set"),
        ({"data_train": "Gopro"}, "'Gopro' is none of the built-in GOPRO_Large"),
        ({"data_train": "REDS"}, "REDS/train.*does not exist"),
        ({"data_train": "REDS", "distributed": True, "n_GPUs": 4}, "batch_size=2.*at least 4"),
        ({"data_train": "REDS", "n_scales": 0}, "args.n_scales=0"),
    ],
)
def test_mistakes_are_named(project, options, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        loaders(do_train=True, **options)


def test_real_gopro_pairs_stay_aligned_through_augmentation(corpus):
    options = {"data_root": corpus / "pairs", "patch_size": None, "augment": True}
    ((blur, sharp, *_),) = loaders(True, do_train=True, data_train="GOPRO_Large", **options)[
        "train"
    ]
    assert blur.shape == (2, 3, 256, 256)
    assert 0 < (blur - sharp).abs().mean() < (blur - sharp.flip(3)).abs().mean() / 2


def test_options_in_a_dict_are_refused():
    with pytest.raises(TypeError, match=r"a dict.*Namespace"):
        Data({"do_train": True})


def test_the_originals_default_start_epoch(project):
    project("data/mine.py", USERS_MODULE)
    assert loaders(do_train=True, data_train="Mine", start_epoch=-1)["train"].epoch == 0
