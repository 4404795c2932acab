"""Calling an albumentations pipeline as a dataset calls a transform."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image

Run = Callable[..., dict[str, Any]]


def is_albumentations(transform: Any) -> bool:
    """By name, since the library is optional."""
    bases = ("albumentations.core.composition", "albumentations.core.transforms_interface")
    return any(kind.__module__ in bases for kind in type(transform).__mro__)


def apply_transform(transform: Any, *inputs: Any) -> Any:
    """`transform(*inputs)`, also where that is of albumentations, which takes arrays by keyword."""
    if not is_albumentations(transform):
        return transform(*inputs)
    return apply_albumentations(transform, transform, np.array(inputs[0]), *inputs[1:])


def apply_albumentations(pipeline: Any, run: Run, image: Any, second: Any = None) -> Any:
    """`second` is a mask, a second picture, or a dict of `boxes` and what goes with them."""
    if second is None:
        return run(image=image)["image"]
    if isinstance(second, Image.Image):
        return tuple(run(images=np.stack([np.asarray(image), np.asarray(second)]))["images"])
    if isinstance(second, dict):
        return _with_boxes(pipeline, run, image, second)
    result = run(image=image, mask=_mask_array(second))
    return result["image"], _mask_like(second, result["mask"])


def _mask_array(mask: torch.Tensor) -> Any:
    """OpenCV takes few types of integer, and a dataset's masks have 16 bits at most."""
    return mask.numpy() if mask.dtype == torch.uint8 else mask.numpy().astype(np.uint16)


def _mask_like(given: torch.Tensor, made: Any) -> Any:
    if isinstance(made, torch.Tensor):
        return made.to(given.dtype)
    return made.astype(given.numpy().dtype, copy=False)


def _with_boxes(pipeline: Any, run: Run, image: Any, target: dict[str, Any]) -> tuple[Any, Any]:
    """The boxes come back as they went in, `xyxy` in pixels, whatever the pipeline's format."""
    from albumentations.core import bbox_utils  # type: ignore[import-untyped]
    from torchvision import tv_tensors  # it takes seconds to import

    if (processor := getattr(pipeline, "processors", {}).get("bboxes")) is None:
        raise ValueError(
            "The dataset has boxes, which this albumentations pipeline would leave where they are. "
            'Write A.Compose([...], bbox_params=A.BboxParams("pascal_voc")).'
        )
    own_format, boxes = processor.params.format, target["boxes"]

    def converted(rows: Any, old: str, new: str, size: tuple[int, int]) -> Any:
        shape = {"height": size[0], "width": size[1]}
        if old != new and old != "albumentations":
            rows = bbox_utils.convert_bboxes_to_albumentations(rows, old, shape)
        if old != new and new != "albumentations":
            rows = bbox_utils.convert_bboxes_from_albumentations(rows, new, shape)
        return rows

    # Each box carries its number in a fifth column, which tells which ones are left.
    numbered = np.column_stack([boxes.numpy(), np.arange(len(boxes))]).astype(np.float32)
    data = {"bboxes": converted(numbered, "pascal_voc", own_format, boxes.canvas_size)}
    data |= {field: [0] * len(boxes) for field in processor.params.label_fields or ()}
    if "masks" in target:
        data["mask"] = _mask_array(target["masks"])
    result = run(image=image, **data)
    made = result["image"]
    height, width = made.shape[-2:] if isinstance(made, torch.Tensor) else made.shape[:2]
    rows = np.asarray(result["bboxes"], np.float32).reshape(-1, 5)
    rows = converted(rows, own_format, "pascal_voc", (height, width)).astype(np.float32)
    moved = tv_tensors.BoundingBoxes(rows[:, :4], format="XYXY", canvas_size=(height, width))
    changed = {"boxes": moved}
    if "labels" in target:
        changed["labels"] = target["labels"][torch.from_numpy(rows[:, 4]).long()]
    if "masks" in target:
        changed["masks"] = _mask_like(target["masks"], result["mask"])
    return made, target | changed
