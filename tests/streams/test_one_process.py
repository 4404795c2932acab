import io
import itertools
import json
import os
import pickle
import random
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import webdataset as wds
from datasets import interleave_datasets
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader, IterableDataset, get_worker_info
from torch.utils.data.datapipes.iter import IterableWrapper

from hvd_data import Loader, World
from tests.probes import alone, ranks
from tests.streams import sources
from tests.streams.sources import Divided, Endless, Plain, Shuffled, Stateful, Unseeded, numbers

SHARDS = [range(0, 9), range(9, 14), range(14, 27), range(27, 30)]


def listed(batches):
    return [(batch["n"] if isinstance(batch, dict) else batch).tolist() for batch in batches]


def saved(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def hugging_face_streams():
    plain = sources.hugging_face(*SHARDS)
    other = sources.hugging_face(range(100, 110), range(110, 115))
    return {
        "plain": plain,
        "shuffled": plain.shuffle(seed=3, buffer_size=8),
        "mapped": plain.map(lambda rows: {"n": rows["n"] * 2}, batched=True, batch_size=5),
        "interleaved": interleave_datasets([plain, other], [0.7, 0.3], seed=1),
    }


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("workers", [0, 3])
def test_the_batches_are_a_dataloaders(workers, drop_last):
    options = {"num_workers": workers, "drop_last": drop_last}
    expected = listed(DataLoader(Divided(range(25)), 4, **options))
    loader = Loader(Divided(range(25)), 4, **options)
    assert listed(loader) == listed(loader) == expected
    assert loader.epoch == 2
    assert loader.stats()["samples"] == sum(map(len, expected))


def test_no_workers_are_started_unasked():
    assert numbers(Loader(Plain(range(9)), 2)) == list(range(9))


def test_nothing_is_read_before_the_loop_asks():
    stream = Stateful(range(20))
    assert [stream.reads for _ in itertools.islice(alone(stream, 2), 3)] == [2, 4, 6]


def test_a_worker_init_fn_may_divide_the_stream():
    def divide(worker_id):
        dataset = get_worker_info().dataset
        assert isinstance(dataset, Plain)
        dataset.values = dataset.values[worker_id::2]

    loader = alone(Plain(range(12)), 2, num_workers=2, worker_init_fn=divide)
    assert sorted(numbers(loader)) == list(range(12))


@pytest.mark.parametrize("stream", [Plain(range(40)), Unseeded(range(10))])
def test_workers_that_repeat_each_other_are_refused(stream):
    with pytest.raises(RuntimeError, match=r"same samples.*get_worker_info"):
        list(alone(stream, 4, num_workers=2))


def test_a_constant_stream_is_not_taken_for_a_repeat():
    assert len(numbers(alone(Plain([7] * 10), 2, num_workers=2))) == 20


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 30), st.integers(1, 4), st.integers(1, 4), st.booleans())
def test_ranks_keep_every_size_th_sample_in_equal_steps(length, size, batch_size, drop_last):
    whole = length - length % (size * batch_size) if drop_last else length
    if not whole:
        return
    shares = list(map(listed, ranks(size, Plain(range(length)), batch_size, drop_last=drop_last)))
    assert len(set(map(len, shares))) == 1
    for rank, share in enumerate(shares):
        own, flat = list(range(rank, whole, size)), list(itertools.chain(*share))
        assert flat[: len(own)] == own
        assert len(flat) <= len(own) + 1


def test_draws_depend_on_the_seed_and_the_epoch_alone():
    loader = alone(Shuffled(range(12)), 4)
    first, second = listed(loader), listed(loader)
    assert first != second
    assert listed(alone(Shuffled(range(12)), 4)) == first
    assert listed(alone(Shuffled(range(12)), 4, seed=1)) != first


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("kind", [Shuffled, Stateful])
def test_a_state_resumes_at_every_step(kind, workers):
    def build():
        loader = alone(kind(range(13)), 3, num_workers=workers)
        loader.set_epoch(2)
        return loader

    loader = build()
    steps = [(batch.tolist(), saved(loader.state_dict())) for batch in loader]
    following = listed(loader)
    for done, (_, state) in enumerate(steps, 1):
        resumed = build()
        resumed.load_state_dict(state)
        assert listed(resumed) == [batch for batch, _ in steps[done:]]
    assert listed(resumed) == following


def test_a_dataset_with_a_state_is_not_read_again():
    loader = alone(Stateful(range(100)), 10)
    list(loader.stream(7))
    resumed = alone(Stateful(range(100)), 10)
    resumed.load_state_dict(loader.state_dict())
    assert numbers(resumed) == list(range(70, 100))
    assert resumed.dataset.reads == 30


def test_an_endless_stream_goes_on_where_it_stood():
    whole, loader = listed(alone(Endless(), 2).stream(9)), alone(Endless(), 2)
    first = listed(loader.stream(4))
    assert first + listed(pickle.loads(pickle.dumps(loader)).stream(5)) == whole


@pytest.mark.parametrize(
    ("stream", "change", "message"),
    [
        (Unseeded, {}, "does not give the 8 samples.*seed"),
        (Divided, {"num_workers": 1}, "num_workers=0, and this loader has.*num_workers=1"),
        (Divided, {"world": World(0, 2)}, "world size 1.*world size 2"),
    ],
)
def test_a_state_that_cannot_be_followed_is_refused(stream, change, message):
    loader, other = alone(stream(range(40)), 4), alone(stream(range(40)), 4, **change)
    list(loader.stream(2))
    other.load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match=message):
        next(iter(other))
    other.set_epoch(other.epoch + 1)
    assert numbers(other)


def test_stored_states_resume():
    stored = json.loads((Path(__file__).parents[1] / "fixtures/stream_states_v1.json").read_text())
    for kind in (Shuffled, Stateful):
        loader = alone(kind(range(13)), 3, num_workers=2)
        loader.load_state_dict(stored[kind.__name__]["state"])
        assert listed(loader) == stored[kind.__name__]["rest"]


def test_the_scripts_set_epoch_and_the_loaders_reach_each_other():
    class ByEpoch(IterableDataset):
        def set_epoch(self, epoch):
            self.first = epoch

        def __iter__(self):
            yield self.first

    loader = alone(ByEpoch())
    assert numbers(loader) + numbers(loader) == [0, 1]
    loader.dataset.set_epoch(7)
    assert numbers(loader) + numbers(loader) == [7, 8]


@pytest.mark.parametrize(
    "option", [{"shuffle": True}, {"sampler": [0]}, {"max_errors": 1}, {"fast": True}]
)
def test_what_a_stream_cannot_do_is_refused(option):
    with pytest.raises(ValueError, match=f"(?=.*stream)(?=.*{next(iter(option))})"):
        Loader(Plain(range(4)), 2, **option)


def test_a_stream_that_is_used_up_is_refused():
    stream = Plain([])
    stream.values = iter(range(4))
    loader = alone(stream, 2)
    assert numbers(loader) == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="no batch in epoch 1"):
        list(loader)


def test_a_read_that_never_returns_is_an_error():
    class Stuck(IterableDataset):
        def __iter__(self):
            yield time.sleep(60)

    with pytest.raises(RuntimeError, match="timeout"):
        list(alone(Stuck(), timeout=0.2))


def test_batches_are_finished_as_any_others():
    loader = alone(Plain(range(4)), 2, device="meta", batch_transform=lambda batch: batch[:1])
    assert [(batch.device.type, len(batch)) for batch in loader] == [("meta", 1)] * 2


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", ["plain", "shuffled", "mapped", "interleaved"])
def test_hugging_face_streams_give_and_resume_a_dataloaders_batches(name, workers):
    oracle = hugging_face_streams()[name]
    oracle.set_epoch(1)
    expected = listed(DataLoader(oracle, 4, num_workers=workers))
    loader = alone(hugging_face_streams()[name], 4, num_workers=workers)
    loader.set_epoch(1)
    steps = [(batch["n"].tolist(), saved(loader.state_dict())) for batch in loader]
    assert [batch for batch, _ in steps] == expected
    for done in range(1, len(steps), 3 if workers else 1):
        resumed = alone(hugging_face_streams()[name], 4, num_workers=workers)
        resumed.load_state_dict(steps[done - 1][1])
        assert listed(resumed) == expected[done:]


@pytest.mark.parametrize("size", [2, 3, 5])
@pytest.mark.parametrize("name", ["plain", "shuffled"])
def test_hugging_face_streams_are_divided_once(name, size):
    from datasets.distributed import split_dataset_by_node

    stream = hugging_face_streams()[name]
    shares = list(map(numbers, ranks(size, stream, 4)))
    assert sorted(itertools.chain(*shares)) == list(range(30))
    own = split_dataset_by_node(stream, 1, size)
    assert numbers(alone(own, 4, world=World(1, size))) == shares[1]


def test_a_webdataset_pipeline_learns_its_rank(tmp_path):
    urls = sources.write_tars(tmp_path, *SHARDS)
    for workers in (0, 2):
        pipeline = sources.web_pipeline(urls, wds.split_by_node, wds.split_by_worker)
        copies = [pickle.loads(pickle.dumps(pipeline)) for _ in range(2)]
        loaders = [
            alone(one, None, num_workers=workers, world=World(rank, 2))
            for rank, one in enumerate(copies)
        ]
        assert sorted(itertools.chain(*map(numbers, loaders))) == list(range(30))
    assert "RANK" not in os.environ
    with pytest.raises(ValueError, match="split_by_worker"):
        alone(sources.web_pipeline(urls), None, num_workers=2)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stream_that_seeds_itself_keeps_its_draws(workers):
    class Split(IterableDataset):
        def __iter__(self):
            random.seed(42)
            kept = (number for number in range(60) if random.random() < 0.7)
            worker = get_worker_info()
            yield from itertools.islice(kept, worker and worker.id, None, max(workers, 1))

    expected = listed(DataLoader(Split(), 4, num_workers=workers))
    assert listed(alone(Split(), 4, num_workers=workers)) == expected


def test_a_state_holds_the_draws_of_a_dataset_that_is_not_read_again():
    class Noisy(Stateful):
        def __iter__(self):
            return (
                random.random() + np.random.randn() + torch.rand(()) for _ in super().__iter__()
            )

    loader, resumed = alone(Noisy(range(12)), 3), alone(Noisy(range(12)), 3)
    steps = [(batch.tolist(), saved(loader.state_dict())) for batch in loader]
    resumed.load_state_dict(steps[0][1])
    assert listed(resumed) == [batch for batch, _ in steps[1:]]


def test_a_loader_that_is_built_anew_gives_another_epoch():
    for stream in (Shuffled(range(17)), hugging_face_streams()["shuffled"]):
        assert numbers(Loader(stream, 4)) != numbers(Loader(stream, 4))


@pytest.mark.parametrize("name", ["plain", "shuffled"])
def test_what_hugging_face_skips_stays_out(name):
    stream = hugging_face_streams()[name]
    rest, loaders = [row["n"] for row in stream.skip(10)], ranks(2, stream.skip(10), 5)
    for _ in range(2):
        assert sorted(itertools.chain(*map(numbers, loaders))) == sorted(rest)


def test_a_hugging_face_streams_own_state_is_followed_or_refused():
    stream, other = (hugging_face_streams()["plain"] for _ in range(2))
    list(itertools.islice(alone(stream, 4), 2))
    other.load_state_dict(stream.state_dict())
    assert numbers(alone(other, 4)) == list(range(8, 30))
    with pytest.raises(ValueError, match="state of its own"):
        list(alone(other, 4, world=World(0, 2)))


def test_a_data_pipe_is_divided_among_workers():
    pipe = IterableWrapper(range(20)).shuffle().sharding_filter()
    assert sorted(numbers(alone(pipe, 4, num_workers=2))) == list(range(20))


def test_a_seeded_webdataset_pipeline_resumes_in_a_later_epoch(tmp_path):
    def build():
        stages = wds.SimpleShardList(urls), wds.tarfile_to_samples(), wds.detshuffle(10, 5)
        return alone(wds.DataPipeline(*stages, wds.decode(), wds.to_tuple("cls")), 5)

    urls = sources.write_tars(tmp_path, *SHARDS)
    whole, loader, resumed = numbers(build().stream(12)), build(), build()
    list(loader.stream(8))
    resumed.load_state_dict(loader.state_dict())
    assert numbers(resumed) == whole[40:]
