"""`hvd_data.transforms.compile`."""

import os
import threading
from typing import Any

import torch

from hvd_data.native import core
from hvd_data.native.memory import BatchMemory
from hvd_data.native.program import PILLOW, Form
from hvd_data.vision.compiler.albumentations.noting import Albumentations
from hvd_data.vision.compiler.calls import ProgramRunner
from hvd_data.vision.compiler.deferred.picture import deferring
from hvd_data.vision.compiler.encoded import ENCODED, Opener, check_upright
from hvd_data.vision.compiler.obstacles import Unrecognised, qualified_name_of
from hvd_data.vision.compiler.pipelines import Obstacle, recognise, recognise_stretch
from hvd_data.vision.compiler.self_check import SelfChecks
from hvd_data.vision.compiler.settings import TransformSettings
from hvd_data.vision.compiler.stages import DECODING, Stages, described
from hvd_data.vision.compiler.steps import Wrapper, flattened
from hvd_data.vision.transforms.albumentations import apply_transform, is_albumentations

_BYTES = Form(torch.Tensor, torch.uint8)


def compile(transform: Any, *, exif: bool = False, strict: bool = False) -> "Compiled":
    """Return a faster version of a transform, with the same random draws and results.

    The result also takes a path or a file's bytes, in place of `Image.open(path).convert("RGB")`.
    It can be pickled, and its `explain()` says which steps run natively.

    Args:
        transform: Any callable, or an albumentations pipeline. Steps that are not recognised run as
            written.
        exif: Whether a photograph that is given as a path or as bytes is turned upright.
        strict: Whether a step that is not recognised is an error.
    """
    if not callable(transform):
        raise TypeError(
            f"transform={transform!r:.80} cannot be called; "
            "join several transforms with torchvision.transforms.Compose"
        )
    compiled = Compiled(transform, bool(exif), bool(strict))
    compiled._stages()
    return compiled


class Compiled(Wrapper):
    def __init__(self, transform: Any, exif: bool, strict: bool) -> None:
        self.transform, self._exif, self._strict = transform, exif, strict
        self._runtime = _Runtime()

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self.transform, self._exif, self._strict)

    def __repr__(self) -> str:
        return f"compile({self.transform!r})"

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        if "image" in keywords and not inputs and is_albumentations(self.transform):
            return self._by_keyword(**keywords)
        stages = None if keywords else self._stages()
        if inputs and isinstance(inputs[0], ENCODED):
            if self._exif and len(inputs) > 1:
                check_upright(inputs[0], inputs[1:])
            opener = self._runtime.threads.opener if stages else Opener(self._exif)
            unread = opener.unread(inputs[0])
            inputs = (unread if stages else unread.load()[0], *inputs[1:])
        with deferring():
            if keywords:
                return self.transform(*inputs, **keywords)
            return stages(*inputs) if stages else apply_transform(self.transform, *inputs)

    def _by_keyword(self, image: Any, **data: Any) -> dict[str, Any]:
        """As an albumentations pipeline is called."""
        has_core = self._stages() is not None
        if isinstance(image, ENCODED):
            unread = self._runtime.threads.opener.unread(image)
            image = unread if has_core else unread.load()[0]
        return Albumentations(self.transform).by_keyword(image, **data)

    def explain(self) -> str:
        """Which steps are native and, of the others, what is in the way."""
        stages, (form, obstacle) = self._stages(), self._form_and_obstacle()
        if stages is None:
            return f"Python runs everything, since {obstacle}"
        plan = described([DECODING] * (form == PILLOW) + list(stages.plan(form=form)))
        return plan if obstacle is None else f"{plan} In the way: {obstacle}"

    def _form_and_obstacle(self) -> tuple[Form, str | None]:
        """A transform may be written for Pillow's images or for tensors of bytes."""
        if (problem := core.problem()) is not None:
            return PILLOW, f"{problem}."
        if is_albumentations(self.transform):
            plan = Albumentations(self.transform).plan()
            others = [qualified_name_of(step) for is_native, step in plan if not is_native]
            return PILLOW, f"{others[0]} is not recognised." if others else None
        steps = list(flattened(self.transform))
        form = max((PILLOW, _BYTES), key=lambda form: recognise_stretch(steps, (form,)).length)
        try:
            self._runtime.checks.shapes_of(recognise(self.transform, first=form))
        except Unrecognised as reason:
            return form, f"{reason}. {reason.cure if isinstance(reason, Obstacle) else ''}".strip()
        return form, None

    def _stages(self) -> Stages | None:
        """This thread's, for the transform as it is now. None without a core."""
        runtime = self._runtime.in_this_process()
        own = runtime.threads
        if (
            not hasattr(own, "settings")
            or own.transform is not self.transform
            or not own.settings.is_current()
        ):
            if self._strict and (obstacle := self._form_and_obstacle()[1]) is not None:
                raise ValueError(f"strict=True, but {obstacle} Or leave strict out.")
            own.stages, own.opener = None, Opener(self._exif)
            if core.problem() is None:
                own.stages = Stages(
                    self.transform, ProgramRunner(runtime.lock, BatchMemory()), runtime.checks
                )
            own.transform, own.settings = self.transform, TransformSettings(self.transform)
        stages: Stages | None = own.stages
        return stages


class _Runtime:
    """What a compiled transform keeps between calls."""

    def __init__(self) -> None:
        self.checks, self.threads = SelfChecks(), threading.local()
        self.lock, self._pid = threading.Lock(), os.getpid()

    def in_this_process(self) -> "_Runtime":
        if self._pid != os.getpid():  # a fork may have caught another thread with the lock
            self.threads, self.lock, self._pid = threading.local(), threading.Lock(), os.getpid()
        return self
