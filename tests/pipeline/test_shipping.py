"""A batch arrives as it was sent, through one block."""

import os
import pickle
import weakref
from multiprocessing.reduction import ForkingPickler
from types import SimpleNamespace

import pytest
import torch
from torch.utils.data import default_collate
from torchvision import tv_tensors

from hvd_data.native.memory import BatchMemory
from hvd_data.pipeline.collating import collated
from hvd_data.pipeline.shipping import Shipment, Stowage


def shipped(value, memory):
    return pickle.loads(ForkingPickler.dumps(Shipment(value, memory)))


def test_tensors_keep_their_values_classes_and_formats():
    large = torch.randn(2, 3, 101, 77)
    sent = [
        *(large, large.to(memory_format=torch.channels_last), large[..., ::2], large[0, 0, :2]),
        *(large.bfloat16(), large > 0, large.to(torch.complex64).conj(), torch.tensor(3)),
        *(torch.empty(0, 4), torch.ones(1).expand(300, 300), large.clone().requires_grad_()),
        tv_tensors.Image(large),
        tv_tensors.BoundingBoxes([[1, 2, 3, 4]], format="XYWH", canvas_size=(9, 8)),
    ]
    held = shipped(SimpleNamespace(all=sent, again=large), BatchMemory())
    assert held.again is held.all[0]
    for ours, theirs in zip(held.all, sent, strict=True):
        assert (type(ours), vars(ours)) == (type(theirs), vars(theirs))
        assert (ours.dtype, ours.requires_grad) == (theirs.dtype, theirs.requires_grad)
        assert torch.equal(ours, theirs)
    assert held.all[1].stride() == sent[1].stride()
    assert held.all[0].untyped_storage().nbytes() == large.nbytes


def test_the_block_is_used_again_once_no_large_tensor_is_left(monkeypatch):
    memory, made, real = BatchMemory(), [], os.posix_fallocate
    monkeypatch.setattr(os, "posix_fallocate", lambda *given: made.append(real(*given)))

    def batch(value):
        return shipped(
            [torch.full((90_000 - value,), value) for _ in range(3)] + [torch.tensor([value])],
            memory,
        )

    picture, *_ = batch(1)
    label = batch(2)[-1]
    for value in range(3, 9):
        batch(value)
    assert len(made) == 2
    assert (picture.unique().tolist(), label.tolist()) == ([1], [2])


def test_keeping_the_masks_does_not_keep_the_pictures(monkeypatch):
    memory, sizes, real = BatchMemory(), [], os.posix_fallocate
    monkeypatch.setattr(
        os, "posix_fallocate", lambda *given: sizes.append(given[2]) or real(*given)
    )
    batch = torch.rand(4, 3, 200, 200), torch.ones(4, 200, 200, dtype=torch.uint8)
    masks = [shipped(batch, memory)[1] for _ in range(5)]
    assert sum(size > batch[0].nbytes for size in sizes) == 1
    assert all(torch.equal(one, batch[1]) for one in masks)


def stowed(samples, memory, batch_size):
    stowage = Stowage(memory, batch_size)
    value = collated([stowage.stowed(sample) for sample in samples])
    return pickle.loads(ForkingPickler.dumps(Shipment(value, memory, stowage)))


def sample_of(number, dtype=torch.float32):
    views = [torch.rand(3, 80, 90).to(dtype), torch.rand(90, 80, 3).permute(2, 0, 1)]
    mask = tv_tensors.Mask(torch.randint(9, (100, 100)))
    return views, {"mask": mask, "name": str(number), "few": torch.rand(4)}, number


@pytest.mark.parametrize("odd_one", [None, 0, 2])
@pytest.mark.parametrize("count", [3, 4])
def test_stowed_samples_arrive_as_default_collate_makes_them(count, odd_one):
    samples = [sample_of(n, torch.float64 if n == odd_one else torch.float32) for n in range(count)]
    (views, fields, numbers), expected = stowed(samples, BatchMemory(), 4), default_collate(samples)
    assert fields.pop("name") == expected[1].pop("name")
    torch.testing.assert_close([views, fields, numbers], expected, rtol=0, atol=0)
    assert type(fields["mask"]) is type(expected[1]["mask"])


def test_a_stowed_batch_is_not_copied_again_and_its_samples_are_let_go(monkeypatch):
    memory = BatchMemory()
    stowage, first = Stowage(memory, 2), torch.rand(3, 80, 90)
    value = collated([stowage.stowed(first), stowage.stowed(first + 1)])
    expected, gone = torch.stack([first, first + 1]), weakref.ref(first)
    del first
    monkeypatch.delattr(torch, "stack")
    assert gone() is None
    assert torch.equal(
        pickle.loads(ForkingPickler.dumps(Shipment(value, memory, stowage))), expected
    )


def test_a_worker_that_is_ahead_keeps_only_its_latest_blocks():
    memory = BatchMemory()
    held = [shipped(torch.full((90_000,), value), memory) for value in (1.0, 2.0, 3.0, 4.0, 5.0)]
    assert [one.unique().item() for one in held] == [1, 2, 3, 4, 5]
    del held
    assert len(memory._blocks) == 3
