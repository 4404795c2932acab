"""The core against torchvision: the same draws, and the same pictures."""

import warnings

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

from hvd_data.recipes.deblur.transform import DeblurTransform
from hvd_data.vision.compiler.pipelines import recognise
from hvd_data.vision.transforms.photometric import RandomRadiusBlur, RandomThresholdSolarize
from tests.native.pictures import picture
from tests.native.support import COLOUR, GEOMETRY, needs_core  # noqa: F401
from tests.vision.compiler.oracle import (
    check,
    check_many,
    torch_chooses_through_mkl,
    worst_difference,
)

SIDES = st.integers(1, 90) | st.sampled_from([1, 2, 32, 33, 400])
SIZES = SIDES | st.tuples(SIDES, SIDES)
SEEDS = st.integers(0, 2**32 - 1)
FILTERS = st.sampled_from(
    [InterpolationMode.BILINEAR, InterpolationMode.BICUBIC, InterpolationMode.LANCZOS]
)
WARP_FILTERS = ("nearest", "bilinear", "bicubic")
MARGINS = st.integers(0, 9)
CHANCES = st.sampled_from([0.0, 0.3, 0.5, 1.0])


def moves(api):
    return st.one_of(
        st.builds(api.CenterCrop, SIZES),
        st.builds(
            api.RandomCrop,
            SIZES,
            padding=st.none() | MARGINS | st.tuples(MARGINS, MARGINS) | st.tuples(*[MARGINS] * 4),
            pad_if_needed=st.booleans(),
            fill=st.sampled_from([0, 127, (10, 200, 90)]),
            padding_mode=st.sampled_from(["constant", "edge", "reflect", "symmetric"]),
        ),
        st.builds(
            api.Pad,
            MARGINS | st.tuples(MARGINS, MARGINS) | st.tuples(*[MARGINS] * 4),
            fill=st.sampled_from([0, 127, (10, 200, 90)]),
            padding_mode=st.sampled_from(["constant", "edge", "reflect", "symmetric"]),
        ),
        st.builds(api.Resize, st.tuples(SIDES, SIDES), st.just(InterpolationMode.NEAREST)),
        st.builds(api.RandomResizedCrop, SIZES, interpolation=st.just(InterpolationMode.NEAREST)),
        st.builds(api.RandomHorizontalFlip, CHANCES),
        st.builds(api.RandomVerticalFlip, CHANCES),
    )


def resizes(api):
    return st.one_of(
        st.builds(api.Resize, st.integers(1, 60) | st.tuples(SIDES, SIDES), FILTERS),
        st.builds(api.Resize, st.integers(20, 40), FILTERS, max_size=st.integers(41, 60)),
        st.builds(
            api.RandomResizedCrop,
            SIZES,
            scale=st.sampled_from([(0.08, 1.0), (0.9, 1.0), (1.0, 1.0), (2, 3)]),
            ratio=st.sampled_from([(3 / 4, 4 / 3), (1, 1), (0.2, 0.3), (2, 5)]),
            interpolation=FILTERS,
        ),
    )


def colours(api):
    strengths = st.sampled_from([0, 0.4, 0.8, (1.2, 1.9)])
    return st.one_of(
        st.builds(api.ColorJitter, strengths, strengths, strengths, st.sampled_from([0, 0.1, 0.5])),
        st.builds(api.RandomGrayscale, CHANCES),
        st.builds(
            api.GaussianBlur,
            st.sampled_from([1, 3, 23, (5, 9)]),
            st.sampled_from([(0.1, 2.0), 4.0]),
        ),
    )


def pillow_effects(api):
    return st.one_of(
        st.builds(api.RandomSolarize, st.sampled_from([0, 127.5, 192]), CHANCES),
        st.builds(api.RandomEqualize, CHANCES),
        st.builds(api.RandomInvert, CHANCES),
        st.builds(api.RandomAutocontrast, CHANCES),
        st.builds(api.RandomPosterize, st.integers(1, 8), CHANCES),
        st.builds(api.RandomAdjustSharpness, st.sampled_from([0, 0.5, 2, 10]), CHANCES),
        st.builds(api.Grayscale, st.just(3)),
        st.builds(RandomRadiusBlur, CHANCES, max_radius=st.sampled_from([0.1, 2.0, 12.0])),
        st.builds(RandomThresholdSolarize, CHANCES),
    )


def warps(api):
    shared = {
        "degrees": st.sampled_from([0, 10, 180, (90, 90), (-180, -180), (400, 500)]),
        "interpolation": st.sampled_from([InterpolationMode(name) for name in WARP_FILTERS]),
        "center": st.none() | st.tuples(MARGINS, MARGINS),
        "fill": st.sampled_from([0, 127, (10, 200, 90)]),
    }
    return st.builds(api.RandomRotation, expand=st.booleans(), **shared) | st.builds(
        api.RandomAffine,
        translate=st.sampled_from([None, (0.1, 0.3)]),
        scale=st.sampled_from([None, (0.5, 1.5)]),
        shear=st.sampled_from([None, 20, (-5, 5, 10, 30)]),
        **shared,
    )


def chains(api, steps):
    some = st.lists(steps, min_size=1, max_size=2)
    holders = st.builds(api.RandomApply, some, CHANCES)
    if api is v1 or not torch_chooses_through_mkl():
        holders |= st.builds(api.RandomChoice, some)
    return st.lists(steps | holders, min_size=1, max_size=3)


@pytest.mark.parametrize("api", [v1, v2])
class TestChains:
    @settings(max_examples=200)
    @given(data=st.data(), size=st.tuples(SIDES, SIDES), seed=SEEDS)
    def test_moving_pixels_is_exact(self, api, data, size, seed):
        check(data.draw(chains(api, moves(api))), size, seed, 0)

    @settings(max_examples=300)
    @given(data=st.data(), size=st.tuples(SIDES, SIDES), seed=SEEDS)
    def test_geometry(self, api, data, size, seed):
        check(data.draw(chains(api, resizes(api) | moves(api))), size, seed, GEOMETRY[1])

    @settings(max_examples=150)
    @given(data=st.data(), size=st.tuples(SIDES, SIDES), seed=SEEDS)
    def test_colour(self, api, data, size, seed):
        steps = data.draw(chains(api, colours(api) | moves(api)))
        check(steps, size, seed, COLOUR[1])

    @settings(max_examples=100)
    @given(data=st.data(), size=st.tuples(SIDES, SIDES), seed=SEEDS)
    def test_pillows_effects_are_exact(self, api, data, size, seed):
        check(data.draw(chains(api, pillow_effects(api) | moves(api))), size, seed, 0)

    @settings(max_examples=100)
    @given(data=st.data(), size=st.tuples(SIDES, SIDES), seed=SEEDS)
    def test_colour_on_tensors(self, api, data, size, seed):
        check([api.PILToTensor(), data.draw(colours(api))], size, seed, COLOUR[0])

    @settings(max_examples=150)
    @given(data=st.data(), size=st.tuples(SIDES, SIDES), seed=SEEDS)
    def test_warps(self, api, data, size, seed):
        # Pillow truncates, so at a whole grey level its own error of rounding decides.
        warp = data.draw(warps(api))
        check([warp], size, seed, 0.1 if warp.interpolation.value == "nearest" else GEOMETRY[0])

    @pytest.mark.parametrize("converted_first", [False, True])
    def test_resizing_tensors(self, api, converted_first):
        conversion = v1.ToTensor() if converted_first else api.PILToTensor()
        for seed in range(10):
            steps = [conversion, api.RandomResizedCrop(31), api.RandomHorizontalFlip()]
            pipeline = recognise(v1.Compose(steps))
            assert worst_difference(pipeline, [picture(80, 57)], seed) <= GEOMETRY[0]


@pytest.mark.parametrize("size", [(50, 100), (100, 50), (60, 64), (60, 65), (20, 70)])
def test_sharp_edges_are_clipped_in_pillows_order(size):
    noise = np.random.default_rng(0).integers(2, size=(*size[::-1], 3), dtype=np.uint8) * 255
    pipeline = recognise(v1.Resize((56, 56), InterpolationMode.LANCZOS))
    assert worst_difference(pipeline, [Image.fromarray(noise)], 0) < 0.05


def test_the_usual_crop_is_rarely_declined_and_never_different():
    pipeline, image = recognise(v1.RandomResizedCrop(8)), picture(50, 37)
    found = [worst_difference(pipeline, [image], seed) for seed in range(300)]
    assert found.count(None) <= 1
    assert max(filter(None, found), default=0) < 0.2


def test_what_torchvision_refuses_is_declined():
    for transform in (v1.RandomCrop(30), v2.RandomCrop(30), v1.GaussianBlur(41)):
        assert worst_difference(recognise(transform), [picture(20, 40)], 0) is None


def conversions():
    normalize = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        deprecated = v2.ToTensor()
    return [
        [v1.ToTensor(), v1.Normalize(**normalize, inplace=True)],
        [v1.PILToTensor(), v1.ConvertImageDtype(torch.float64), v1.Normalize(0.5, 0.5)],
        [deprecated, v2.Normalize(**normalize)],
        [v2.ToImage()],
        [v2.ToImage(), v2.ToDtype(torch.uint8, scale=True), v2.ToDtype(torch.float32)],
        [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(**normalize)],
        [v2.PILToTensor(), v2.ToDtype(torch.float16, scale=True)],
        [v2.RGB(), v2.ToImage(), v2.ToDtype(torch.bfloat16, scale=True), v2.ToPureTensor()],
    ]


@pytest.mark.parametrize("steps", conversions())
def test_conversions_are_exact(steps):
    pipeline = recognise(v2.Compose(steps))
    assert worst_difference(pipeline, [picture(45, 23)], 0) == 0


@settings(max_examples=150)
@given(
    size=st.tuples(st.integers(3, 70), st.integers(3, 70)),
    patch=st.sampled_from([None, 3, 16, 31]),
    kind=st.sampled_from(["plain", "augmented", "padded"]),
    levels=st.none() | st.integers(1, 5),
    rgb_range=st.sampled_from([255, 1]),
    seed=SEEDS,
)
def test_deblur_pairs(size, patch, kind, levels, rgb_range, seed):
    multiple = 4 if kind == "padded" else None
    transform = DeblurTransform(patch, kind == "augmented", multiple, levels, rgb_range)
    images = [picture(*size, seed), picture(*size, seed + 1)][: 1 if multiple else 2]
    found = worst_difference(recognise(transform, len(images)), images, seed)
    assert found is None if patch and patch > min(size) else found < 1e-3


def catalogue(api):
    """Each recognised transform, as people write it."""
    bilinear = InterpolationMode.BILINEAR
    both = [
        *(api.Resize(40), api.Resize(40, InterpolationMode.NEAREST), api.CenterCrop(70)),
        *(api.RandomResizedCrop(32), api.RandomHorizontalFlip(), api.RandomVerticalFlip()),
        *(api.RandomCrop(50, 4, padding_mode=mode) for mode in ("constant", "edge", "reflect")),
        *(api.Pad(5, 9), api.Pad((1, 2), padding_mode="symmetric")),
        *(api.RandomRotation(30), api.RandomRotation(30, bilinear, fill=99)),
        api.RandomAffine(15, (0.1, 0.1), (0.8, 1.2), 10),
        api.RandomAffine(15, shear=9, interpolation=bilinear, fill=(1, 2, 250)),
        *(api.ColorJitter(0.4, 0.4, 0.4, 0.1), api.RandomGrayscale(0.5), api.GaussianBlur(5)),
        *(api.Grayscale(), api.Grayscale(3), api.RandomInvert(), api.RandomPosterize(3)),
        *(api.RandomSolarize(99), api.RandomAutocontrast(), api.RandomEqualize()),
        api.RandomAdjustSharpness(2),
        api.RandomChoice([api.RandomInvert(), api.CenterCrop(9), api.Pad(1)], p=[3, 1, 0.5]),
    ]
    only_v2 = [
        v2.RandomChannelPermutation(),
        v2.RandomPhotometricDistort(),
        v2.RandomResize(20, 99),
    ]
    return both + only_v2 * (api is v2)


@pytest.mark.parametrize("on_tensor", [False, True], ids=["pillow", "tensor"])
@pytest.mark.parametrize("step", catalogue(v1) + catalogue(v2), ids=lambda s: type(s).__name__)
def test_no_ordinary_sample_is_declined(step, on_tensor):
    if isinstance(step, v2.RandomChoice) and torch_chooses_through_mkl():
        pytest.skip("this torch draws choices through MKL, so they stay in Python")
    check_many(v1.Compose([v1.PILToTensor()] * on_tensor + [step]), COLOUR, count=12)


@pytest.mark.parametrize("api", [v1, v2])
def test_one_channel_goes_on_through_the_chain(api):
    steps = [api.Grayscale(), api.RandomRotation(20, fill=7), api.ColorJitter(0.4, 0.4, 0.4, 0.1)]
    steps += [api.RandomResizedCrop(30), v1.ToTensor(), api.Normalize([0.5], [0.2])]
    check_many(api.Compose([*steps, api.RandomErasing(value="random")]), GEOMETRY, may_decline=1)


@pytest.mark.parametrize("mode", [InterpolationMode.NEAREST, InterpolationMode.NEAREST_EXACT])
def test_nearest_on_tensors_is_exact(mode):
    image, found = picture(74, 50), []
    for side in range(1, 150):
        pipeline = recognise(v2.Compose([v2.ToImage(), v2.Resize((side, 151 - side), mode)]))
        found.append(worst_difference(pipeline, [image], 0))
    assert found.count(0) >= (140 if mode is InterpolationMode.NEAREST_EXACT else 149)
    assert set(found) <= {0, None}
