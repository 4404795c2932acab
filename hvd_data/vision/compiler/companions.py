"""The masks, boxes and points that a v2 transform gets beside an image.

The core does the image. The real steps then do the others, with the same draws.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional

from hvd_data.native.ops import Op, parts_of
from hvd_data.native.program import Form, Shape
from hvd_data.vision.compiler.calls import Unread
from hvd_data.vision.compiler.chains import recognise_chain
from hvd_data.vision.compiler.conversions import is_conversion
from hvd_data.vision.compiler.steps import is_all_v2

_RECOLOURING = {"recolour", "reorder", "kernel_blur", "erase"}
_NEUTRAL = {"let", "choose"}
_IMAGES = (Image.Image, tv_tensors.Image, tv_tensors.Video, np.ndarray, Unread)
_FOLLOWERS = tuple(
    getattr(tv_tensors, name)
    for name in ("Mask", "BoundingBoxes", "KeyPoints")
    if hasattr(tv_tensors, name)
)
_PLAIN = (torch.Tensor, str, int, float, np.generic, type(None))


@dataclass(frozen=True)
class CallArguments:
    """A call's arguments: one image among `leaves`, and what goes with it."""

    arguments: tuple[Any, ...]
    leaves: list[Any]
    image_at: int

    @classmethod
    def of(cls, arguments: tuple[Any, ...]) -> "CallArguments | None":
        """None where torchvision might take another of them for an image too."""
        leaves = list(_leaves(arguments))
        first = next((n for n, leaf in enumerate(leaves) if _may_be_image(leaf)), None)
        others = [leaf for n, leaf in enumerate(leaves) if n != first]
        if first is None or any(
            isinstance(x, _IMAGES) or not isinstance(x, _PLAIN) for x in others
        ):
            return None
        return cls(arguments, leaves, first)

    @property
    def image(self) -> Any:
        return self.leaves[self.image_at]

    def fits(self, shape: Shape) -> bool:
        followers = (leaf for leaf in self.leaves if isinstance(leaf, _FOLLOWERS))
        return all(tuple(functional.get_size(leaf)) == shape for leaf in followers)

    def after(self, image: Any, steps: Sequence[Any]) -> tuple[Any, ...]:
        """The arguments with a new image, and with `steps` applied to what follows it."""
        leaves = list(self.leaves)
        for step in steps:
            places = [n for n, leaf in enumerate(leaves) if isinstance(leaf, _FOLLOWERS)]
            for place, leaf in zip(
                places, step([leaves[n] for n in places]) if places else (), strict=True
            ):
                leaves[place] = leaf
        leaves[self.image_at] = image
        rebuilt: tuple[Any, ...] = _rebuilt(self.arguments, iter(leaves))
        return rebuilt


def steps_with_companions(steps: Sequence[Any], form: Form) -> tuple[list[Any], list[Any]]:
    """The first steps that one native run can do, and those of them that companions need.

    Whatever moves pixels must draw before anything else does, so that it draws alike for both.
    """
    taken: list[Any] = []
    needed: list[Any] = []
    has_recoloured, done = False, 0
    for step in steps:
        chain = recognise_chain([*taken, step], form)
        if chain.tail or not is_all_v2(step):
            break
        codes = {part.code for part in parts_of(chain.ops[done:]) if isinstance(part, Op)}
        moves = bool(codes - _NEUTRAL - _RECOLOURING)
        has_recoloured |= bool(codes & _RECOLOURING or (codes and not moves))
        if moves and has_recoloured:
            break
        taken, done = [*taken, step], len(chain.ops)
        if moves or (is_conversion(step) and _converts_followers(step)):
            needed.append(step)
    return taken, needed


def _converts_followers(step: Any) -> bool:
    """The other conversions hand masks, boxes and points on as they are."""
    return step.__class__ is v2.ToPureTensor or isinstance(getattr(step, "dtype", None), dict)


def _may_be_image(leaf: Any) -> bool:
    return isinstance(leaf, (*_IMAGES, torch.Tensor)) and not isinstance(leaf, _FOLLOWERS)


def _leaves(value: Any) -> Iterator[Any]:
    if type(value) in (list, tuple, dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _leaves(part)
    else:
        yield value


def _rebuilt(value: Any, leaves: Iterator[Any]) -> Any:
    if type(value) is dict:
        return {key: _rebuilt(part, leaves) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)([_rebuilt(part, leaves) for part in value])
    return next(leaves)
