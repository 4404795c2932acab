"""Workers collate as torch does, into memory that is reused only once nobody has it."""

import collections
import itertools
import os

import pytest
import torch
from torch.utils.data import DataLoader
from torchvision import tv_tensors

from tests.probes import alone

SIDE = 400  # two such pictures pass the size from which memory is reused
Pair = collections.namedtuple("Pair", "image label")


def picture(number, dtype=torch.float32):
    return (torch.arange(3 * SIDE * SIDE).view(3, SIDE, SIDE) % 50 + number).to(dtype)


FORMS = {
    "alone": picture,
    "tuple": lambda n: (picture(n), n, str(n)),
    "views": lambda n: ([picture(n), picture(n + 1, torch.bfloat16)], 0.5),
    "dict": lambda n: {"image": tv_tensors.Image(picture(n)), "meta": {"name": str(n)}},
    "named": lambda n: Pair(picture(n), n),
    "strided": lambda n: picture(n).permute(1, 2, 0),
    "mixed types": lambda n: picture(n, torch.int32 if n % 2 else torch.float32),
}


def described(batch):
    if isinstance(batch, torch.Tensor):
        return type(batch), batch.dtype, batch.stride(), batch.flatten()[::997].tolist()
    if isinstance(batch, dict):
        return {key: described(value) for key, value in batch.items()}
    return (type(batch), [*map(described, batch)]) if isinstance(batch, list | tuple) else batch


@pytest.mark.parametrize("form", FORMS)
def test_batches_are_torchs(form):
    samples = [FORMS[form](number) for number in range(5)]
    ours = alone(samples, 2, num_workers=1, shuffle=False)
    assert [*map(described, ours)] == [*map(described, DataLoader(samples, 2, num_workers=1))]


def numbered(count):
    return alone(
        [picture(0)[:, :1, :1].expand(3, SIDE, SIDE) + n for n in range(count)],
        2,
        num_workers=1,
        shuffle=False,
        persistent_workers=True,
    )


def blocks_of(batch):
    with open("/proc/self/maps") as maps:
        rows = [line.split() for line in maps if "hvd-data-batch" in line]
    spans = {row[4]: [int(end, 16) for end in row[0].split("-")] for row in rows}
    return {inode for inode, (start, end) in spans.items() if start <= batch.data_ptr() < end}


def test_dropped_batches_lend_their_memory_to_later_ones():
    assert 1 <= len(set().union(*map(blocks_of, numbered(60)))) <= 15


@pytest.mark.parametrize("keep", [lambda b: b, lambda b: b[1], lambda b: b.numpy()[1:]])
def test_whatever_refers_to_a_batch_keeps_it(keep):
    loader = numbered(40)
    kept = [keep(batch) for batch in itertools.chain(loader, loader)]
    assert [int(one.max()) for one in kept] == 2 * list(range(1, 40, 2))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("keeper", ["parent", "child"])
def test_a_batch_outlives_its_copy_in_a_fork(keeper):
    batches = iter(numbered(40))
    batch = next(batches).numpy()
    read, write = os.pipe()
    if (child := os.fork()) == 0:
        if keeper == "parent":
            del batch
            os._exit(0)
        os.read(read, 1)
        os._exit(int(batch.max() != 1))
    if keeper == "parent":
        os.waitpid(child, 0)
        collections.deque(batches, 0)
        assert batch.max() == 1
    else:
        del batch
        collections.deque(batches, 0)
        os.write(write, b"!")
        assert os.waitpid(child, 0)[1] == 0
    os.close(read), os.close(write)
