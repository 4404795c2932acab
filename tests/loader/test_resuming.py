import io
import json
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import BatchSampler, DistributedSampler, RandomSampler, Subset

from hvd_data import ClassStratifiedSampler, ImageFolder, Loader, ShardedSampler, World
from tests.probes import Draws, alone, indices, interleave, ranks

LENGTH, WIDTH = 30, 12
FIXTURE = Path(__file__).parent.parent / "fixtures" / "states_v1.json"


class Grouped(BatchSampler):
    """Not torch's own, which a loader takes apart."""


# What to pass for a rank of a world. The first five give the same steps at every size.
KINDS = {
    "sharded": lambda rank, size: {"global_batch_size": WIDTH},
    "dropped": lambda rank, size: {"batch_size": WIDTH // size, "drop_last": True},
    "weighted": lambda rank, size: {"global_batch_size": WIDTH, "weights": range(LENGTH)},
    "evaluation": lambda rank, size: {"global_batch_size": WIDTH, "mode": "val", "shard": True},
    "our sampler": lambda rank, size: {
        "batch_size": WIDTH // size,
        "sampler": ShardedSampler(range(LENGTH), size, rank, seed=9),
    },
    "stratified": lambda rank, size: {
        "batch_sampler": ClassStratifiedSampler(Draws(LENGTH), size, rank, 2, 2, epochs=2)
    },
    "sampler": lambda rank, size: {
        "batch_size": 4,
        "sampler": DistributedSampler(range(LENGTH), size, rank),
    },
    "batch sampler": lambda rank, size: {
        "batch_sampler": Grouped(RandomSampler(range(LENGTH)), 8, drop_last=False)
    },
}


def job(kind, size, workers=0):
    options = (KINDS[kind](rank, size) | {"world": World(rank, size)} for rank in range(size))
    return [Loader(Draws(LENGTH), seed=3, num_workers=workers, **own) for own in options]


def run(loaders, passes, streamed=None):
    """Each step's global batch, and the state taken with that batch in hand."""
    steps = []
    for _ in range(passes):
        sources = [loader if streamed is None else loader.stream(streamed) for loader in loaders]
        for batches in zip(*sources, strict=True):
            states = [loader.state_dict() for loader in loaders]
            assert states == states[:1] * len(loaders)
            steps.append((interleave(batches), states[0]))
    return steps


def through_a_checkpoint(state):
    assert len(json.dumps(state)) < 1000
    file = io.BytesIO()
    torch.save(json.loads(json.dumps(state)), file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def assert_resumes_at_every_step(make, make_resumed, streaming):
    steps = len(make()[0])
    whole = run(make(), 1, 2 * steps) if streaming else run(make(), 2)
    assert len(whole) == 2 * steps
    for done, (_, state) in enumerate(whole, 1):
        resumed = make_resumed()
        for loader in resumed:
            loader.load_state_dict(through_a_checkpoint(state))
            assert loader.state_dict() == state
        passes = 2 - (done - 1) // steps
        rest = run(resumed, 1, 2 * steps - done) if streaming else run(resumed, passes)
        assert rest == whole[done:]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_stopping_at_any_step_changes_nothing(kind, streaming):
    size, workers = (2, 1 - streaming) if list(KINDS).index(kind) < 5 else (3, 0)
    assert_resumes_at_every_step(lambda: job(kind, 3), lambda: job(kind, size, workers), streaming)


@given(st.integers(2, 50), st.tuples(*[st.integers(1, 5)] * 4), st.integers(1, 8))
def test_another_batch_size_finishes_the_epoch_exactly(length, settings, stop):
    size, batch, new_size, new_batch = settings
    before = run(ranks(size, Draws(length), batch), 1)[:stop]
    resumed = ranks(new_size, Draws(length), new_batch)
    for loader in resumed:
        loader.load_state_dict(before[-1][1])
    seen = [row for rows, _ in before + run(resumed, 1) for row in rows]
    assert seen[:length] == next(iter(alone(Draws(length), length))).tolist()
    assert len(seen) - length < max(size, new_size)
    assert {loader.epoch for loader in resumed} == {1}


def test_the_last_batch_ends_the_epoch_even_if_a_smaller_batch_would_fit():
    state = run([alone(Draws(11), 4, drop_last=True)], 1)[-1][1]
    resumed = alone(Draws(11), 2, drop_last=True)
    resumed.load_state_dict(state)
    assert (resumed.epoch, list(resumed), resumed.epoch) == (0, [], 1)


def test_a_stratified_loader_keeps_its_step_at_another_size():
    resumed = job("stratified", 2)
    for loader in resumed:
        loader.load_state_dict(run(job("stratified", 3), 1)[0][1])
    assert run(resumed, 1) == run(job("stratified", 2), 1)[1:]


def test_no_skipped_sample_is_read():
    loader = alone(Draws(10**12), 4)
    loader.load_state_dict({**loader.state_dict(), "epoch": 90, "position": 10**12 - 6})
    assert indices(loader) == loader.dataset.reads
    assert len(loader.dataset.reads) == 6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 8}, "another seed: it has 8, and this loader has 0"),
        ({"length": 13}, "another dataset: it has 13 samples, and this loader has 12"),
        ({"order": "sequential"}, "another order"),
        ({"version": 2}, "version 2, which is newer"),
        ({"version": "1"}, "damaged: version='1'"),
        ({"format": "other"}, "not a loader's state"),
        ({"position": 13}, "position=13"),
        ({"position": -1}, "position=-1"),
        ({"epoch": 1.5}, "epoch=1.5"),
        ({"epoch": True}, "epoch=True"),
        ({"ended": None}, "ended=None"),
    ],
)
def test_a_wrong_state_is_refused_and_changes_nothing(change, message):
    loader = alone(Draws(12), 3)
    list(loader.stream(5))
    before = loader.state_dict()
    with pytest.raises(ValueError, match=message):
        loader.load_state_dict({**before, "epoch": 4, **change})
    assert loader.state_dict() == before


def test_a_state_with_any_field_missing_is_refused():
    loader = alone(Draws(12), 3)
    state = loader.state_dict()
    for damaged in [None, [], *({k: v for k, v in state.items() if k != key} for key in state)]:
        with pytest.raises(ValueError, match="damaged"):
            loader.load_state_dict(damaged)


def test_a_foreign_sampler_refuses_another_size():
    with pytest.raises(ValueError, match=r"world size 3.*world size 2"):
        job("sampler", 2)[0].load_state_dict(job("sampler", 3)[0].state_dict())


def folder(root, names="abcd"):
    (root / "class").mkdir(parents=True)
    for name in names:
        Image.new("RGB", (2, 2)).save(root / "class" / f"{name}.png")
    return ImageFolder(root)


def test_a_moved_folder_is_the_same_dataset_but_other_files_are_not(tmp_path):
    original = folder(tmp_path / "here")
    state = alone(original, 2).state_dict()
    alone(folder(tmp_path / "moved"), 2).load_state_dict(state)
    with pytest.raises(ValueError, match="another dataset"):
        alone(folder(tmp_path / "other", "abce"), 2).load_state_dict(state)
    with pytest.raises(ValueError, match="another dataset"):
        alone(Subset(original, [0, 1])).load_state_dict(
            alone(Subset(original, [0, 2])).state_dict()
        )


def golden_loaders(root):
    """The loaders of the fixture. Foreign samplers keep their order only as far as torch does."""
    loaders = {kind: job(kind, 3)[1] for kind in list(KINDS)[:6]}
    loaders["sampler"] = alone(Draws(LENGTH), 4, sampler=list(range(LENGTH))[::-1])
    loaders["batch sampler"] = alone(Draws(LENGTH), batch_sampler=[[3, 1], [4], [1, 5]])
    loaders["past the sorted lengths"] = alone(Draws(1025), 4)
    loaders["a billion"] = alone(Draws(10**9), 4, seed=2**63)
    loaders["substitutes"] = alone(Draws(8, bad=[1, 6]), 3, max_errors=2)
    pictures = folder(root)
    pictures.transform = lambda image: torch.randint(2**24, (4,))
    loaders["folder"] = alone(Subset(pictures, [3, 0, 1]), 1, collate_fn=lambda s: s[0][0][None])
    return loaders


@pytest.mark.filterwarnings("ignore:Sample")
def test_released_states_resume_the_same_samples_and_draws(tmp_path):
    """The fixture stands for users' checkpoints: never regenerate it."""
    fixture, loaders = json.loads(FIXTURE.read_text()), golden_loaders(tmp_path)
    assert fixture.keys() == loaders.keys()
    for name, loader in loaders.items():
        loader.load_state_dict(fixture[name]["state"])
        assert [batch.tolist() for batch in loader.stream(3)] == fixture[name]["batches"], name
