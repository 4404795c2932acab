"""`create_loader` against timm's own."""

import inspect

import pytest
import torch
from timm import data as timms

from hvd_data import Advice, Loader
from hvd_data.integrations.timm import create_loader
from tests.native.support import assert_close, make_folder, needs_core  # noqa: F401

ARGUMENTS = {"input_size": (3, 32, 32), "batch_size": 5, "device": torch.device("cpu")}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return str(make_folder(tmp_path_factory.mktemp("timm"), size=(90, 70), suffixes=["jpg", "png"]))


def both(root, **arguments):
    arguments = {"num_workers": 1, **ARGUMENTS, **arguments}
    return [
        make(timms.ImageDataset(root), **arguments) for make in (create_loader, timms.create_loader)
    ]


def test_it_has_timms_arguments():
    assert inspect.signature(create_loader) == inspect.signature(timms.create_loader)


@pytest.mark.parametrize("use_prefetcher", [True, False])
def test_evaluation_gives_timms_batches_on_the_fast_path(root, use_prefetcher):
    ours, theirs = both(root, use_prefetcher=use_prefetcher, interpolation="bicubic")
    assert getattr(ours, "loader", ours).explain().startswith("Fast path")
    assert len(ours) == len(theirs) == 3
    assert_close(list(ours), list(theirs), grey_level=1 / 57)


def test_other_types_of_float_go_through_timms_own_prefetcher(root):
    ours, theirs = both(root, img_dtype=torch.float64)
    assert type(ours) is type(theirs)
    assert_close(list(ours), list(theirs), grey_level=1 / 57)


def test_the_prefetcher_erases(root):
    ours, _ = both(root, is_training=True, re_prob=1)
    assert all((image == 0).any() for images, _ in ours for image in images)


def test_training_shuffles_anew_and_drops_the_last_batch(root):
    ours, theirs = both(
        root, is_training=True, auto_augment="rand-m9", use_multi_epochs_loader=True
    )
    assert isinstance(ours.loader, Loader)
    epochs = [list(ours) for _ in range(2)]
    assert [len(epoch) for epoch in epochs] == [len(theirs)] * 2 == [2, 2]
    assert not torch.equal(epochs[0][0][0], epochs[1][0][0])
    assert [(one.shape, one.dtype) for one in epochs[0][0]] == [
        (one.shape, one.dtype) for one in next(iter(theirs))
    ]


def test_mixup_can_be_switched_off_between_epochs(root):
    mixup = timms.FastCollateMixup(mixup_alpha=9, label_smoothing=0, num_classes=2)
    ours, _ = both(root, is_training=True, collate_fn=mixup, batch_size=6)
    assert any((labels % 1).any() for _, labels in ours)
    ours.mixup_enabled = False
    assert not any((labels % 1).any() for _, labels in ours)


def test_a_damaged_file_is_skipped_as_timm_skips_it(tmp_path):
    damaged = min(make_folder(tmp_path, suffixes=["jpg"], size=(90, 70)).glob("a/*"))
    damaged.write_bytes(damaged.read_bytes()[:-300])
    ours, theirs = both(str(tmp_path))
    with pytest.warns(Advice, match=damaged.name):
        assert_close(list(ours), list(theirs), grey_level=1 / 57)


@pytest.mark.parametrize("is_training", [True, False])
def test_distributed_uses_timms_sampler(root, tmp_path, is_training):
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        ours, theirs = both(root, distributed=True, is_training=is_training, no_aug=True)
        assert type(ours.sampler) is type(theirs.sampler)
        assert_close(list(ours), list(theirs), grey_level=1 / 57)
    finally:
        torch.distributed.destroy_process_group()
