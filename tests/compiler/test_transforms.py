"""The core against torchvision: the same draws, and the same pictures."""

import warnings

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

from hvd_data.compiler.pipelines import recognise_deblur, recognise_single
from hvd_data.images.deblur import DeblurTransform
from hvd_data.images.photometric import RandomRadiusBlur, RandomThresholdSolarize
from hvd_data.native.core import Status
from hvd_data.native.program import images_in, skip_draws
from hvd_data.native.request import Rendering
from tests.native.pictures import picture
from tests.native.support import COLOUR, GEOMETRY, difference, needs_core, render  # noqa: F401

SIDES = st.integers(1, 90) | st.sampled_from([1, 2, 32, 33, 400])
SIZES = SIDES | st.tuples(SIDES, SIDES)
SEEDS = st.integers(0, 2**32 - 1)
FILTERS = st.sampled_from(
    [InterpolationMode.BILINEAR, InterpolationMode.BICUBIC, InterpolationMode.LANCZOS]
)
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
        st.builds(RandomRadiusBlur, CHANCES, max_radius=st.sampled_from([0.1, 2.0, 12.0])),
        st.builds(RandomThresholdSolarize, CHANCES),
    )


def chains(api, steps):
    some = st.lists(steps, min_size=1, max_size=2)
    return st.lists(steps | st.builds(api.RandomApply, some, CHANCES), min_size=1, max_size=3)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("transforms") / "image.png"


def worst_difference(path, pipeline, image, seed):
    """In grey levels; None where the core leaves the sample to the general path."""
    image.save(path, compress_level=0)
    program = pipeline.program
    result, draws = render(program, path, seed)
    if result == Status.DECLINED:
        return None
    assert isinstance(result, Rendering)
    torch.default_generator.manual_seed(seed)
    theirs = pipeline.original(*[image] * program.sources)
    state = torch.get_rng_state()
    torch.default_generator.manual_seed(seed)
    skip_draws(draws)
    assert torch.equal(torch.get_rng_state(), state)
    ours = program.result(result.outputs, result.source)
    triples = zip(images_in(ours), images_in(theirs), program.forms, strict=True)
    return max(difference(one, other) / form.grey_level for one, other, form in triples)


def check(path, steps, size, seed, limit):
    pipeline = recognise_single(v1.Compose(steps))
    assert not pipeline.tail, pipeline.obstacle
    found = worst_difference(path, pipeline, picture(*size, seed), seed)
    assume(found is not None)
    assert found <= limit


@pytest.mark.parametrize("api", [v1, v2])
class TestChains:
    @settings(max_examples=200)
    @given(data=st.data(), size=st.tuples(SIDES, SIDES), seed=SEEDS)
    def test_moving_pixels_is_exact(self, path, api, data, size, seed):
        check(path, data.draw(chains(api, moves(api))), size, seed, 0)

    @settings(max_examples=300)
    @given(data=st.data(), size=st.tuples(SIDES, SIDES), seed=SEEDS)
    def test_geometry(self, path, api, data, size, seed):
        check(path, data.draw(chains(api, resizes(api) | moves(api))), size, seed, GEOMETRY[1])

    @settings(max_examples=150)
    @given(data=st.data(), size=st.tuples(SIDES, SIDES), seed=SEEDS)
    def test_colour(self, path, api, data, size, seed):
        steps = data.draw(chains(api, colours(api) | moves(api)))
        check(path, steps, size, seed, COLOUR[1])

    @settings(max_examples=100)
    @given(data=st.data(), size=st.tuples(SIDES, SIDES), seed=SEEDS)
    def test_pillows_effects_are_exact(self, path, api, data, size, seed):
        check(path, data.draw(chains(api, pillow_effects(api) | moves(api))), size, seed, 0)

    @settings(max_examples=100)
    @given(data=st.data(), size=st.tuples(SIDES, SIDES), seed=SEEDS)
    def test_colour_on_tensors(self, path, api, data, size, seed):
        check(path, [api.PILToTensor(), data.draw(colours(api))], size, seed, COLOUR[0])

    @pytest.mark.parametrize("converted_first", [False, True])
    def test_resizing_tensors(self, path, api, converted_first):
        conversion = v1.ToTensor() if converted_first else api.PILToTensor()
        for seed in range(10):
            steps = [conversion, api.RandomResizedCrop(31), api.RandomHorizontalFlip()]
            pipeline = recognise_single(v1.Compose(steps))
            assert not pipeline.tail
            assert worst_difference(path, pipeline, picture(80, 57), seed) <= GEOMETRY[0]


@pytest.mark.parametrize("size", [(50, 100), (100, 50), (60, 64), (60, 65), (20, 70)])
def test_sharp_edges_are_clipped_in_pillows_order(path, size):
    noise = np.random.default_rng(0).integers(2, size=(*size[::-1], 3), dtype=np.uint8) * 255
    pipeline = recognise_single(v1.Resize((56, 56), InterpolationMode.LANCZOS))
    assert worst_difference(path, pipeline, Image.fromarray(noise), 0) < 0.05


def test_the_usual_crop_is_rarely_declined_and_never_different(path):
    pipeline, image = recognise_single(v1.RandomResizedCrop(8)), picture(50, 37)
    found = [worst_difference(path, pipeline, image, seed) for seed in range(300)]
    assert found.count(None) <= 1
    assert max(filter(None, found), default=0) < 0.2


def test_what_torchvision_refuses_is_declined(path):
    for transform in (v1.RandomCrop(30), v2.RandomCrop(30), v1.GaussianBlur(41)):
        assert worst_difference(path, recognise_single(transform), picture(20, 40), 0) is None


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
def test_conversions_are_exact(path, steps):
    pipeline = recognise_single(v2.Compose(steps))
    assert not pipeline.tail
    assert worst_difference(path, pipeline, picture(45, 23), 0) == 0


@settings(max_examples=150)
@given(
    size=st.tuples(st.integers(3, 70), st.integers(3, 70)),
    patch=st.sampled_from([None, 3, 16, 31]),
    kind=st.sampled_from(["plain", "augmented", "padded"]),
    levels=st.none() | st.integers(1, 5),
    rgb_range=st.sampled_from([255, 1]),
    seed=SEEDS,
)
def test_deblur_pairs(path, size, patch, kind, levels, rgb_range, seed):
    multiple = 4 if kind == "padded" else None
    transform = DeblurTransform(patch, kind == "augmented", multiple, levels, rgb_range)
    pipeline = recognise_deblur(transform, 1 if multiple else 2)
    found = worst_difference(path, pipeline, picture(*size, seed), seed)
    assert found is None if patch and patch > min(size) else found < 1e-3
