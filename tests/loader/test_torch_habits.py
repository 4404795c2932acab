"""What works on torch's DataLoader works here, or is refused."""

import inspect
import multiprocessing
import sys

import numpy as np
import pytest
import torch
from torch.utils.data import BatchSampler, ConcatDataset, DataLoader, SequentialSampler, Subset

from hvd_data import Advice, ClassStratifiedSampler, Loader, World
from tests.probes import Draws, alone, indices

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_batch_size_none_gives_single_samples():
    samples = [(np.ones((4, 3)), number) for number in range(3)]
    for workers in (0, 1):
        ours = alone(samples, None, False, num_workers=workers)
        torch.testing.assert_close(list(ours), list(DataLoader(samples, None)))
    assert (len(ours), ours.batch_size, ours.batch_sampler) == (3, None, None)
    assert next(iter(alone(samples)))[0].shape == (1, 4, 3)
    assert next(iter(alone(samples, None, global_batch_size=2)))[0].shape == (2, 4, 3)


def test_positional_arguments_are_torchs():
    def names(kind):
        parameters = inspect.signature(kind).parameters.values()
        return [one.name for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD]

    assert names(Loader) == names(DataLoader)
    arguments = range(5), 2, False, None, None, 0, sum, False, True
    assert list(Loader(*arguments)) == list(DataLoader(*arguments)) == [1, 5]
    assert list(Loader(range(3), 1, False, None, [[2, 0]], 0, sum)) == [2]


def test_a_generator_gives_the_seed_and_each_loader_another():
    def orders():
        generator = torch.Generator().manual_seed(7)
        return [indices(Loader(Draws(12), 4, generator=generator, num_workers=0)) for _ in range(3)]

    assert orders() == orders()
    assert orders()[0] == indices(alone(Draws(12), 4, seed=7))
    assert len(set(map(tuple, orders()))) == 3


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
    ],
)
def test_a_change_that_would_have_no_effect_is_refused(name, value):
    loader = alone(Draws(4), 2)
    *path, last = name.split(".")
    object.__setattr__(getattr(loader, *path) if path else loader, last, value)
    with pytest.raises(ValueError, match=f"loader.{name} was changed"):
        next(iter(loader))


def test_so_is_one_to_the_loaders_own_sampler():
    with pytest.raises(AttributeError, match=r"loader.sampler.shuffle only shows"):
        alone(Draws(4), 2).sampler.shuffle = False


def test_the_loaders_own_options_may_be_set_later():
    loader = alone(Draws(4, bad=[1]), 4, mode="val")
    loader.max_errors, loader.batch_transform, loader.fast = 1, len, False
    with pytest.warns(Advice, match="Sample 1"):
        assert list(loader) == [3]
    assert "fast=False" in loader.explain()


@pytest.mark.usefixtures("forked_workers")
def test_options_may_change_between_epochs():
    loader = alone(Draws(4), 2)
    list(loader)
    loader.num_workers, loader.collate_fn = 1, lambda _: torch.utils.data.get_worker_info().id
    assert list(loader) == [0, 0]


@pytest.mark.parametrize("hook", ["_get_iterator", "_index_sampler", "_auto_collation"])
def test_an_overridden_hook_is_refused(hook):
    assert hasattr(torch.utils.data.DataLoader, hook)
    with pytest.raises(TypeError, match=f"Mine overrides {hook}"):
        type("Mine", (Loader,), {hook: property(lambda self: True)})(Draws(4), 2)


def test_a_target_transform_that_regroups_classes_is_refused():
    def labelled(transform):
        dataset = Draws(8)
        dataset.target_transform = transform
        return dataset

    alone(labelled(lambda label: torch.eye(4)[label]), weights="balanced")
    merged = Subset(labelled(lambda label: label > 0), range(6))
    shifted = ConcatDataset([Draws(8), labelled(lambda label: label + 4)])
    for dataset in (merged, shifted):
        with pytest.raises(ValueError, match="target_transform joins or splits"):
            alone(dataset, weights="balanced")
    with pytest.raises(ValueError, match="target_transform"):
        ClassStratifiedSampler(merged, classes_per_batch=2)
    labels = np.array([0, 1, 1, 1, 0, 1])
    alone(merged, weights=1 / np.bincount(labels)[labels])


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
