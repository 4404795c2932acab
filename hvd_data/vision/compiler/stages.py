"""Any transform, as native stretches with Python's steps between them."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal

import torch
from PIL import Image

from hvd_data.native import core
from hvd_data.native.inputs import decoded
from hvd_data.native.ops import Op, parts_of
from hvd_data.native.program import PILLOW, Form, Shape, form_of
from hvd_data.vision.compiler.albumentations.noting import Albumentations
from hvd_data.vision.compiler.calls import ProgramRunner, Unread
from hvd_data.vision.compiler.companions import CallArguments
from hvd_data.vision.compiler.conversions import is_conversion
from hvd_data.vision.compiler.deferred.picture import Deferred, picture_of, pixels_of
from hvd_data.vision.compiler.deferred.pixels import planes_of
from hvd_data.vision.compiler.obstacles import Unrecognised, name_of
from hvd_data.vision.compiler.pipelines import Stretch, recognise_stretch
from hvd_data.vision.compiler.self_check import SelfChecks
from hvd_data.vision.compiler.stand_ins import as_written
from hvd_data.vision.compiler.steps import flattened, is_plain, is_v2, unwrapped
from hvd_data.vision.compiler.tally import note_native, timed
from hvd_data.vision.transforms.albumentations import is_albumentations
from hvd_data.vision.transforms.multi_view import MultiView

DECODING = True, "decoding"  # as a step of a plan

# Of an image that a stretch gets: still encoded, a deferred picture, or in memory.
State = Literal["file", "deferred", "made"]

# Pillow does these alone in less time than the pixels take to reach the core and come back, and a
# deferred picture only notes them.
_CHEAP = {"let", "choose", "crop_area", "center_crop", "random_crop", "pad", "mirror"}


def _is_worth_a_copy(stretch: Stretch, is_deferred: bool) -> bool:
    program = stretch.pipeline.program
    codes = {part.code for part in parts_of(program.views) if isinstance(part, Op)}
    makes_floats = any(form.dtype.is_floating_point for form in program.forms)
    makes_tensors = any(form.kind is not Image.Image for form in program.forms)
    return not codes <= _CHEAP or makes_floats or (is_deferred and makes_tensors)


def is_cheap(transform: Any) -> bool:
    """Whether it only crops, pads and flips, so that its `Stages` would never call the core."""
    steps = list(flattened(transform))
    if any(map(is_conversion, steps)):
        return False
    stretch = recognise_stretch(steps)
    return stretch.length == len(steps) and not _is_worth_a_copy(stretch, is_deferred=True)


class Stages:
    """One thread's. What a Python step hands on is not known beforehand, so a stretch is
    recognised when an input of its form first arrives."""

    def __init__(self, transform: Any, runner: ProgramRunner, checks: SelfChecks) -> None:
        self._transform, self._runner, self._checks = transform, runner, checks
        self._steps = list(flattened(transform))
        self._names = list(map(_name_with_parts, self._steps))
        self._takes_several = is_v2(unwrapped(transform))
        whole = unwrapped(transform)
        self._albumentations = Albumentations(whole) if is_albumentations(whole) else None
        self._stretches: dict[tuple[Any, ...], Stretch | None] = {}
        self._views = {
            place: [Stages(one, runner, checks) for one in step.transforms]
            for place, step in enumerate(self._steps)
            if step.__class__ is MultiView and is_plain(step)
        }

    def __call__(self, *arguments: Any) -> Any:
        """The first may be `Unread`."""
        if self._albumentations is not None:
            return self._albumentations(*arguments)
        if len(arguments) != 1 and not self._takes_several:
            return as_written(self._transform, *self._read(arguments))
        several, place = len(arguments) > 1, 0
        while place < len(self._steps):
            if (done := self._natively(place, arguments)) is not None:
                place, arguments = done
                continue
            if place in self._views and not several:
                (shared,) = self._read(arguments)
                result = [view(shared) for view in self._views[place]]
            else:
                step = partial(as_written, self._steps[place])
                result = timed(self._names[place], step, *self._read(arguments))
            place, arguments = place + 1, tuple(result) if several else (result,)
        return self._read(arguments) if several else self._read(arguments)[0]

    def plan(
        self, with_companions: bool = False, form: Form = PILLOW
    ) -> Iterator[tuple[bool, str]]:
        """Whether each step is native, and its name, if Python's steps keep their input's form."""
        if self._albumentations is not None:
            yield from (
                (is_native, type(one).__name__) for is_native, one in self._albumentations.plan()
            )
            return
        place = 0
        while place < len(self._steps):
            stretch = self._stretch(
                place, form, with_companions, "file" if place == 0 else "deferred"
            )
            if stretch is not None:
                yield from ((True, name) for name in stretch.pipeline.names)
                place, form = place + stretch.length, stretch.pipeline.program.forms[0]
                continue
            for view in self._views.get(place, ()):
                yield from view.plan()
            if place not in self._views:
                yield False, self._names[place]
            place += 1

    def _natively(
        self, place: int, arguments: tuple[Any, ...]
    ) -> tuple[int, tuple[Any, ...]] | None:
        """The place after the stretch that starts here, and what it makes of the arguments."""
        call = None
        image: Any = arguments[0] if arguments else None
        if len(arguments) != 1 or type(image) in (list, tuple, dict):
            if (call := CallArguments.of(arguments)) is None:
                return None
            image = call.image
        state: State = "deferred" if isinstance(image, Deferred) else "made"
        form, state = (PILLOW, "file") if isinstance(image, Unread) else (form_of(image), state)
        stretch = form and self._stretch(place, form, call is not None, state)
        if not stretch or (call and state != "file" and not call.fits(_shape(image))):
            return None
        program = stretch.pipeline.program
        before = None if call is None else torch.default_generator.get_state()
        if (rendering := self._runner.run(program, _as_unread(image))) is None:
            return None
        note_native(stretch.pipeline.names)
        info = image.info if isinstance(image, Image.Image) else {}
        images = [
            picture_of(output, info) if made.kind is Image.Image else made.of(output)
            for made, output in zip(program.forms, rendering.outputs, strict=True)
        ]
        result = program.packaging.result(images, rendering.source)
        if call is None or before is None:
            return place + stretch.length, (result,)
        after = torch.default_generator.get_state()
        torch.default_generator.set_state(before)
        if state == "file" and not call.fits(rendering.source):
            return None
        arguments = call.after(result, stretch.for_companions)
        torch.default_generator.set_state(after)
        return place + stretch.length, arguments

    def _stretch(
        self, place: int, form: Form, with_companions: bool, state: State
    ) -> Stretch | None:
        case = place, form.kind, form.dtype, form.channels, with_companions, state
        if case not in self._stretches:
            self._stretches[case] = None
            if form.dtype == torch.uint8 and (form.channels == 3 or form.kind is Image.Image):
                steps = self._steps[place:]
                found = recognise_stretch(steps, (form,), with_companions=with_companions)
                if found.length and (state == "file" or _is_worth_a_copy(found, state != "made")):
                    with contextlib.suppress(Unrecognised):
                        self._checks.shapes_of(found.pipeline)
                        self._stretches[case] = found
        return self._stretches[case]

    def _read(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """With a Pillow image in place of an `Unread`. The core decodes faster than Pillow."""
        if not arguments or not isinstance(unread := arguments[0], Unread):
            return arguments
        planes = planes_of(unread, "RGB")
        return unread.load()[0] if planes is None else picture_of(planes, {}), *arguments[1:]


def _name_with_parts(step: Any) -> str:
    """Tells a `RandomApply` that stays in Python from those that do not."""
    parts = getattr(step, "transforms", None)
    inner = f"({', '.join(map(name_of, parts))})" if isinstance(parts, list | tuple) else ""
    return name_of(step) + inner


def _as_unread(image: Any) -> Unread:
    if isinstance(image, Unread):
        return image
    pixels = pixels_of(image)
    return pixels.unread() if pixels else Unread([decoded(image)], lambda: [image])


def _shape(image: Any) -> Shape:
    height, width = image.size[::-1] if isinstance(image, Image.Image) else image.shape[-2:]
    return height, width


def described(plan: Sequence[tuple[bool, str]]) -> str:
    """A sentence on a `Stages.plan`."""
    native = dict.fromkeys(name for is_native, name in plan if is_native)
    others = dict.fromkeys(name for is_native, name in plan if not is_native)
    rest = f"; Python runs {', '.join(others)}" if others else ""
    return f"The compiled core ({core.features()}) runs {', '.join(native) or 'nothing'}{rest}."
