"""Recognising a dataset's whole transform: one chain, several views, or a pair's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from hvd_data.compiler.chains import Chain, flattened, is_all_v2, name_of, recognise_chain
from hvd_data.compiler.translations import Unrecognised, need, side
from hvd_data.images.deblur import NOISE_SIGMA_SPREAD, DeblurTransform
from hvd_data.images.multi_view import MultiView
from hvd_data.native.program import Code, CropDraws, Form, Layout, Op, Program

_FIRST_VIEW = Op(Code.VIEW, (0, False))
_TWIN_VIEW = Op(Code.VIEW, (1, True))


@dataclass(frozen=True)
class Pipeline:
    """`program` does what `original` does. `tail` follows in Python, and `obstacle` says why."""

    program: Program
    original: Callable[..., Any]
    summary: str
    tail: Sequence[Any] = ()
    obstacle: str | None = None
    views: Sequence["Pipeline"] = ()  # where some of a MultiView's have tails


def apply_all(steps: Sequence[Any], image: Any) -> Any:
    for step in steps:
        image = step(image)
    return image


def recognise_single(transform: Any) -> Pipeline:
    need(transform is not None, "the dataset has no transform")
    first, *others = [*flattened(transform)] or [transform]
    if type(first) is MultiView and not others:
        return _recognise_views(first)
    chain = recognise_chain(transform)
    need(chain.head, chain.obstacle or "the transform is empty")
    return _pipeline_of(chain)


def recognise_pair(transform: Any) -> Pipeline:
    need(is_all_v2(transform), "the pairs' transform is not made of torchvision's v2 alone")
    chain = recognise_chain(transform, on_pairs=True)
    need(not chain.tail, f"{chain.obstacle}, on pairs")
    ops = (_FIRST_VIEW, *chain.ops, _TWIN_VIEW, *chain.ops)
    program = Program(ops, (chain.form,) * 2, Layout.PAIR, sources=2)
    return Pipeline(program, transform, _names(chain.head))


def recognise_deblur(transform: Any, sources: int) -> Pipeline:
    if type(transform) is not DeblurTransform:
        raise Unrecognised(f"{name_of(transform)} is not recognised")
    patch, multiple, levels = transform.patch_size, transform.pad_multiple, transform.pyramid_levels
    need(multiple is None or sources == 1, "only the blurred image of a pair is padded")
    need(transform.rgb_range > 0, f"rgb_range is {transform.rgb_range}")
    steps = []
    if patch is not None:
        steps.append(Op(Code.RANDOM_CROP, (side(patch), side(patch), CropDraws.ALWAYS)))
    if multiple is not None:
        need(not transform.augment, "padding is followed by augmentation")
        steps.append(Op(Code.PAD_TO_MULTIPLE, (side(multiple),)))
    count = 1 if levels is None else side(levels)

    ops: list[Op] = []
    for view in (_FIRST_VIEW, _TWIN_VIEW)[:sources]:
        noise = view is _FIRST_VIEW, NOISE_SIGMA_SPREAD
        ending = Op(
            Code.DEBLUR, (bool(transform.augment), *noise, 255 / transform.rgb_range, count)
        )
        ops += [view, *steps, ending]
    forms = (Form(torch.Tensor, torch.float32, transform.rgb_range / 255),) * (count * sources)
    layout = Layout.DEBLUR if levels is None else Layout.DEBLUR_PYRAMID
    original = transform if sources == 2 else partial(transform, sharp=None)
    return Pipeline(Program(tuple(ops), forms, layout, sources), original, _names([transform]))


def _pipeline_of(chain: Chain) -> Pipeline:
    program = Program((_FIRST_VIEW, *chain.ops), (chain.form,), Layout.ONE)
    original = partial(apply_all, chain.head)
    return Pipeline(program, original, _names(chain.head), chain.tail, chain.obstacle)


def _recognise_views(multi_view: MultiView) -> Pipeline:
    chains = [recognise_chain(transform) for transform in multi_view.transforms]
    obstacles = [f"{chain.obstacle}, in view {n}" for n, chain in enumerate(chains) if chain.tail]
    obstacle = next(iter(obstacles), None)
    need(any(chain.head for chain in chains), obstacle or "the views are empty")
    views = [_pipeline_of(chain) for chain in chains]
    ops = tuple(op for view in views for op in view.program.ops)
    program = Program(ops, tuple(chain.form for chain in chains), Layout.VIEWS)
    original = MultiView(*(view.original for view in views))
    if obstacle is None:
        return Pipeline(program, original, f"decoding and {len(views)} views of each image")
    return Pipeline(program, original, "the start of each view", obstacle=obstacle, views=views)


def _names(steps: Sequence[Any]) -> str:
    return ", ".join(["decoding", *map(name_of, steps)])
