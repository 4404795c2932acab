"""The Python steps that follow a native head, with their conversion to a tensor done natively."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image
from torchvision.transforms import Compose

from hvd_data.compiler.chains import is_conversion
from hvd_data.compiler.pipelines import apply_all, recognise_single
from hvd_data.compiler.translations import Unrecognised
from hvd_data.native.request import Renderer, Rendering, Request, given_pixels


class _Conversion:
    """Steps such as `ToTensor` and `Normalize` in a row. They draw nothing, and the core's result
    is exact, since its table comes from the steps themselves."""

    def __init__(self, steps: Sequence[Any], renderer: Renderer) -> None:
        self._pipeline, self._renderer = recognise_single(Compose(steps)), renderer
        self._steps = steps
        self._request = Request(self._pipeline.program, [], np.zeros(1, np.uint32))

    def __call__(self, image: Any) -> Any:
        if type(image) is Image.Image and image.mode == "RGB" and image.width and image.height:
            rendering = self._renderer.render(self._request, 0, given_pixels([image]))
            if isinstance(rendering, Rendering):
                converted = self._pipeline.program.result(rendering.outputs)
                return apply_all(self._pipeline.tail, converted)
        return apply_all(self._steps, image)


def quickened(tail: Sequence[Any], renderer: Renderer) -> list[Any]:
    steps: list[Any] = []
    for converts, group in itertools.groupby(tail, is_conversion):
        run = list(group)
        try:
            steps += [_Conversion(run, renderer)] if converts else run
        except Unrecognised:  # they start from a tensor
            steps += run
    return steps
