"""Trying a program against the transform that it stands for, before it is trusted."""

import random
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torchvision
from PIL import Image

from hvd_data.native.generators import GeneratorStates
from hvd_data.native.inputs import decoded
from hvd_data.native.ops import Op, parts_of
from hvd_data.native.program import Form, Program, Shape, images_in
from hvd_data.native.request import Renderer, Rendering, Request
from hvd_data.seeding import generators_kept, set_seeds
from hvd_data.vision.compiler.obstacles import Unrecognised, need
from hvd_data.vision.compiler.pipelines import Pipeline
from hvd_data.vision.compiler.stand_ins import running

_OUTPUTS_TO_COMPARE = 6
_TRIALS_FOR_MANY_CHOICES = 32
_WIDTHS = (96, 320, 1280, 4096)  # a crop may need a large picture
_TOLERANCE = 4  # grey levels; moving the picture by a pixel makes about 12
_MOST_REMEMBERED = 64


class SelfChecks:
    """Cheap to ask again: it repeats the check only for a program that has changed."""

    def __init__(self) -> None:
        self._passed: dict[Any, list[Shape] | None] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return SelfChecks, ()

    def shapes_of(self, pipeline: Pipeline) -> list[Shape] | None:
        # torch's defaults decide how, and from which generator, the transforms draw.
        blank = torch.empty(0)
        case = pipeline.program, pipeline.takes, blank.dtype, blank.device
        if case not in self._passed:
            if len(self._passed) >= _MOST_REMEMBERED:
                self._passed.clear()
            self._passed[case] = self_check(pipeline)
        return self._passed[case]


def self_check(pipeline: Pipeline) -> list[Shape] | None:
    """Returns the outputs' shapes if they seem fixed. Leaves the global generators as they were."""
    program, renderer, shapes = pipeline.program, Renderer(), []
    with generators_kept(), running(None):
        for seed in range(_trial_count(program)):
            seeds = np.arange(3 * seed, 3 * seed + 3, dtype=np.uint32)
            states = GeneratorStates(1, program.draws_from)
            set_seeds(seeds.tolist())
            need(states.take(), "NumPy's global generator is not its Mersenne Twister")
            # By turns, the core seeds its own generators and goes on from ours.
            request = Request(program, seeds[None] if seed % 2 else None, states)
            for images in _pictures(seed, pipeline.takes):
                rendering = renderer.render(request, 0, [decoded(image) for image in images])
                if isinstance(rendering, Rendering):
                    states.give()
                    our_draws = _next_draws()
                    set_seeds(seeds.tolist())
                    _compare(pipeline, images, rendering, our_draws)
                    shapes.append(rendering.shapes)
                    break
    need(shapes, "the transform fits none of the pictures that it was tried on")
    return shapes[0] if all(found == shapes[0] for found in shapes) else None


def _trial_count(program: Program) -> int:
    ops = [part for part in parts_of(program.views) if isinstance(part, Op)]
    has_policy = any(one.code in ("warp", "erase") for one in ops)
    return max(
        2, (_TRIALS_FOR_MANY_CHOICES if has_policy else _OUTPUTS_TO_COMPARE) // len(program.forms)
    )


def _pictures(seed: int, forms: tuple[Form, ...]) -> Iterator[list[Any]]:
    """Ever larger blotches, by turns wide and tall."""
    generator = np.random.default_rng(seed)

    def picture(form: Form, width: int, height: int) -> Any:
        coarse = generator.integers(256, size=(height // 8, width // 8, 3), dtype=np.uint8)
        image = Image.fromarray(coarse).resize((width, height))
        if form.kind is Image.Image:
            return image if form.channels == 3 else image.convert("L")
        planes = torch.from_numpy(np.array(image)).permute(2, 0, 1)
        return form.of(planes if form.channels else planes[0].to(form.dtype).contiguous())

    for long in _WIDTHS:
        size = (long, long * 7 // 8) if seed % 2 else (long * 7 // 8, long)
        yield [picture(form, *size) for form in forms]


def _next_draws() -> tuple[Any, ...]:
    torch_draws = torch.rand(2, dtype=torch.float32, device="cpu").tolist()
    return random.gauss(0, 1), random.random(), np.random.random(), torch_draws


def _compare(pipeline: Pipeline, images: list[Any], rendering: Rendering, our_draws: Any) -> None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            theirs = list(images_in(pipeline.original(*images)))
    except Exception as error:
        raise Unrecognised(f"the transform fails on a trial picture ({error!r})") from error
    differs = f"than the compiled core expects (torchvision is {torchvision.__version__})"
    need(_next_draws() == our_draws, f"the transform draws other random numbers {differs}")
    need(len(theirs) == len(rendering.outputs), f"the transform gives other results {differs}")
    for form, ours, image in zip(pipeline.program.forms, rendering.outputs, theirs, strict=True):
        expected = _values(image)
        is_kind = isinstance(image, Image.Image) or type(image) is form.kind
        alike = isinstance(image, form.kind) and is_kind and expected.shape == ours.shape
        # In NumPy, so that torch starts no threads of its own just for this.
        close = alike and np.abs(expected - _values(ours)).mean() <= _TOLERANCE * form.grey_level
        need(close, f"the transform gives other pixels {differs}")


def _values(image: Any) -> Any:
    if isinstance(image, Image.Image):
        return np.atleast_3d(np.asarray(image, np.float32)).transpose(2, 0, 1)
    return (image.float() if image.dtype == torch.bfloat16 else image).numpy().astype(np.float32)
