"""An albumentations pipeline on deferred pixels.

Its own steps make all draws, from the picture's shape, and move masks and boxes. Crops, flips and
resizes of the picture are only noted, and `Normalize` is a table. Any other step gets real pixels.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image

from hvd_data.native.ops import FixedOp, constant, enum, fixed_op, struct
from hvd_data.native.program import Form, Packaging, Program, view
from hvd_data.vision.compiler.albumentations.steps import (
    AREA,
    FILTERS,
    QUARTER_TURNS,
    is_followed,
    name_of_step,
    normalising_table,
)
from hvd_data.vision.compiler.calls import Unread
from hvd_data.vision.compiler.deferred.picture import pixels_of
from hvd_data.vision.compiler.deferred.pixels import Edit, Pixels, Size, runner
from hvd_data.vision.transforms.albumentations import apply_albumentations

Noted = tuple[list[FixedOp], Size] | None


class Albumentations:
    """Called as a dataset calls a transform. The picture may be deferred, or `Unread`."""

    def __init__(self, pipeline: Any) -> None:
        self.pipeline = pipeline

    def __call__(self, image: Any, second: Any = None) -> Any:
        if isinstance(second, Image.Image):
            return apply_albumentations(
                self.pipeline, self.pipeline, _array(_pixels(image)), second
            )
        return apply_albumentations(self.pipeline, self.by_keyword, image, second)

    def by_keyword(self, image: Any, **data: Any) -> dict[str, Any]:
        """As the pipeline itself is called."""
        image = _pixels(image)
        is_simple = data.keys().isdisjoint(("force_apply", "images", "volume", "volumes"))
        if isinstance(image, Pixels) and is_simple and is_followed(self.pipeline):
            return _run(self.pipeline, image, data)
        result: dict[str, Any] = self.pipeline(image=_array(image), **data)
        return result

    def plan(self) -> list[tuple[bool, Any]]:
        """Each step, and whether the core does it."""
        if not is_followed(self.pipeline):
            return [(False, self.pipeline)]
        plan, is_deferred = [], True
        for step in self.pipeline.transforms:
            is_deferred &= name_of_step(step) in _NOTED
            plan.append((is_deferred or name_of_step(step) in ("Normalize", "ToTensorV2"), step))
        return plan


def _run(pipeline: Any, image: Any, data: dict[str, Any]) -> dict[str, Any]:
    """`image` is `Pixels`, with a blank of its shape in `data`, or None once `data` has it."""
    if not pipeline.py_random.random() < pipeline.p:
        return {"image": _array(image), **data}
    data = {"image": _blank(image.size), **data}
    pipeline.preprocess(data)
    for place, step in enumerate(steps := pipeline.transforms):
        name = name_of_step(step)
        if name is not None and not step.should_apply():
            step.params = {}
        elif image is not None and name in _NOTED:
            image, data = _note(step, image, data)
        elif name == "Normalize" and _is_rgb(data["image"]) and (table := normalising_table(step)):
            as_tensor = any(
                name_of_step(one) == "ToTensorV2" for one in steps[place + 1 : place + 2]
            )
            made = _normalised(image or _pixels_in(data["image"]), table, as_tensor)
            image, data = None, _for_others(step, _draw(step, data), data, made)
        elif name == "ToTensorV2" and image is None and data["image"].ndim == 3:
            planes = np.ascontiguousarray(data["image"].transpose(2, 0, 1))
            data = _for_others(step, _draw(step, data), data, torch.from_numpy(planes))
        else:
            data["image"], image = data["image"] if image is None else _array(image), None
            data = step(**data) if name is None else step(force_apply=True, **data)
        data = pipeline.check_data_post_transform(data)
    if image is not None:
        data["image"] = _array(image)
    result: dict[str, Any] = pipeline.postprocess(data)
    return result


def _draw(step: Any, data: dict[str, Any]) -> dict[str, Any]:
    params: dict[str, Any] = step.update_transform_params(params=step.get_params(), data=data)
    params |= step.get_params_dependent_on_data(params=params, data=data)
    step.params = params
    return params


def _for_others(step: Any, params: dict[str, Any], data: dict[str, Any], image: Any) -> Any:
    """`data` with `image`, and with the step applied to all else."""
    others = step.apply_with_params(params, **{**data, "image": None}) if len(data) > 1 else {}
    return {**others, "image": image}


def _note(step: Any, pixels: Pixels, data: dict[str, Any]) -> tuple[Pixels | None, Any]:
    params = _draw(step, data)
    if (noted := _NOTED[type(step).__name__](step, params, pixels.size)) is None:
        return None, step.apply_with_params(params, **{**data, "image": _array(pixels)})
    ops, size = noted
    edit = Edit(
        ops, size, "RGB", lambda image: Image.fromarray(step.apply(np.array(image), **params))
    )
    return pixels.edited(edit), _for_others(step, params, data, _blank(size))


def _crop(step: Any, params: dict[str, Any], size: Size) -> Noted:
    left, top, right, bottom = map(int, params["crop_coords"])
    if params.get("pad_params") or not (
        0 <= left < right <= size[0] and 0 <= top < bottom <= size[1]
    ):
        return None
    return [fixed_op("crop", *map(constant, (top, left, bottom - top, right - left)))], (
        right - left,
        bottom - top,
    )


def _resized(step: Any, old: Size, new: Size) -> Noted:
    """OpenCV's area filter is another one where a side grows."""
    grows, shrinks = (
        any(a < b for a, b in zip(*pair, strict=True)) for pair in ((old, new), (new, old))
    )
    code = AREA if shrinks and step.area_for_downscale else step.interpolation
    if code not in FILTERS or (code == AREA and grows):
        return None
    scaling = (enum("Filter", FILTERS[code]),)
    return [fixed_op("resize", constant(new[1]), constant(new[0]), scaling)], new


def _sized_crop(step: Any, params: dict[str, Any], size: Size) -> Noted:
    cropped = _crop(step, params, size)
    resized = cropped and _resized(step, cropped[1], (step.size[1], step.size[0]))
    return (cropped[0] + resized[0], resized[1]) if cropped and resized else None


def _scaled(step: Any, params: dict[str, Any], size: Size) -> Noted:
    width, height = (max(1, round(side * params["scale"])) for side in size)
    return _resized(step, size, (width, height))


def _mirrored(size: Size, *ways: str) -> Noted:
    ops = [fixed_op("mirror", enum("Mirroring", way)) for way in ways]
    return ops, size[::-1] if "diagonal" in ways else size


_NOTED: dict[str | None, Callable[[Any, dict[str, Any], Size], Noted]] = {
    "CenterCrop": _crop,
    "RandomCrop": _crop,
    "RandomResizedCrop": _sized_crop,
    "RandomSizedCrop": _sized_crop,
    "Resize": lambda step, _, size: _resized(step, size, (step.width, step.height)),
    "LongestMaxSize": _scaled,
    "SmallestMaxSize": _scaled,
    "HorizontalFlip": lambda step, _, size: _mirrored(size, "columns"),
    "VerticalFlip": lambda step, _, size: _mirrored(size, "rows"),
    "Transpose": lambda step, _, size: _mirrored(size, "diagonal"),
    "RandomRotate90": lambda step, params, size: _mirrored(size, *QUARTER_TURNS[params["factor"]]),
}


def _is_rgb(image: Any) -> bool:
    return isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,)


def _normalised(pixels: Pixels, table: bytes, as_tensor: bool) -> Any:
    """(h, w, 3). For a tensor, its memory is laid out as that will want it."""
    unread = pixels.unread()
    if (rendering := runner().run(_looking_up(table, as_tensor), unread)) is None:
        return np.frombuffer(table, np.float32).reshape(3, 256)[
            range(3), np.array(unread.load()[0])
        ]
    return rendering.outputs[0].numpy().transpose(1, 2, 0)


@functools.lru_cache(16)
def _looking_up(table: bytes, as_planes: bool) -> Program:
    layout = {"channels": 3, "element_bytes": 4, "channels_last": not as_planes}
    ending = struct(writing="look_up", table=table, entries=256, **layout)
    form = Form(torch.Tensor, torch.float32, channels_last=not as_planes)
    return Program((view((), ending),), (form,), Packaging())


def _pixels(image: Any) -> Any:
    """`Pixels` if they are deferred and RGB; otherwise the picture itself."""
    if isinstance(image, Unread):
        return Pixels.unread_of(image) or image.load()[0]
    return (getattr(image, "mode", None) == "RGB" and pixels_of(image)) or image


def _pixels_in(array: Any) -> Pixels:
    return Pixels.of(torch.from_numpy(np.require(array, requirements=("C", "W"))).permute(2, 0, 1))


def _array(image: Any) -> Any:
    if isinstance(image, Pixels):
        return image.array()
    return np.array(image) if isinstance(image, Image.Image) else image


@functools.lru_cache(1024)
def _blank(size: Size) -> Any:
    """It takes no memory."""
    return np.broadcast_to(np.uint8(0), (size[1], size[0], 3))
