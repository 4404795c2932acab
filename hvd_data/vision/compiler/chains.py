"""Recognising as much of a list of steps as possible, from its start."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from hvd_data.native.ops import Op
from hvd_data.native.program import PILLOW, Form
from hvd_data.vision.compiler.conversions import ByteTable, is_conversion
from hvd_data.vision.compiler.erasing import erasure, is_erasing
from hvd_data.vision.compiler.obstacles import (
    Unrecognised,
    UnrecognisedPart,
    need,
    qualified_name_of,
)
from hvd_data.vision.compiler.steps import full_name, is_plain
from hvd_data.vision.compiler.translations import Subject, translate

_PRESETS = "torchvision.transforms._presets"


@dataclass(frozen=True)
class Chain:
    """The core runs `head`. `tail` is the rest, which `obstacle` begins."""

    table: ByteTable
    head: tuple[Any, ...] = ()
    tail: tuple[Any, ...] = ()
    obstacle: str | None = None
    culprit: Any = None  # the first step of `tail`, or the part of it that is in the way
    ops: tuple[Op, ...] = ()
    mask_ops: tuple[Op, ...] = ()
    has_erased: bool = False
    came_grey: bool = False


def recognise_chain(
    steps: Sequence[Any], form: Form = PILLOW, mask: Form | None = None, *, on_pairs: bool = False
) -> Chain:
    chain = Chain(ByteTable.of(form, mask), came_grey=form.channels == 1)
    for place, step in enumerate(steps):
        try:
            if on_pairs:
                is_plain_tensor = chain.table.form.kind is torch.Tensor
                need(not is_plain_tensor, "plain tensors, of which it changes one")
            longer = chain
            for part in _parts(step, chain.table.form):
                longer = _extended(longer, part)
        except Unrecognised as reason:
            detail = f" with {reason}" if reason.args else ""
            obstacle = f"{qualified_name_of(step)} is not recognised{detail}"
            culprit = reason.part if isinstance(reason, UnrecognisedPart) else step
            return replace(chain, tail=tuple(steps[place:]), obstacle=obstacle, culprit=culprit)
        chain = replace(longer, head=(*chain.head, step))
    return chain


def _extended(chain: Chain, step: Any) -> Chain:
    table = chain.table
    if is_conversion(step):
        return replace(chain, table=table.converted(step))
    need(table.mask is None or table.mask.kind is tv_tensors.Mask, "a mask that is a plain tensor")
    if is_erasing(step) and is_plain(step):
        try:
            found = erasure(step, table.used)
        except (AttributeError, TypeError, ValueError) as error:
            raise Unrecognised(f"these arguments ({error})") from error
        table = table.with_patch(found.colour)
        return replace(chain, table=table, ops=(*chain.ops, found.op), has_erased=True)
    subject = Subject(table.form, may_be_mask=chain.came_grey)
    makes_grey = type(step) in (v1.Grayscale, v2.Grayscale) and step.num_output_channels == 1
    if makes_grey and is_plain(step):
        step, table = v2.Grayscale(table.form.channels), table.in_one_channel()
    ops = translate(step, subject)
    need(not chain.has_erased, "erasing before it; move that to the end")
    mask_ops = [] if table.mask is None else translate(step, subject._replace(is_mask=True))
    return replace(
        chain, table=table, ops=(*chain.ops, *ops), mask_ops=(*chain.mask_ops, *mask_ops)
    )


def _parts(step: Any, form: Form) -> list[Any]:
    """What a `weights.transforms()` does, as steps. Any other step is its only part."""
    module, _, name = full_name(type(step)).rpartition(".")
    known = ("ImageClassification", "SemanticSegmentation", "ObjectDetection")
    if module != _PRESETS or name not in known or not is_plain(step):
        return [step]
    parts = []
    if getattr(step, "resize_size", None) is not None:
        parts.append(v1.Resize(step.resize_size, step.interpolation, antialias=step.antialias))
    if hasattr(step, "crop_size"):
        parts.append(v1.CenterCrop(step.crop_size))
    parts += [v1.PILToTensor()] if form.kind is PILLOW.kind else []
    parts.append(v1.ConvertImageDtype(torch.float32))
    return [*parts, v1.Normalize(step.mean, step.std)] if hasattr(step, "mean") else parts
