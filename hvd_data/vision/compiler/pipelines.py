"""Recognising a whole transform: of one image, of its views, of a pair, or of an image and mask."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torchvision import tv_tensors

from hvd_data.native.ops import struct
from hvd_data.native.program import PILLOW, Form, Layout, Program, view
from hvd_data.vision.compiler.chains import Chain, recognise_chain
from hvd_data.vision.compiler.cures import cure_for_step
from hvd_data.vision.compiler.obstacles import Unrecognised, name_of, need
from hvd_data.vision.compiler.steps import flattened, is_all_v2, is_plain
from hvd_data.vision.transforms.multi_view import MultiView


@dataclass(frozen=True)
class Pipeline:
    """`program` does what `original` does, to inputs of the forms that it `takes`."""

    program: Program
    original: Callable[..., Any]
    names: tuple[str, ...]  # of its steps
    takes: tuple[Form, ...] = (PILLOW,)


class SelfCompiling(ABC):
    """A transform of this package that gives its own program."""

    @abstractmethod
    def pipeline(self, sources: int) -> Pipeline: ...


class Obstacle(Unrecognised):
    def __init__(self, reason: str, cure: str = "") -> None:
        super().__init__(reason)
        self.cure = cure


def recognise(transform: Any, sources: int = 1, mask_dtype: torch.dtype | None = None) -> Pipeline:
    """All of it, or `Unrecognised`. The second of two sources is a mask if it has a dtype."""
    need(transform is not None, "the dataset has no transform")
    if isinstance(transform, SelfCompiling) and is_plain(transform):
        return transform.pipeline(sources)
    steps = list(flattened(transform))
    need(steps, "the transform is empty")
    if sources == 1:
        is_views = len(steps) == 1 and type(steps[0]) is MultiView
        return (
            views_pipeline(steps[0]) if is_views else chain_pipeline(_whole(recognise_chain(steps)))
        )
    mask = None if mask_dtype is None else Form(tv_tensors.Mask, mask_dtype, 0, channels=None)
    chain = _whole(recognise_chain(steps, mask=mask, on_pairs=mask is None))
    need(is_all_v2(transform), "a transform of two inputs must be made of torchvision's v2 alone")
    first = view(chain.ops, chain.ramp.ending())
    second, form = view(chain.ops, chain.ramp.ending(), source=1), chain.ramp.form
    if mask is not None and chain.ramp.mask is not None:
        form = chain.ramp.mask
        planes = 1 if mask.dtype == torch.uint8 else 2
        ending = struct(writing="mask", channels=planes, element_bytes=form.dtype.itemsize)
        second = view(chain.mask_ops, ending, source=1)
    program = Program((first, second), (chain.ramp.form, form), Layout(tuple))
    return Pipeline(program, transform, _names(chain.head), (PILLOW, mask or PILLOW))


def chain_pipeline(chain: Chain, takes: Form = PILLOW) -> Pipeline:
    """Of its head."""
    program = Program((view(chain.ops, chain.ramp.ending()),), (chain.ramp.form,), Layout())
    return Pipeline(program, partial(apply_all, chain.head), _names(chain.head), (takes,))


def views_pipeline(multi_view: MultiView) -> Pipeline:
    need(is_plain(multi_view), "MultiView has a replaced method")
    chains = [
        _whole(recognise_chain(list(flattened(transform))), f", in view {number}")
        for number, transform in enumerate(multi_view.transforms)
    ]
    views = tuple(view(chain.ops, chain.ramp.ending()) for chain in chains)
    program = Program(views, tuple(chain.ramp.form for chain in chains), Layout(list))
    original = MultiView(*(partial(apply_all, chain.head) for chain in chains))
    return Pipeline(program, original, (f"{len(views)} views of each image",))


def apply_all(steps: Sequence[Any], image: Any) -> Any:
    for step in steps:
        image = step(image)
    return image


def _whole(chain: Chain, where: str = "") -> Chain:
    if chain.tail:
        raise Obstacle(f"{chain.obstacle}{where}", cure_for_step(chain.culprit))
    return chain


def _names(steps: Sequence[Any]) -> tuple[str, ...]:
    return tuple(map(name_of, steps))
