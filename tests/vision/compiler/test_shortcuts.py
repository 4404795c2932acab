"""The shortcuts give torchvision's very results, from the same draws."""

import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

from hvd_data.vision.compiler.held import shortcuts_in

pytestmark = pytest.mark.skipif(
    not hasattr(v2.Transform, "make_params"), reason="this torchvision has no public steps"
)


def check(step, inputs, seed):
    results = []
    for around in (shortcuts_in(lambda: step), shortcuts_in(None)):
        torch.manual_seed(seed)
        with around():
            results.append([type(step) is step.__class__, *step(*inputs), torch.rand(1)])
    assert [one.pop(0) for one in results] == [False, True]
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize(
    "step", [v2.RandomIoUCrop(), v2.RandomIoUCrop(0.1, 0.8, 0.9, 1.1, trials=3)]
)
def test_iou_crop(step):
    for seed in range(60):
        torch.manual_seed(seed)
        height, width = torch.randint(20, 300, (2,)).tolist()
        points = torch.rand(seed % 5, 2, 2).sort(1).values * torch.tensor([width, height])
        rows = points.view(-1, 4).to(torch.int64 if seed % 7 == 0 else torch.float32)
        boxes = tv_tensors.BoundingBoxes(rows, format="XYXY", canvas_size=(height, width))
        check(step, (torch.rand(1, height, width), boxes), seed)


@pytest.mark.parametrize("kind", [v2.MixUp, v2.CutMix])
def test_mixing(kind):
    for seed in range(8):
        images = torch.randn(1 + seed, 3, 70, 90, dtype=torch.float64 if seed == 3 else None)
        kept = images.clone()
        check(kind(num_classes=9), (images, torch.arange(1 + seed)), seed)
        assert torch.equal(images, kept)
