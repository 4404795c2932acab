import errno
import os
import re
import warnings

import pytest
import torch
from PIL import Image
from torch.utils.data import Subset, SubsetRandomSampler
from torchvision.transforms import ToTensor

from hvd_data import ClassStratifiedSampler, ImageFolder
from tests.probes import Draws, alone, indices, interleave, ranks

pytestmark = pytest.mark.filterwarnings("ignore:Sample")


@pytest.mark.parametrize("workers", [0, 1])
def test_the_first_bad_sample_raises_with_its_index(workers):
    with pytest.raises(OSError, match=r"Sample 5 could not be read.*unreadable.*max_errors="):
        list(alone(Draws(8, bad=[5]), 2, num_workers=workers))


@pytest.mark.parametrize("fast", [False, None])
@pytest.mark.usefixtures("quick_disk")
def test_a_file_deleted_in_mid_epoch_is_named(tmp_path, fast):
    (tmp_path / "class").mkdir()
    for number in range(60):
        Image.new("RGB", (4, 4)).save(tmp_path / "class" / f"{number:02}.jpg")
    dataset = Subset(ImageFolder(tmp_path, ToTensor()), range(1, 60))
    batches = iter(alone(dataset, 1, shuffle=False, fast=fast, num_workers=1))
    next(batches)
    (tmp_path / "class" / "59.jpg").unlink()
    with pytest.raises(OSError, match=r"59\.jpg"):
        list(batches)
    tolerant = alone(dataset, 8, max_errors=1, fast=fast)
    assert sum(len(labels) for _, labels in tolerant) == 59
    assert [(e.index, e.path) for e in tolerant.errors] == [(58, str(tmp_path / "class/59.jpg"))]


def test_training_fills_the_slot_alike_at_any_size_and_warns_once_a_file():
    dataset = Draws(12, bad=[2, 7])
    loader = alone(dataset, 6, max_errors=2)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        first, _ = [batch.tolist() for batch in loader], list(loader)
    assert sorted(str(warning.message)[:8] for warning in caught) == ["Sample 2", "Sample 7"]
    assert sorted(error.index for error in loader.errors) == [2, 7]
    assert [len(batch) for batch in first] == [6, 6]
    assert {row[0] for batch in first for row in batch} == set(range(12)) - {2, 7}
    many = ranks(2, dataset, 3, max_errors=2, num_workers=1)
    assert [interleave(batches) for batches in zip(*many, strict=True)] == first


@pytest.mark.parametrize("bad", [[1, 4, 6], range(1000)])
@pytest.mark.parametrize("mode", ["train", "val"])
def test_one_error_too_many_raises(bad, mode):
    with pytest.raises(RuntimeError, match=r"(?s)3 unreadable .* max_errors=2.*Sample \d"):
        list(alone(Draws(1000, bad=bad), 50, max_errors=2, mode=mode))


def test_a_substitute_keeps_the_class():
    dataset = Draws(16, bad=[0, 5, 10])
    sampler = ClassStratifiedSampler(dataset, batch_size=4, classes_per_batch=2, epochs=3)
    expected = [index % 4 for batch in sampler for index in batch]
    found = indices(alone(dataset, batch_sampler=sampler, max_errors=3))
    assert [index % 4 for index in found] == expected


@pytest.mark.parametrize(
    "options", [{"sampler": SubsetRandomSampler(range(4))}, {"weights": [1] * 4 + [0] * 46}]
)
def test_a_substitute_never_comes_from_outside_the_split(options):
    loader = alone(Draws(50, bad=[1]), 1, max_errors=1, **options)
    assert set(indices(loader.stream(60))) == {0, 2, 3}


def test_no_possible_substitute_is_an_error():
    with pytest.raises(RuntimeError, match="No readable sample can stand in"):
        list(alone(Draws(2, bad=[0, 1]), 1, max_errors=5))


@pytest.mark.parametrize(("pad", "sizes"), [(False, [1, 2, 2]), (True, [2, 2, 2, 2])])
def test_evaluation_leaves_bad_samples_out(pad, sizes):
    loader = alone(Draws(8, bad=[0, 1, 3]), 2, mode="val", shard=True, pad=pad, max_errors=3)
    batches = list(loader)
    assert [len(batch) for batch in batches] == sizes
    assert loader.gather(indices(batches)) == [2, 4, 5, 6, 7]


class Raises(Draws):
    def __init__(self, error):
        super().__init__(4)
        self.error = error

    def __getitem__(self, index):
        raise self.error


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt),
        (MemoryError(), MemoryError),
        (OSError(errno.EMFILE, os.strerror(errno.EMFILE)), RuntimeError),
        (RuntimeError("DataLoader worker (pid 1) is killed by signal: Killed."), RuntimeError),
    ],
)
def test_the_machines_faults_are_not_bad_samples(error, expected):
    loader = alone(Raises(error), 2, mode="val", max_errors=100)
    with pytest.raises(expected):
        list(loader)
    assert loader.errors == []


def stop(samples):
    raise StopIteration


@pytest.mark.parametrize("workers", [0, 1])
def test_a_stray_stop_iteration_does_not_end_the_epoch_quietly(workers):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(alone(Raises(StopIteration()), 2, num_workers=workers))
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(alone(Draws(4), 2, collate_fn=stop, num_workers=workers))


def test_a_batch_of_none_is_delivered():
    assert list(alone(torch.arange(4), 2, collate_fn=lambda samples: None)) == [None, None]


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(
    ("allocate", "kind"), [(bytearray, MemoryError), (torch.empty, RuntimeError)]
)
@pytest.mark.usefixtures("forked_workers")
def test_running_out_of_memory_names_the_file(tmp_path, workers, allocate, kind):
    (tmp_path / "class").mkdir()
    Image.new("RGB", (4, 4)).save(tmp_path / "class" / "huge.png")
    dataset = ImageFolder(tmp_path, lambda image: allocate(2**58))
    with pytest.raises(kind, match=r"Memory ran out while sample 0 \(.*huge.png\)"):
        list(alone(dataset, 1, num_workers=workers, max_errors=5))


@pytest.mark.parametrize("fast", [False, None])
@pytest.mark.parametrize(
    ("transform", "kind"),
    [(lambda image: {}["mean"], KeyError), (lambda image: open("absent.npy"), FileNotFoundError)],  # noqa: SIM115
)
def test_an_error_of_the_users_code_blames_no_file(tmp_path, fast, transform, kind):
    (tmp_path / "class").mkdir()
    Image.new("RGB", (4, 4)).save(tmp_path / "class" / "sound.png")
    with pytest.raises(kind, match=f"dataset's code or transform raised {kind.__name__}") as caught:
        list(alone(ImageFolder(tmp_path, transform), fast=fast))
    assert not re.search("sound.png|Repair|could not be read", str(caught.value))
