"""Trying a program against the transform that it stands for, before it is trusted."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torchvision
from PIL import Image

from hvd_data.compiler.pipelines import Pipeline
from hvd_data.compiler.translations import Unrecognised, need
from hvd_data.native.program import Shape, images_in, skip_draws
from hvd_data.native.request import Renderer, Rendering, Request, given_pixels

_OUTPUTS_TO_COMPARE = 6
_WIDTHS = (96, 320, 1280, 4096)  # a crop may need a large picture
_TOLERANCE = 4  # grey levels; moving the picture by a pixel makes about 12


def self_check(pipeline: Pipeline) -> list[Shape] | None:
    """Returns the outputs' shapes if they seem fixed. Leaves torch's generator as it was."""
    trials = max(2, _OUTPUTS_TO_COMPARE // len(pipeline.program.forms))
    request = Request(pipeline.program, [], np.arange(trials, dtype=np.uint32))
    renderer, shapes = Renderer(), []
    state = torch.default_generator.get_state()
    try:
        for seed in range(trials):
            for images in _pictures(seed, pipeline.program.sources):
                rendering = renderer.render(request, seed, given_pixels(images))
                if isinstance(rendering, Rendering):
                    _compare(pipeline, images, seed, rendering, int(request.draws[seed]))
                    shapes.append(rendering.shapes)
                    break
    finally:
        torch.default_generator.set_state(state)
    need(shapes, "the transform fits none of the pictures that it was tried on")
    return shapes[0] if all(found == shapes[0] for found in shapes) else None


def _pictures(seed: int, count: int) -> Iterator[list[Image.Image]]:
    """Ever larger blotches, by turns wide and tall."""
    random = np.random.default_rng(seed)
    for long in _WIDTHS:
        width, height = (long, long * 7 // 8) if seed % 2 else (long * 7 // 8, long)
        coarse = random.integers(256, size=(count, height // 8, width // 8, 3), dtype=np.uint8)
        yield [Image.fromarray(one).resize((width, height)) for one in coarse]


def _compare(
    pipeline: Pipeline, images: list[Image.Image], seed: int, rendering: Rendering, draws: int
) -> None:
    torch.default_generator.manual_seed(seed)
    skip_draws(draws)
    our_state = torch.default_generator.get_state()
    torch.default_generator.manual_seed(seed)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            theirs = list(images_in(pipeline.original(*images)))
    except Exception as error:
        raise Unrecognised(f"the transform fails on a trial picture ({error!r})") from error
    differs = f"than the compiled core expects (torchvision is {torchvision.__version__})"
    same_draws = torch.equal(torch.default_generator.get_state(), our_state)
    need(same_draws, f"the transform draws other random numbers {differs}")
    need(len(theirs) == len(rendering.outputs), f"the transform gives other results {differs}")
    for form, ours, image in zip(pipeline.program.forms, rendering.outputs, theirs, strict=True):
        expected = _values(image)
        alike = isinstance(image, form.kind) and expected.shape == ours.shape
        # In NumPy, so that torch starts no threads of its own just for this.
        close = alike and np.abs(expected - _values(ours)).mean() <= _TOLERANCE * form.grey_level
        need(close, f"the transform gives other pixels {differs}")


def _values(image: Any) -> Any:
    if isinstance(image, Image.Image):
        return np.atleast_3d(np.asarray(image, np.float32)).transpose(2, 0, 1)
    return (image.float() if image.dtype == torch.bfloat16 else image).numpy().astype(np.float32)
