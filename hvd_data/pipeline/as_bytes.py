"""Leaving a pipeline's conversion and `Normalize` to the device, so that bytes cross the bus."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from hvd_data.native.ops import Op, Struct, parts_of
from hvd_data.native.program import Form, Program
from hvd_data.pipeline.nesting import map_leaves
from hvd_data.pipeline.options import Options
from hvd_data.pipeline.recognition import Recognition

_BRIGHTEST = 255


@dataclass(frozen=True, eq=False)
class Widening:
    """From bytes to what the conversions would have made of them, which is a straight line."""

    black: torch.Tensor  # (channels, 1, 1)
    slope: torch.Tensor
    dtype: torch.dtype

    def to(self, device: torch.device) -> "Widening":
        return Widening(self.black.to(device), self.slope.to(device), self.dtype)

    def widened(self, images: torch.Tensor) -> torch.Tensor:
        return images.to(self.slope.dtype).mul_(self.slope).add_(self.black).to(self.dtype)

    def narrowed(self, image: torch.Tensor) -> torch.Tensor:
        levels = (image.as_subclass(torch.Tensor) - self.black) / self.slope
        return levels.round_().clamp_(0, _BRIGHTEST).to(torch.uint8)


def is_across_a_bus(device: torch.device | None) -> bool:
    return device is not None and device.type != "cpu"


def fitted(found: Recognition, options: Options) -> tuple[Recognition, list[Widening | None]]:
    """The fast path's programs, made to write what later stages want; and what is left to do."""
    if not options.channels_last and not is_across_a_bus(options.device):
        return found, []
    programs = [one.program for one in found.datasets.values()]
    widenings = _widenings_of(programs) if is_across_a_bus(options.device) else []
    datasets, made = {}, {}
    for key, one in found.datasets.items():
        if one.program not in made:
            program = _writing_bytes(one.program, widenings)
            made[one.program] = program.in_channels_last() if options.channels_last else program
        ingredients: Any = (
            _GivingBytes(one.ingredients, widenings) if widenings else one.ingredients
        )
        datasets[key] = replace(one, ingredients=ingredients, program=made[one.program])
    return replace(found, datasets=datasets), widenings


def _widenings_of(programs: Sequence[Program]) -> list[Widening | None]:
    """One for each output; none at all unless the programs end alike, and erase nothing."""
    first, *_ = programs
    endings = [view["ending"] for view in first.views]
    for program in programs:
        erases = any(isinstance(p, Op) and p.code == "erase" for p in parts_of(program.views))
        if erases or [view["ending"] for view in program.views] != endings:
            return []
    if any(ending["writing"] == "pyramid" for ending in endings):
        return []
    return [_widening(*output) for output in zip(endings, first.forms, strict=True)]


def _widening(ending: Struct, form: Form) -> Widening | None:
    if not form.dtype.is_floating_point:
        return None
    table = torch.frombuffer(bytearray(ending["table"]), dtype=form.dtype)
    values = table.view(ending["channels"], -1, 1, 1)[:, : _BRIGHTEST + 1].double()
    black, slope = values[:, 0], (values[:, _BRIGHTEST] - values[:, 0]) / _BRIGHTEST
    working = torch.promote_types(form.dtype, torch.float32)
    is_sound = bool(values.isfinite().all() and slope.all())
    return Widening(black.to(working), slope.to(working), form.dtype) if is_sound else None


def _writing_bytes(program: Program, widenings: Sequence[Widening | None]) -> Program:
    views, forms = list(program.views), list(program.forms)
    for place, widening in enumerate(widenings):
        if widening is not None:
            ending = views[place]["ending"].replace(element_bytes=1, table=b"", entries=0)
            views[place] = views[place].replace(ending=ending)
            forms[place] = forms[place]._replace(dtype=torch.uint8, grey_level=1)
    return replace(program, views=tuple(views), forms=tuple(forms))


class _GivingBytes:
    """A dataset's `Ingredients`, whose transform ends in bytes too: for the samples that the core
    leaves to Python."""

    def __init__(self, ingredients: Any, widenings: Sequence[Widening | None]) -> None:
        self._ingredients, self._widenings = ingredients, widenings

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ingredients, name)

    def transformed(self, *images: Any) -> Any:
        widenings = iter(self._widenings)

        def narrow(image: Any) -> Any:
            return widening.narrowed(image) if (widening := next(widenings, None)) else image

        return map_leaves(self._ingredients.transformed(*images), narrow)
