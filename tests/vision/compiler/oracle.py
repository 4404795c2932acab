"""One sample through the core and through the real transform."""

import random
from unittest import mock

import numpy as np
import torch
from hypothesis import reject
from PIL import Image
from torchvision import transforms as v1

from hvd_data.native.core import Status
from hvd_data.native.program import images_in
from hvd_data.native.request import Rendering
from hvd_data.vision.compiler.pipelines import recognise
from tests.native.pictures import picture
from tests.native.support import difference, render, seed_all


def torch_chooses_through_mkl():
    """Older releases do, and then take as much from their generator for two options as for nine."""
    few, many = torch.Generator(), torch.Generator()
    torch.multinomial(torch.ones(2), 1, generator=few)
    torch.multinomial(torch.ones(9), 1, generator=many)
    return torch.equal(few.get_state(), many.get_state())


def generator_states():
    _, words, position, *_ = np.random.get_state()
    return random.getstate(), words.tobytes(), position, torch.get_rng_state().numpy().tobytes()


def worst_difference(pipeline, images, seed):
    """In grey levels; None where the core leaves the sample to the general path."""
    program = pipeline.program
    result = render(program, images, seed)
    if result == Status.DECLINED:
        return None
    assert isinstance(result, Rendering)
    our_states = generator_states()
    seed_all(seed)
    theirs = pipeline.original(*images)
    assert generator_states() == our_states
    ours = program.result(result.outputs, result.source)
    triples = zip(images_in(ours), images_in(theirs), program.forms, strict=True)
    return max(difference(one, other) / (form.grey_level or 1e-9) for one, other, form in triples)


def may_be_declined(pipeline, images, seed):
    """Whether the library refuses the sample, or does something that the core leaves to it.

    Those are resizing an empty crop, and mirroring a margin that is wider than the image.
    """
    seed_all(seed)
    spy = mock.patch.object(Image.Image, "resize", side_effect=Image.Image.resize, autospec=True)
    with spy as resize, mock.patch.object(np, "pad", side_effect=np.pad) as pad:
        try:
            pipeline.original(*images)
        except (ValueError, RuntimeError):
            return True
    is_emptied = any(0 in call.args[0].size for call in resize.call_args_list)
    return is_emptied or any(is_too_wide(*call.args, **call.kwargs) for call in pad.call_args_list)


def is_too_wide(array, pad_width, mode):
    pairs = zip(pad_width, array.shape, strict=True)
    return mode != "edge" and any(max(margins) >= length for margins, length in pairs)


def check(steps, size, seed, limit):
    """Passes only by comparing a sample. After a declined one it tries a larger picture."""
    pipeline, unexplained = recognise(v1.Compose(steps)), 0
    for attempt, growth in enumerate((0, 9, 30, 90)):
        own_seed = (seed + attempt) % 2**32
        images = [picture(size[0] + growth, size[1] + growth, seed)]
        if (found := worst_difference(pipeline, images, own_seed)) is not None:
            assert found <= limit
            return
        unexplained += not may_be_declined(pipeline, images, own_seed)
    assert unexplained <= 1, "the core declines samples that it should do"  # one may be a tie
    reject()  # no picture suits these steps, so Hypothesis does not count them


def check_many(transform, limits, count=40, size=(83, 61), may_decline=0):
    """`limits` are for the mean over the samples, and for the worst."""
    pipeline = recognise(transform)
    found = [worst_difference(pipeline, [picture(*size, seed % 3)], seed) for seed in range(count)]
    assert found.count(None) <= may_decline
    done = [one for one in found if one is not None]
    assert np.mean(done) <= limits[0]
    assert max(done) <= limits[1]
