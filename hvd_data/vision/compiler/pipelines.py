"""The recogniser: from steps to a program, for one image, its views, a pair or a masked image."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torchvision import tv_tensors

from hvd_data.native.ops import struct
from hvd_data.native.program import PILLOW, Form, Packaging, Program, view
from hvd_data.vision.compiler.albumentations.translations import (
    translate_pipeline,
    with_global_draws,
)
from hvd_data.vision.compiler.chains import Chain, recognise_chain
from hvd_data.vision.compiler.companions import steps_with_companions
from hvd_data.vision.compiler.cures import cure_for_step
from hvd_data.vision.compiler.obstacles import Unrecognised, name_of, need
from hvd_data.vision.compiler.steps import flattened, is_all_v2, is_plain, unwrapped
from hvd_data.vision.transforms.albumentations import is_albumentations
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


@dataclass(frozen=True)
class Stretch:
    """The first `length` of some steps, which `pipeline` does, and what stops it there."""

    pipeline: Pipeline
    length: int
    obstacle: Obstacle | None = None
    for_companions: Sequence[Any] = ()  # the steps that masks and boxes must go through too


def recognise(
    transform: Any, sources: int = 1, mask_dtype: torch.dtype | None = None, first: Form = PILLOW
) -> Pipeline:
    """All of it, or `Unrecognised`. The second of two sources is a mask if it has a dtype."""
    need(transform is not None, "the dataset has no transform")
    if isinstance(transform, SelfCompiling) and is_plain(transform):
        return transform.pipeline(sources)
    if is_albumentations(whole := unwrapped(transform)):
        need(sources == 1, "albumentations moves masks and pairs in Python")
        names = tuple(type(step).__name__ for step in getattr(whole, "transforms", ()))
        return Pipeline(translate_pipeline(whole), partial(with_global_draws, whole), names)
    steps = list(flattened(transform))
    need(steps, "the transform is empty")
    second = PILLOW if mask_dtype is None else Form(tv_tensors.Mask, mask_dtype, 0, channels=None)
    stretch = recognise_stretch(steps, (first, second)[:sources])
    if stretch.obstacle is not None:
        raise stretch.obstacle
    is_shared = sources == 1 or is_all_v2(transform)
    need(is_shared, "a transform of two inputs must be made of torchvision's v2 alone")
    return stretch.pipeline if sources == 1 else replace(stretch.pipeline, original=transform)


def recognise_stretch(
    steps: Sequence[Any], takes: tuple[Form, ...] = (PILLOW,), *, with_companions: bool = False
) -> Stretch:
    """As many of `steps` as one run of the core can do, from the first on."""
    if steps and steps[0].__class__ is MultiView and takes == (PILLOW,) and not with_companions:
        return _views(steps[0], steps[1:])
    for_companions: list[Any] = []
    if with_companions:
        steps, for_companions = steps_with_companions(steps, takes[0])
    mask = next((form for form in takes if form.kind is tv_tensors.Mask), None)
    chain = recognise_chain(steps, takes[0], mask, on_pairs=len(takes) > 1 and mask is None)
    program = _program(chain) if len(takes) == 1 else _program_of_two(chain, mask)
    pipeline = Pipeline(program, partial(apply_all, chain.head), _names(chain.head), takes)
    return Stretch(pipeline, len(chain.head), _obstacle(chain), for_companions)


def _program(chain: Chain) -> Program:
    return Program((view(chain.ops, chain.table.ending()),), (chain.table.form,), Packaging())


def _program_of_two(chain: Chain, mask: Form | None) -> Program:
    first = view(chain.ops, chain.table.ending())
    second, form = view(chain.ops, chain.table.ending(), source=1), chain.table.form
    if mask is not None and chain.table.mask is not None:
        form = chain.table.mask
        planes = 1 if mask.dtype == torch.uint8 else 2
        ending = struct(writing="mask", channels=planes, element_bytes=form.dtype.itemsize)
        second = view(chain.mask_ops, ending, source=1)
    return Program((first, second), (chain.table.form, form), Packaging(tuple))


def _views(multi_view: MultiView, later: Sequence[Any]) -> Stretch:
    nothing = recognise_stretch([])
    if not is_plain(multi_view):
        return replace(nothing, obstacle=Obstacle("MultiView has a replaced method"))
    chains = [recognise_chain(list(flattened(one))) for one in multi_view.transforms]
    for number, chain in enumerate(chains):
        if chain.tail:
            return replace(nothing, obstacle=_obstacle(chain, f", in view {number}"))
    views = tuple(view(chain.ops, chain.table.ending()) for chain in chains)
    program = Program(views, tuple(chain.table.form for chain in chains), Packaging(list))
    original = MultiView(*(partial(apply_all, chain.head) for chain in chains))
    pipeline = Pipeline(program, original, (f"{len(views)} views of each image",))
    obstacle = Obstacle(f"{name_of(later[0])} follows MultiView") if later else None
    return Stretch(pipeline, 1, obstacle)


def apply_all(steps: Sequence[Any], image: Any) -> Any:
    for step in steps:
        image = step(image)
    return image


def _obstacle(chain: Chain, where: str = "") -> Obstacle | None:
    if not chain.tail:
        return None
    return Obstacle(f"{chain.obstacle}{where}", cure_for_step(chain.culprit))


def _names(steps: Sequence[Any]) -> tuple[str, ...]:
    return tuple(map(name_of, steps))
