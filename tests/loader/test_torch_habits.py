"""What works on torch's DataLoader works here, or is named."""

import inspect
import multiprocessing
import operator
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import BatchSampler, ConcatDataset, SequentialSampler, Subset

from hvd_data import ClassStratifiedSampler, ImageFolder, Loader, World
from tests.probes import Draws, alone, indices

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_a_loader_built_in_each_epoch_is_pointed_out():
    dataset = Draws(8)
    list(alone(dataset, 2))
    with pytest.warns(UserWarning, match="same order and random draws.*set_epoch"):
        list(alone(dataset, 4))


def test_so_is_one_over_a_folder_that_is_listed_anew(tmp_path):
    (tmp_path / "class").mkdir()
    for name in "ab":
        Image.new("RGB", (2, 2)).save(tmp_path / "class" / f"{name}.png")

    def epoch():
        return list(alone(ImageFolder(tmp_path), 1, collate_fn=len))

    epoch(), epoch()
    with pytest.warns(UserWarning, match="same order and random draws"):
        epoch()


def test_loaders_that_do_not_repeat_each_other_are_not():
    dataset = Draws(8)
    for number in range(3):
        told = alone(dataset, 2)
        told.set_epoch(number)
        list(told)
        list(alone(dataset, 2, seed=number + 1))
        list(alone(dataset, 2, mode="val"))
        list(alone(dataset, 2, world=World(number, 3)))
        list(alone(Subset(dataset, range(number, number + 4)), 2))
        list(alone(Draws(8), 2))
        next(iter(alone(dataset, 2)))


def test_an_explicit_batch_size_of_none_is_named_and_the_cure_works():
    assert inspect.signature(Loader).parameters["batch_size"].default is None
    for arguments, keywords in [((None,), {}), ((), {"batch_size": None})]:
        with pytest.warns(UserWarning, match=r"batch_size=None.*itemgetter\(0\)"):
            assert next(iter(alone(Draws(4), *arguments, **keywords))).shape == (1, 4)
    assert next(iter(alone(Draws(4), 1, collate_fn=operator.itemgetter(0)))).shape == (4,)
    alone(Draws(4)), alone(Draws(4), None, global_batch_size=2)


class Batches(Draws):
    def __init__(self, make):
        super().__init__(4)
        self.__getitems__ = lambda chosen: make(torch.tensor(chosen))


@pytest.mark.parametrize("make", [lambda x: (x, x), lambda x: [x, x], lambda x: {"x": x}])
def test_getitems_that_returns_a_batch_is_refused_and_is_no_bad_sample(make):
    with pytest.raises(TypeError, match="__getitems__ returned a"):
        list(alone(Subset(Batches(make), range(4)), 2, mode="val", max_errors=9))


def test_getitems_that_returns_rows_is_named_and_read():
    with pytest.warns(UserWarning, match="__getitems__ returned a Tensor"):
        assert torch.cat(list(alone(Batches(abs), 2, mode="val"))).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("given", [False, True])
def test_the_batch_samplers_size_may_change_between_epochs(given):
    batches = BatchSampler(SequentialSampler(range(12)), 2, drop_last=False)
    loader = alone(Draws(12), **({"batch_sampler": batches} if given else {"batch_size": 2}))
    list(loader)
    loader.batch_sampler.batch_size = 6
    assert [len(batch) for batch in loader] == [6] * len(loader) == [6, 6]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("dataset", Draws(2)),
        ("batch_size", 3),
        ("batch_sampler", [[0]]),
        ("generator", torch.Generator()),
        ("seed", 1),
        ("mode", "val"),
        ("batch_sampler.drop_last", True),
        ("batch_sampler.sampler", [0]),
        ("sampler.shuffle", False),
    ],
)
def test_a_change_that_has_no_effect_is_named_once(name, value):
    loader = alone(Draws(4), 2)
    *path, last = name.split(".")
    object.__setattr__(getattr(loader, *path) if path else loader, last, value)
    with pytest.warns(UserWarning, match=f"loader.{name} was changed"):
        list(loader)
    list(loader)


@pytest.mark.usefixtures("forked_workers")
def test_options_may_change_between_epochs():
    loader = alone(Draws(4), 2)
    list(loader)
    loader.num_workers, loader.collate_fn = 1, lambda _: torch.utils.data.get_worker_info().id
    assert list(loader) == [0, 0]


@pytest.mark.parametrize("hook", ["_get_iterator", "_index_sampler", "_auto_collation"])
def test_an_overridden_hook_is_named(hook):
    assert hasattr(torch.utils.data.DataLoader, hook)
    with pytest.warns(UserWarning, match=f"Mine overrides {hook}"):
        type("Mine", (Loader,), {hook: property(lambda self: True)})(Draws(4), 2)


def test_a_target_transform_that_regroups_classes_is_named():
    def labelled(transform):
        dataset = Draws(8)
        dataset.target_transform = transform
        return dataset

    alone(labelled(lambda label: torch.eye(4)[label]), weights="balanced")
    merged = Subset(labelled(lambda label: label > 0), range(6))
    shifted = ConcatDataset([Draws(8), labelled(lambda label: label + 4)])
    for dataset in (merged, shifted):
        with pytest.warns(UserWarning, match="target_transform joins or splits"):
            alone(dataset, weights="balanced")
    with pytest.warns(UserWarning, match="target_transform"):
        ClassStratifiedSampler(merged, classes_per_batch=2)
    labels = np.array([0, 1, 1, 1, 0, 1])
    alone(merged, weights=1 / np.bincount(labels)[labels])


def test_a_timeout_without_workers_is_named():
    with pytest.warns(UserWarning, match="timeout=5 has no effect.*num_workers=1"):
        list(alone(Draws(4), 2, timeout=5))


@pytest.mark.parametrize("workers", [0, 1])
def test_inference_mode_reaches_no_batch(workers):
    with torch.inference_mode():
        loader = alone(torch.ones(4, 2), 2, num_workers=workers)
        batches = list(loader)
        assert torch.is_inference_mode_enabled()
    assert [batch.is_inference() for batch in batches] == [False, False]


def test_automatic_workers_need_no_picklable_script_under_forkserver():
    class Local(Draws):
        pass

    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("forkserver", force=True)
    try:
        assert list(Loader(Local(4), 2, collate_fn=lambda samples: len(samples))) == [2, 2]
    finally:
        multiprocessing.set_start_method(before, force=True)


@pytest.mark.parametrize("options", [{"world": World()}, {"shard": False}])
def test_a_loader_that_never_communicates_needs_no_launcher(monkeypatch, options):
    monkeypatch.setitem(sys.modules, "horovod.torch", None)
    for name, value in {"HOROVOD_RANK": "1", "HOROVOD_SIZE": "4"}.items():
        monkeypatch.setenv(name, value)
    assert sorted(indices(Loader(Draws(8), 2, **options))) == list(range(8))
