"""Whole augmentation policies, erasing and presets, against torchvision and timm themselves."""

import pytest
import torch
import torchvision
from timm.data import create_transform
from torchvision import transforms as v1
from torchvision.transforms import AutoAugmentPolicy, InterpolationMode, v2

from hvd_data.vision.compiler.obstacles import Unrecognised
from hvd_data.vision.compiler.pipelines import recognise
from hvd_data.vision.compiler.self_check import self_check
from tests.native.pictures import picture
from tests.native.support import COLOUR, GEOMETRY, needs_core  # noqa: F401
from tests.vision.compiler.oracle import check_many, worst_difference

APIS = pytest.mark.parametrize("api", [v1, v2], ids=["v1", "v2"])
NORMALISE = v1.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
POLICIES = {
    "trivial": lambda api, **more: api.TrivialAugmentWide(**more),
    "rand": lambda api, **more: api.RandAugment(**more),
    "strong": lambda api, **more: api.RandAugment(3, 6, 8, **more),
    **{p.value: lambda api, p=p, **more: api.AutoAugment(p, **more) for p in AutoAugmentPolicy},
}


@APIS
@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    "more", [{}, {"interpolation": InterpolationMode.BILINEAR, "fill": [9, 99, 199]}], ids=len
)
def test_policies_on_pillow_images(api, policy, more):
    check_many(POLICIES[policy](api, **more), (0.05, 0.5), count=60)


@APIS
@pytest.mark.parametrize("policy", ["trivial", "rand", "imagenet"])
@pytest.mark.parametrize("mode", [InterpolationMode.NEAREST, InterpolationMode.BILINEAR])
def test_policies_on_tensors(api, policy, mode):
    steps = [api.PILToTensor(), POLICIES[policy](api, interpolation=mode)]
    check_many(api.Compose(steps), COLOUR, count=60, may_decline=2)


def test_a_shift_that_float32_might_round_either_way_is_declined():
    pipeline = recognise(v1.RandAugment(8, magnitude=30))
    found = [worst_difference(pipeline, [picture(331, 20)], seed) for seed in range(12)]
    assert None in found
    assert max(one for one in found if one is not None) < 0.5


@APIS
@pytest.mark.parametrize("value", [0, 0.5, (0.1, 0.2, 0.9), "random"], ids=str)
@pytest.mark.parametrize("place", [1, 2])
def test_erasing_before_and_after_normalising(api, value, place):
    steps = [v1.ToTensor(), NORMALISE]
    steps.insert(place, api.RandomErasing(0.8, value=value))
    check_many(api.Compose(steps), (1e-4, 1e-3) if value == "random" else (0, 0), count=12)


def test_erasing_bytes_twice_and_in_half_precision():
    erasings = [v2.RandomErasing(1, value=200), v2.RandomErasing(1, (0.9, 1), (1, 3))]
    for ending in ([], [v2.ToDtype(torch.float16, scale=True)]):
        check_many(v2.Compose([v2.ToImage(), *erasings, *ending]), (0, 0), count=12)


def test_nothing_but_conversions_may_follow_erasing():
    with pytest.raises(Unrecognised, match="erasing before it"):
        recognise(v1.Compose([v1.ToTensor(), v1.RandomErasing(), v1.RandomHorizontalFlip()]))


@pytest.mark.parametrize(
    "weights",
    [
        torchvision.models.ResNet50_Weights.DEFAULT,
        torchvision.models.EfficientNet_B0_Weights.DEFAULT,
        torchvision.models.segmentation.FCN_ResNet50_Weights.DEFAULT,
        torchvision.models.detection.FasterRCNN_ResNet50_FPN_Weights.DEFAULT,
    ],
    ids=str,
)
def test_the_transforms_of_pretrained_weights(weights):
    check_many(weights.transforms(), GEOMETRY, count=2)


@pytest.mark.parametrize(
    "settings",
    [
        {"is_training": False, "interpolation": "bicubic"},
        {"is_training": False, "crop_mode": "squash", "normalize": False},
        {"interpolation": "random", "re_prob": 0.9, "re_count": 3},
        {"color_jitter_prob": 0.8, "grayscale_prob": 0.2, "gaussian_blur_prob": 0.5},
        {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"},
        {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic", "re_prob": 1},
        {"auto_augment": "rand-m15-mmax20-n3-p1-mstd101", "interpolation": "random"},
        {"auto_augment": "original"},
        {"auto_augment": "v0-mstd0.5", "interpolation": "nearest"},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_timm(settings):
    # Equalize divides by the area over 255: on a tiny picture one rounded pixel can shift them all.
    transform = create_transform(96, **{"is_training": True, **settings})
    check_many(transform, COLOUR, count=80 if "auto_augment" in settings else 20)
    assert self_check(recognise(transform)) == [(96, 96)]


@pytest.mark.parametrize(
    "step",
    [
        v2.RandomShortestSize([31, 57, 120], 150),
        v2.RandomShortestSize(40, interpolation=v1.InterpolationMode.HAMMING),
        v2.ScaleJitter((90, 70), (0.3, 1.7), interpolation=v1.InterpolationMode.BOX),
        v2.RandomZoomOut((123, 117, 104), (1.1, 3.3), p=0.8),
    ],
    ids=lambda step: type(step).__name__,
)
def test_the_detection_presets_steps(step):
    check_many(step, (0.1, 0.5), count=60)
