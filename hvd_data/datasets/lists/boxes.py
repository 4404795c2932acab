"""Pictures, each with bounding boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.utils.data._utils.collate import default_collate_fn_map
from torchvision import tv_tensors

from hvd_data.datasets.encoded import PartneredImages
from hvd_data.datasets.ingredients import OwnImages
from hvd_data.datasets.lists.columns import by_position, check_length
from hvd_data.datasets.lists.masks import Masks, mask_for, whole_size
from hvd_data.vision.decoding.pictures import ImageError, reduction_for

_SPILL = 0.25  # annotations may reach a little past the edge, as a share of that side
# By EXIF orientation: whether the upright picture has the stored one's columns reversed, its rows
# reversed, and then the two exchanged.
_TURNS = {
    1: (False, False, False),
    2: (True, False, False),
    3: (True, True, False),
    4: (False, True, False),
    5: (False, False, True),
    6: (False, True, True),
    7: (True, True, True),
    8: (True, False, True),
}


class BoxedSample(tuple[Any, ...]):
    """Pictures and their boxes differ in size, so a batch of these is a list for each field."""


def _in_lists(samples: Sequence[BoxedSample], **_: Any) -> list[list[Any]]:
    return [list(column) for column in zip(*samples, strict=True)]


default_collate_fn_map[BoxedSample] = _in_lists  # which torch's manual offers for this


@dataclass(frozen=True)
class Boxes:
    """Image `n` has the rows `bounds[n]:bounds[n + 1]`. Forked workers share these arrays."""

    corners: NDArray[np.float32]
    bounds: NDArray[np.int64]
    labels: NDArray[np.int64] | None

    @classmethod
    def of(cls, boxes: Any, labels: Any, length: int) -> "Boxes":
        check_length("boxes", boxes := by_position("boxes", boxes), length)
        corners = [_corners(row, one) for row, one in enumerate(boxes)]
        bounds = np.cumsum([0, *map(len, corners)])
        if (joined := np.concatenate(corners)).max(initial=0) <= 1 and (joined % 1).any():
            raise ValueError(
                "All boxes lie between 0 and 1, as shares of a picture do. Multiply them by each "
                "picture's width and height: boxes= takes pixels"
            )
        if labels is None:
            return cls(joined, bounds, None)
        check_length("targets", labels := by_position("targets", labels), length)
        numbers = [_labels(row, one, len(corners[row])) for row, one in enumerate(labels)]
        return cls(joined, bounds, np.concatenate(numbers))

    def load(self, images: OwnImages, masks: Masks | None, row: int) -> tuple[Image.Image, Any]:
        """The upright picture, and the target that fits it."""
        orientation = reduction = 1
        if isinstance(images, PartneredImages):
            image, orientation = images.load_oriented(row)
            if images.reduce_to:
                reduction = reduction_for(whole_size(images, row, orientation), images.reduce_to)
        else:
            image = images.load(row)
        target = self._target(row, image, orientation, reduction)
        if masks is not None:
            target["masks"] = mask_for(image, orientation, images, masks, row)
        return image, target

    def _target(self, row: int, image: Image.Image, orientation: int, reduction: int) -> Any:
        """For `image`, which is the stored picture after reducing and then turning."""
        rows = slice(*self.bounds[row : row + 2])
        reverses_columns, reverses_rows, exchanges = _TURNS[orientation]
        size = np.array(image.size[::-1] if exchanges else image.size, np.float32)
        points = self.corners[rows].reshape(-1, 2, 2) / np.float32(reduction)
        if (points > size * (1 + _SPILL)).any() or (points[:, 0] > size).any():
            width, height = size * reduction
            raise ImageError(
                f"in row {row}, a box lies outside the picture, which is stored as {width:.0f} x "
                f"{height:.0f}: {self.corners[rows].tolist()!r:.200}. Give boxes in its pixels"
            )
        points = np.where([reverses_columns, reverses_rows], size - points[:, ::-1], points)
        corners = (points[..., ::-1] if exchanges else points).reshape(-1, 4).copy()
        canvas = image.height, image.width
        target = {"boxes": tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=canvas)}
        if self.labels is not None:
            target["labels"] = torch.from_numpy(self.labels[rows].copy())
        return target


def _corners(row: int, boxes: Any) -> NDArray[np.float32]:
    if getattr(getattr(boxes, "format", None), "value", "XYXY") != "XYXY":
        raise ValueError(f"boxes[{row}] is in {boxes.format.value}; convert it to XYXY")
    try:
        rows = [] if boxes is None else boxes.tolist() if hasattr(boxes, "tolist") else boxes
        corners = np.array(rows, np.float32)
    except (TypeError, ValueError):
        corners = np.zeros(1, np.float32)
    is_listed = not corners.size or (corners.ndim in (1, 2) and corners.shape[-1] == 4)
    if not is_listed or not np.isfinite(corners).all():
        raise ValueError(
            f"boxes[{row}] is {boxes!r:.80}; give a list of [left, top, right, bottom] for each "
            "image, or an empty list"
        )
    corners = corners.reshape(-1, 4)
    if (is_backwards := (corners[:, 2:] < corners[:, :2]).any(axis=1)).any():
        raise ValueError(
            f"boxes[{row}] has {corners[is_backwards][0].tolist()}, which is no [left, top, right, "
            "bottom]. If it ends in a width and a height, as COCO's do, add the left and the top"
        )
    return corners


def _labels(row: int, labels: Any, count: int) -> NDArray[np.int64]:
    """One number stands for all of an image's boxes."""
    numbers = np.asarray([] if labels is None else labels)
    is_whole = numbers.dtype.kind in "iu" or (numbers.dtype.kind == "f" and not (numbers % 1).any())
    if not is_whole or numbers.shape not in ((), (count,)):
        raise ValueError(
            f"targets[{row}] is {labels!r:.80}, but beside boxes= it must be a class number for "
            f"each of that image's {count} boxes. Pass any other column in fields="
        )
    return np.broadcast_to(numbers, count).astype(np.int64)
