"""`device`, `channels_last` and `batch_transform`."""

import collections
import dataclasses
import random

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, TensorDataset, default_collate
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from hvd_data import ImageFolder, ImageList, Loader
from hvd_data.pipeline import as_bytes, finish
from hvd_data.pipeline.device import Copier
from hvd_data.transforms import MultiView
from tests.native.support import (  # noqa: F401
    assert_close,
    augmenting,
    both_paths,
    make_folder,
    needs_core,
)
from tests.probes import Draws, alone, indices

NORMALISE = v1.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
Pair = collections.namedtuple("Pair", ["first", "second"])


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return make_folder(tmp_path_factory.mktemp("finishing"))


def normalised(*more):
    return v1.Compose([augmenting(), NORMALISE, *more])


@pytest.fixture
def crossed(monkeypatch):
    """Takes the CPU for a device across a bus, and lists the types of what is sent there."""
    sent, start = [], Copier.start
    monkeypatch.setattr(as_bytes, "is_across_a_bus", lambda device: device is not None)
    monkeypatch.setattr(
        Copier, "start", lambda self, batch: sent.append(batch.value) or start(self, batch)
    )
    return sent


@pytest.mark.parametrize(
    "transform",
    [
        normalised(),
        normalised(v1.RandomErasing(1, value="random"), v1.RandomErasing(1, value=[1, 2, 3])),
        v1.Compose([v1.CenterCrop((9, 11)), v1.PILToTensor()]),
        v1.Compose([augmenting(), v1.ConvertImageDtype(torch.float16)]),
        MultiView(augmenting(), augmenting(v1.Grayscale(), size=7)),
    ],
)
def test_channels_last_is_written_directly(root, transform, monkeypatch):
    dataset = ImageFolder(root, transform)
    ours, general = both_paths(dataset, channels_last=True)
    converted = list(general)
    monkeypatch.setattr(finish, "_in_channels_last", lambda leaf: leaf)
    direct = list(ours)
    assert_close(direct, list(Loader(dataset, 4, seed=0)), (0, 0))
    for images, _ in (*direct, *converted):
        for view in images if isinstance(images, list) else [images]:
            assert view.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("mix", [v2.MixUp(num_classes=2), v2.CutMix(num_classes=2)], ids=repr)
def test_mixing_stays_on_the_fast_path_and_draws_as_a_collate_fn(root, mix):
    dataset, state = ImageFolder(root, augmenting()), torch.get_rng_state()
    ours = Loader(dataset, 4, seed=0, batch_transform=mix, fast=True)
    theirs = alone(dataset, 4, fast=False, collate_fn=lambda rows: mix(default_collate(rows)))
    for _ in range(2):
        assert_close(list(ours), list(theirs))
    assert torch.equal(torch.get_rng_state(), state)


def test_a_batch_transforms_draws_resume_and_it_may_change_between_epochs():
    def draws(batch):
        return random.random(), np.random.rand(), torch.rand(()).item()

    loader = alone(Draws(12), 3, batch_transform=draws)
    seen, states = zip(*((batch, loader.state_dict()) for batch in loader.stream(8)), strict=True)
    assert len(set(seen)) == 8
    loader.load_state_dict(states[2])
    assert tuple(loader.stream(5)) == seen[3:]
    loader.batch_transform = None
    assert sorted(indices(loader)) == list(range(12))


def test_a_subclasss_own_attributes_of_those_names_are_left_alone():
    class Own(Loader):
        def __init__(self):
            self.device, self.batch_transform = "tpu", "mine"
            super().__init__(range(4), 4, mode="val", num_workers=0)

    loader = Own()
    assert (next(iter(loader)).tolist(), loader.device) == ([0, 1, 2, 3], "tpu")


@dataclasses.dataclass(frozen=True)
class Held:
    value: object


class Movable:
    def __init__(self, tensor):
        self.tensor = tensor

    def to(self, device):
        return Movable(self.tensor.to(device))


def test_nested_batches_reach_the_device_before_the_batch_transform():
    def nest(rows):
        one = torch.tensor(rows)
        boxes = tv_tensors.BoundingBoxes([[0, 0, 1, 1]], format="XYXY", canvas_size=(5, 6))
        return collections.OrderedDict(
            a=[one, ("x", Pair(one, None))], b=Held(boxes), c=Movable(one)
        )

    loader = alone(
        range(4), 4, collate_fn=nest, device="meta", batch_transform=lambda b: (b, b["a"][0].device)
    )
    ((batch, seen_on),) = loader
    (one, (text, pair)), boxes = batch["a"], batch["b"].value
    assert (
        {t.device.type for t in (one, pair.first, boxes, batch["c"].tensor)}
        == {seen_on.type}
        == {"meta"}
    )
    assert (type(batch), text, pair.second, boxes.canvas_size) == (
        collections.OrderedDict,
        "x",
        None,
        (5, 6),
    )


@pytest.mark.parametrize("channels_last", [False, True])
def test_bytes_cross_and_the_device_gives_the_cpus_values(root, crossed, channels_last):
    paths = [*sorted(root.glob("*/*")), root / "absent.png"]  # whose substitute Python reads
    views = MultiView(normalised(), v1.Compose([v1.CenterCrop(5), v1.PILToTensor()]))
    dataset = ImageList(paths, np.arange(13.0), views)
    options = {"max_errors": 1, "fast": True, "channels_last": channels_last}
    with pytest.warns(UserWarning, match="absent.png"):
        ours, theirs = [
            list(Loader(dataset, 4, seed=0, device=to, **options)) for to in ("cpu", None)
        ]
    assert {images.dtype for views, _ in crossed for images in views} == {torch.uint8}
    torch.testing.assert_close(ours, theirs, rtol=0, atol=2e-6, check_stride=True)


def test_floats_cross_where_bytes_would_not_do(root, crossed):
    erasing = ImageFolder(root, normalised(v1.RandomErasing(1)))
    unlike = ConcatDataset([ImageFolder(root, normalised()), ImageFolder(root, augmenting())])
    for dataset in (erasing, unlike):
        ours, theirs = (
            list(Loader(dataset, 4, seed=0, device=to, fast=True)) for to in ("cpu", None)
        )
        assert_close(ours, theirs, (0, 0))
    assert {images.dtype for images, _ in crossed} == {torch.float32}


def test_copying_ahead_moves_neither_the_state_nor_an_error(crossed):
    loader = alone(Draws(12, bad=[7]), 3, shuffle=False, device="cpu")
    batches = iter(loader)
    assert (indices([next(batches)]), len(crossed)) == ([0, 1, 2], 2)
    assert indices([next(batches)]) == [3, 4, 5]
    assert loader.state_dict()["position"] == 6
    with pytest.raises(OSError, match="Sample 7"):
        next(batches)
    assert indices(batches) == [9, 10, 11]


def test_a_batch_that_is_left_out_whole_is_skipped():
    loader = alone(
        Draws(3, bad=[1]), 1, mode="val", max_errors=1, device="cpu", batch_transform=abs
    )
    with pytest.warns(UserWarning, match="left out"):
        assert indices(loader) == [0, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"device": "gpu"}, 'device=\'gpu\' is unknown.*Pass "cpu", "cuda"'),
        ({"device": "cuda:99"}, r"'cuda:99', but torch sees \d+ GPUs"),
        ({"device": 1.5}, "device=1.5"),
        ({"batch_transform": [abs]}, "batch_transform=.*cannot be called"),
        ({"channels_last": "yes"}, "channels_last='yes'"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        alone(range(4), 2, **arguments)


needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")


@needs_gpu
@pytest.mark.parametrize("fast", [True, False])
def test_batches_on_a_busy_gpu_are_the_cpus(root, fast):
    dataset, busy = ImageFolder(root, normalised()), torch.rand(4096, 4096, device="cuda")
    copies = []
    for batch in Loader(dataset, 4, seed=0, device="cuda", channels_last=True, fast=fast).stream(
        30
    ):
        for _ in range(10):
            busy @ busy  # so that the clone waits its turn while the loader goes on
        copies.append([field.clone() for field in batch])
    expected = list(Loader(dataset, 4, seed=0, fast=fast).stream(30))
    torch.testing.assert_close(copies, expected, rtol=0, atol=2e-6, check_device=False)


def sparse_and_held(rows):
    dense = torch.tensor(rows)
    return torch.diag(dense).to_sparse(), torch.diag(dense).to_sparse_csr(), Held(dense)


@needs_gpu
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("device", [None, "cuda:0"])
def test_sparse_tensors_and_dataclasses_on_their_way_to_a_gpu(device, workers):
    options = {"num_workers": workers, "pin_memory": True, "device": device}
    batches = list(Loader(range(8), 4, mode="val", collate_fn=sparse_and_held, **options))
    for (coo, csr, held), rows in zip(batches, torch.arange(8).split(4), strict=True):
        assert {coo.is_cuda, csr.is_cuda, held.value.is_cuda} == {device is not None}
        assert device or held.value.is_pinned()
        for found in (coo.to_dense().diag(), csr.to_dense().diag(), held.value):
            assert found.tolist() == rows.tolist()


@needs_gpu
@pytest.mark.parametrize("device", [None, "cpu", "cuda:0"])
def test_a_dataset_that_is_on_the_gpu_already(device):
    rows = torch.arange(12.0, device="cuda").reshape(6, 2)
    for dataset in (TensorDataset(rows), [(row,) for row in rows]):
        batches = [batch for (batch,) in Loader(dataset, 2, mode="val", device=device)]
        assert {batch.is_cpu for batch in batches} == {device == "cpu"}
        assert torch.cat(batches).tolist() == rows.tolist()


@needs_gpu
def test_a_batch_transforms_draws_on_a_gpu_resume():
    def draws(batch):
        return torch.rand((), device=batch.device).item()

    loader = alone(range(12), 3, device="cuda:0", batch_transform=draws)
    seen, states = zip(*((batch, loader.state_dict()) for batch in loader.stream(6)), strict=True)
    loader.load_state_dict(states[1])
    assert (len(set(seen)), tuple(loader.stream(4))) == (6, seen[2:])
