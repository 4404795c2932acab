"""The Loader's guarantees, on shards in a bucket."""

import pickle
from itertools import chain

import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, random_split
from torchvision import transforms as T

import hvd_data
from hvd_data import ImageFolder, Loader, World
from hvd_data.datasets import ImageShards
from hvd_data.order import blocks
from hvd_data.storage.errors import Outage, StorageError
from tests.datasets.making import write_images
from tests.storage.making import numbered_shards, run
from tests.storage.servers import SECRET, Minio, s3_options

COUNT = 96
CROP = T.Compose([T.RandomCrop(8), T.PILToTensor()])
PATHS = {
    "fast": {"fast": True},
    "workers": {"fast": False, "num_workers": 2},
    "native head": {"collate_fn": lambda samples: torch.utils.data.default_collate(samples)},
}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    return numbered_shards(tmp_path_factory.mktemp("loader") / "shards", COUNT)


@pytest.fixture(scope="module")
def url(local, started):
    return started(Minio)[0].upload(local)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "_MOST_IN_A_BLOCK", 4)


def seen(loader):
    return [(images.tolist(), numbers.tolist()) for images, numbers in loader]


def numbers(loader):
    return [number for _, batch in loader for number in batch.tolist()]


def steps(dataset, size, state=None):
    loaders = [Loader(dataset, global_batch_size=12, world=World(r, size)) for r in range(size)]
    for loader in loaders if state else ():
        loader.load_state_dict(state)
    ranks = [[list(zip(n, images, strict=True)) for images, n in seen(one)] for one in loaders]
    return [sorted(chain(*step)) for step in zip(*ranks, strict=True)]


@pytest.mark.parametrize("path", PATHS)
def test_faults_change_no_batch_and_each_byte_is_fetched_once(local, url, s3, path):
    dataset = ImageShards(url, CROP)
    s3.proxy.replies.clear()
    s3.proxy.faults.extend([503, "drop", 500, 429])
    loader = Loader(dataset, 8, seed=0, **PATHS[path])
    assert seen(loader) == seen(Loader(ImageShards(local, CROP), 8, seed=0))
    assert not s3.proxy.faults
    size = sum(shard.stat().st_size for shard in local.iterdir())
    assert 0.7 * size < loader.stats()["fetched_bytes"] == s3.proxy.sent <= size
    assert len(s3.proxy.replies) == 3


@pytest.mark.parametrize("path", PATHS)
def test_an_outage_is_no_bad_sample(url, s3, monkeypatch, path):
    dataset = ImageShards(url, CROP)
    monkeypatch.setenv("HVD_DATA_STORAGE_TIMEOUT", "4")  # a request gets a quarter of it
    s3.proxy.always = 503
    loader = Loader(dataset, 8, max_errors=1000, **PATHS[path])
    with pytest.raises(Outage, match=f"{url}/train-.* could not be reached .*SlowDown"):
        list(loader)
    assert (loader.errors, loader.step) == ([], 0)
    s3.proxy.always = None
    monkeypatch.delenv("HVD_DATA_STORAGE_TIMEOUT")
    assert sorted(numbers(loader)) == list(range(COUNT))


class Wrapped:
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        return self.inner[index]


def test_a_replaced_shard_is_no_bad_sample_in_a_users_own_dataset(local, s3):
    url = s3.publish(local)
    dataset = ImageShards(url, CROP, storage_options=s3_options(s3.proxy.url))
    assert numbers(DataLoader(dataset, 2, sampler=[5, 50], num_workers=1)) == [5, 50]
    s3.replace(f"{url}/train-001.tar", (local / "train-000.tar").read_bytes())
    for one in (dataset, Wrapped(dataset)):
        loader = Loader(one, 8, max_errors=1000, num_workers=1)
        with pytest.raises(StorageError, match=r"train-001\.tar was replaced"):
            list(loader)
    assert SECRET not in f"{dataset!r} {vars(dataset)} {loader.state_dict()} {loader.explain()}"
    with pytest.raises(StorageError, match="other samples than when this dataset was pickled"):
        pickle.loads(pickle.dumps(dataset))[0]


def test_steps_are_the_same_at_any_size_and_resume_in_another_place(local, url, s3):
    here = ImageShards(local, CROP)
    whole = steps(here, 1)
    assert steps(here, 4) == whole
    loader = Loader(here, global_batch_size=12)
    list(loader.stream(3))
    assert "24 blocks in 24 lanes" in loader.state_dict()["order"]
    assert steps(ImageShards(url, CROP), 3, loader.state_dict()) == whole[3:]


def test_another_order_or_layout_is_refused(local, monkeypatch):
    dataset = ImageShards(local, CROP)
    state = Loader(dataset, 8).state_dict()
    full = Loader(dataset, 8, shuffle="full")
    assert numbers(full) == torch.cat(list(Loader(range(COUNT), 8, num_workers=0))).tolist()
    monkeypatch.setattr(blocks, "_MOST_IN_A_BLOCK", 8)
    for loader in (full, Loader(dataset, 8, shuffle=True)):
        with pytest.raises(ValueError, match="from another order"):
            loader.load_state_dict(state)
    for options in ({"shuffle": "block"}, {"shuffle": "blocks", "weights": [1] * COUNT}):
        with pytest.raises(ValueError, match="shuffle="):
            Loader(dataset, 8, **options)


def test_a_tree_has_one_block_order_in_every_place(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1000)
    folder = write_images(tmp_path / "tree", [f"{n % 2}/{n}.png" for n in range(16)])
    run(folder, "zip", "-r", "../tree.zip", ".")
    loose, zipped = (
        Loader(ImageFolder(p, CROP), 4, shuffle="blocks", seed=0) for p in (folder, f"{folder}.zip")
    )
    assert (seen(loose), loose.state_dict()) == (seen(zipped), zipped.state_dict())
    assert "8 blocks" in loose.state_dict()["order"]


def test_splits_and_concatenations_keep_their_blocks(local):
    dataset = ImageShards(local, CROP)
    shuffled = random_split(dataset, [0.75, 0.25], torch.Generator().manual_seed(0))[0]
    for part in (
        hvd_data.split(dataset, [0.75, 0.25])[0],
        shuffled,
        ConcatDataset([dataset, shuffled]),
    ):
        ranks = [numbers(Loader(part, 4, world=World(rank, 4))) for rank in range(4)]
        assert sorted(chain(*ranks)) == sorted(number for _, number in part)
        layout = Loader(part, 4)._epochs.plan().order.layout
        touched = sum(len({number // 4 for number in own}) for own in ranks)
        assert touched < len(layout.bounds) + layout.lanes < 0.8 * len(part)


@pytest.mark.parametrize("kept", [{"disk_cache": "10MB"}, {"cache": "10MB"}])
@pytest.mark.parametrize("path", ["fast", "workers"])
def test_a_second_epoch_fetches_nothing_with_a_cache(local, url, s3, kept, path):
    loader, plain = (
        Loader(ImageShards(url, CROP, **kept), 8, seed=0, **PATHS[path]),
        Loader(ImageShards(local, CROP), 8, seed=0),
    )
    assert seen(loader) == seen(plain)
    s3.proxy.replies.clear()
    assert seen(loader) == seen(plain)
    assert loader.stats()["fetched_bytes"] == 0
    assert [size for _, size in s3.proxy.replies] == [1, 1, 1]  # it asks each shard's version


def test_stats_tell_when_storage_is_the_limit(local, url, s3):
    slow, near = Loader(ImageShards(url, CROP), 48), Loader(ImageShards(local, CROP), 48)
    s3.proxy.delay = 0.7
    for loader in (slow, near):
        list(loader)
    assert (slow.stats()["storage_is_limit"], near.stats()["storage_is_limit"]) == (True, False)


def test_few_classes_in_a_ranks_batch_are_refused(tmp_path):
    dataset = ImageShards(numbered_shards(tmp_path / "sorted", 96, lambda n: n // 8), CROP)
    with pytest.raises(ValueError, match=r"about \d classes.*SyncBatchNorm"):
        next(iter(Loader(dataset, 8, world=World(5, 12))))
    for options in ({}, {"world": World(5, 12), "shuffle": "blocks"}):
        assert len(next(iter(Loader(dataset, 8, **options)))[0]) == 8
