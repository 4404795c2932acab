"""Quicker ways to the very results of torchvision's steps that the core cannot take over.

Each class has methods that come before those of the step's own, while it is held (see held.py).
"""

import copy
import functools
import threading
from typing import Any

import numpy as np
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

from hvd_data.native.memory import BatchMemory
from hvd_data.seeding import generators_kept
from hvd_data.vision.compiler.stand_ins import StandIn, set_class, stand_in_for

_TRIALS = 12


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.memory = BatchMemory()


_OWN = _ThisThread()


class _IoUCrop(StandIn):
    """Its search makes dozens of torch's calls for each of dozens of trials."""

    def make_params(self: Any, flat_inputs: list[Any]) -> Any:
        found = [one for one in flat_inputs if isinstance(one, tv_tensors.BoundingBoxes)]
        is_usual = len(found) == 1 and found[0].format == tv_tensors.BoundingBoxFormat.XYXY
        if not (is_usual and found[0].dtype == torch.get_default_dtype() == torch.float32):
            return self.__class__.make_params(self, flat_inputs)
        height, width = v2.query_size(flat_inputs)
        boxes = found[0].numpy(force=True)
        while (overlap := self.options[int(torch.randint(len(self.options), (1,)))]) < 1:
            if (params := _crop_with(self, np.float32(overlap), boxes, width, height)) is not None:
                return params
        return {}


def _crop_with(step: Any, overlap: Any, boxes: Any, width: int, height: int) -> Any:
    """All of one option's trials, from draws that are made ahead."""
    before = torch.default_generator.get_state()
    draws = torch.rand(2 * step.trials, 2).numpy()
    whole = np.array([width, height], np.float32)
    shares = np.float32(step.min_scale) + np.float32(step.max_scale - step.min_scale) * draws
    sizes = (whole * shares).astype(int)
    tried, pair = [], 0  # a trial takes one pair of draws for its size, and one more for its place
    listed = sizes.tolist()
    for _ in range(step.trials):
        if step.min_aspect_ratio <= listed[pair][0] / listed[pair][1] <= step.max_aspect_ratio:
            tried.append(pair)
            pair += 1
        pair += 1
    rows = np.array(tried, int)
    starts = ((whole - sizes[rows]).astype(np.float32) * draws[rows + 1]).astype(int)
    first, last = (one.astype(np.float32)[:, None] for one in (starts, starts + sizes[rows]))
    centres = np.float32(0.5) * (boxes[:, :2] + boxes[:, 2:])
    is_inside = ((first < centres) & (centres < last)).all(-1)
    shared = (np.minimum(boxes[:, 2:], last) - np.maximum(boxes[:, :2], first)).clip(0).prod(-1)
    union = (boxes[:, 2:] - boxes[:, :2]).prod(-1) + (last - first).prod(-1) - shared
    with np.errstate(all="ignore"):
        passing = np.flatnonzero((is_inside & ~(shared / union < overlap)).any(-1))
    torch.default_generator.set_state(before)
    torch.rand(tried[passing[0]] + 2 if len(passing) else pair, 2)
    if not len(passing):
        return None
    (left, top), (new_width, new_height) = starts[passing[0]].tolist(), listed[tried[passing[0]]]
    place = {"top": top, "left": left, "height": new_height, "width": new_width}
    return {**place, "is_within_crop_area": torch.from_numpy(is_inside[passing[0]])}


class _Mixing(StandIn):
    """torchvision makes two or three new batches. This makes one, a sample at a time."""

    def transform(self: Any, inpt: Any, params: dict[str, Any]) -> Any:
        is_usual = type(inpt) is torch.Tensor and inpt.ndim == 4 and inpt.dtype == torch.float32
        is_usual = is_usual and inpt.is_cpu and inpt.is_contiguous() and not inpt.requires_grad
        if not is_usual or len(inpt) != params["batch_size"]:
            return self.__class__.transform(self, inpt, params)
        mixed = _OWN.memory.tensor(tuple(inpt.shape), inpt.stride(), inpt.dtype)
        # In NumPy, since torch's threads would take the cores from the loader's.
        samples, spare = inpt.numpy(), np.empty(inpt.shape[1:], np.float32)
        for row, result in enumerate(mixed.numpy()):
            if "box" in params:
                left, top, right, bottom = params["box"]
                result[:] = samples[row]
                result[:, top:bottom, left:right] = samples[row - 1, :, top:bottom, left:right]
            else:
                np.multiply(samples[row - 1], np.float32(1.0 - params["lam"]), out=result)
                result += np.multiply(samples[row], np.float32(params["lam"]), out=spare)
        return mixed


def _crop_trial() -> tuple[Any, ...]:
    corners = torch.tensor([[3.0, 4, 60, 70], [40, 9, 88, 30]], dtype=torch.float32, device="cpu")
    boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=(80, 90))
    return torch.rand(1, 80, 90, device="cpu"), boxes


def _mixing_trial() -> tuple[Any, ...]:
    return torch.rand(3, 3, 9, 9, device="cpu"), torch.arange(3, device="cpu")


_SHORTCUTS: dict[type[Any], tuple[type[Any], dict[str, Any], Any]] = {
    v2.RandomIoUCrop: (_IoUCrop, {}, _crop_trial),
    v2.MixUp: (_Mixing, {"num_classes": 3}, _mixing_trial),
    v2.CutMix: (_Mixing, {"num_classes": 3}, _mixing_trial),
}


def has_shortcut(step: Any) -> bool:
    return type(step) in _SHORTCUTS and shortcut_class(step.__class__) is not None


@functools.cache
def shortcut_class(kind: type[Any]) -> type[Any] | None:
    """None if this release of torchvision gives other results or draws."""
    methods, arguments, trial = _SHORTCUTS[kind]
    stand_in, theirs = stand_in_for(kind, methods), kind(**arguments)
    set_class(ours := copy.copy(theirs), stand_in)

    def outcome(step: Any, seed: int) -> list[torch.Tensor]:
        torch.default_generator.manual_seed(seed)
        return [*step(*trial()), torch.rand(1, device="cpu")]

    with generators_kept():
        pairs = (zip(outcome(ours, n), outcome(theirs, n), strict=True) for n in range(_TRIALS))
        return stand_in if all(torch.equal(*pair) for both in pairs for pair in both) else None
