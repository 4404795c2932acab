"""Images and their targets, from columns."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torchvision.transforms import v2

from hvd_data.arguments import checked_index
from hvd_data.datasets.base import ImageDataset, Transform, checked_transform, takes_two
from hvd_data.datasets.encoded import EncodedImages, PartneredImages
from hvd_data.datasets.ingredients import Images, Ingredients
from hvd_data.datasets.list_views import IntegerView, ListView
from hvd_data.datasets.lists.arrays import ArrayImages
from hvd_data.datasets.lists.boxes import BoxedSample, Boxes
from hvd_data.datasets.lists.columns import Column, by_position, check_length, without_gaps
from hvd_data.datasets.lists.listed_images import picture_array, source_of
from hvd_data.datasets.lists.mask_order import check_same_order
from hvd_data.datasets.lists.masks import Masks, load_with_mask
from hvd_data.datasets.options import checked_options
from hvd_data.datasets.pickling import Plain
from hvd_data.datasets.roots import Root, open_listed
from hvd_data.datasets.sources import ListedFiles
from hvd_data.order.keys import Indices
from hvd_data.storage.addresses import absolute, normalised, scheme_of, shown
from hvd_data.vision.compiler.albumentations.noting import Albumentations
from hvd_data.vision.decoding.masks import colour_table
from hvd_data.vision.decoding.partners import checked_untagged
from hvd_data.vision.decoding.pictures import reduction_for
from hvd_data.vision.transforms.albumentations import apply_transform, is_albumentations


class ImageList(ImageDataset):
    """A dataset from lists, arrays or a DataFrame's columns.

    An item is `(image, target, *fields)`, without the parts that were not given.

    Args:
        images: Paths, URLs or encoded bytes, or a `uint8` array of pictures.
        targets: One for each image. They are never renumbered.
        transform: Gets an upright 8-bit RGB Pillow image, and with `masks` a `Mask` too.
        target_transform: Gets the target, or the transformed mask.
        masks: A file for each image, in the target's place. It keeps its stored numbers.
        boxes: For each image, rows of left, top, right and bottom, in pixels of the picture as it
            is stored. The target is then a dict of "boxes", with "labels" from `targets` and with
            "masks", which the transform gets too. A batch has a list for each field.
        fields: More columns.
        root: Any place that relative paths start from. The default is the working directory.
        missing: What stands for a target that is None or NaN. Without it, those are refused.
        mask_colours: Each class's colour, or a dict from colours to numbers, for coloured masks.
        mask_dtype: `torch.uint8` or `torch.int32`. By default the first mask's depth decides.
        untagged: "stored" or "upright": how a mask without an EXIF orientation lies, where its
            picture has one and the sizes cannot tell.
        check_order: Whether to refuse masks whose names match the images of other rows.
        **options: `exif`, `cache`, `reduce_to`, `background`, `bits`, `storage_options`, `index`
            and `disk_cache`, which all datasets take. docs/datasets.md explains them.
    """

    _PRIVATE = ("files", "_masks", "_boxes", "_columns", "_has_targets")
    _has_target_transform = True

    def __init__(
        self,
        images: Any,
        targets: Any = None,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        *,
        masks: Any = None,
        boxes: Any = None,
        fields: Iterable[Any] = (),
        root: str | os.PathLike[str] | None = None,
        missing: Any = None,
        mask_colours: Any = None,
        mask_dtype: torch.dtype | None = None,
        untagged: str | None = None,
        check_order: bool = True,
        **options: Any,
    ) -> None:
        _check_arguments(targets, transform, target_transform, masks, boxes, fields)
        if masks is None and any(one is not None for one in (mask_colours, mask_dtype, untagged)):
            raise ValueError("mask_colours=, mask_dtype= and untagged= are for masks: pass masks=")
        if mask_dtype not in (None, torch.uint8, torch.int32):
            raise ValueError(f"mask_dtype={mask_dtype!r}: give torch.uint8 or torch.int32")
        reading = checked_options(self, options)
        images = by_position("images", images)
        if not len(images):
            raise ValueError("images is empty; check the filter or the pattern that made it")
        place = "." if root is None else root
        address = absolute(place.name if isinstance(place, Root) else normalised(place))
        part_of = open_listed(place, reading.storage_options, reading.index, reading.disk_cache)
        self.root = shown(address) if scheme_of(address) else os.path.abspath(address)
        self.target_transform = checked_transform("target_transform", target_transform)
        self._boxes = None if boxes is None else Boxes.of(boxes, targets, len(images))
        targets = targets if boxes is None else None
        named = {} if targets is None else {"targets": without_gaps(targets, missing)}
        named |= {f"fields[{number}]": column for number, column in enumerate(fields)}
        self._columns = [Column.of(name, values, len(images)) for name, values in named.items()]
        self._has_targets = targets is not None

        files: Any = picture_array(images)
        if files is None:
            source = source_of("images", images, address, part_of, reading)
            kind = EncodedImages if masks is None and boxes is None else PartneredImages
            files = kind(source, self.root, reading)
        elif reduction_for(files.pictures.shape[1:3], reading.reduce_to) > 1:
            raise ValueError(
                f"reduce_to={reading.reduce_to} saves decoding, and an array is decoded already; "
                "leave it out, and resize in the transform"
            )
        self._masks: Masks | None = None
        if masks is not None:
            check_length("masks", masks := by_position("masks", masks), len(images))
            source = source_of("masks", masks, address, part_of, reading)
            self._masks = Masks(source, self.root, reading)
            listed = getattr(files, "source", None)
            if check_order and isinstance(listed, ListedFiles) and isinstance(source, ListedFiles):
                check_same_order(listed.paths, source.paths)
            self._masks.colours = None if mask_colours is None else colour_table(mask_colours)
            self._masks.untagged = checked_untagged(untagged)
            self._masks.learn_from_a_few(mask_dtype)
        super().__init__(files, transform)

    def _plain_state(self) -> Plain:
        return {
            **super()._plain_state(),
            "masks": self._masks and self._masks.plain(),
            "boxes": self._boxes and vars(self._boxes),
            "columns": [column.plain() for column in self._columns],
            "has_targets": self._has_targets,
        }

    def _take_plain_state(self, state: Plain) -> None:
        images, masks = state["images"], state["masks"]
        self._boxes = Boxes(**state["boxes"]) if state.get("boxes") else None
        kind = EncodedImages if masks is None and self._boxes is None else PartneredImages
        self.files = ArrayImages(**images) if "pictures" in images else kind.restored(images)
        self._masks = masks and Masks.restored(masks)
        self._columns = [Column(**column) for column in state["columns"]]
        self._has_targets = state["has_targets"]

    def _label_arrays(self) -> list[NDArray[Any]]:
        if self._boxes is not None:
            return [array for array in vars(self._boxes).values() if array is not None]
        if self._masks is not None:
            return [np.frombuffer(self._masks.digest().encode(), np.uint8)]
        return self._columns[0].arrays() if self._has_targets else []

    @property
    def targets(self) -> Sequence[Any]:
        """Read-only: choose samples with a `Subset`."""
        if not self._has_targets:
            raise AttributeError("this ImageList was given no targets")
        column = self._columns[0]
        values = column.values
        if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind == "i":
            return IntegerView(values)
        return ListView(len(self), column.__getitem__)

    def __getitem__(self, index: int) -> Any:
        if self._boxes is not None:
            return self._with_boxes(self._boxes, checked_index(index, len(self)))
        if self._masks is None:
            return super().__getitem__(index)
        ingredients, index = _Masked(self), checked_index(index, len(self))
        pair, transform = ingredients.load(index), ingredients.transform
        return ingredients.sample(
            index, pair if transform is None else apply_transform(transform, *pair)
        )

    def _with_boxes(self, boxes: Boxes, index: int) -> BoxedSample:
        image, target = boxes.load(self.files, self._masks, index)
        if is_albumentations(self.transform):
            image, target = Albumentations(self.transform)(image, target)
        elif self.transform is not None:
            image, target = self.transform(image, target)
        if self.target_transform is not None:
            target = self.target_transform(target)
        return BoxedSample((image, target, *self.item(index, None)[1:]))

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "transform" and (getattr(self, "_masks", None) or getattr(self, "_boxes", None)):
            _check_takes_mask(value)
        if name == "target_transform" and getattr(self, "_masks", None) is not None:
            _check_keeps_numbers(value)
        super().__setattr__(name, value)

    def ingredients(self) -> Ingredients | str:
        if self._boxes is not None:
            return "the dataset has boxes"
        return super().ingredients() if self._masks is None else _Masked(self)

    def item(self, index: int, image: Any) -> tuple[Any, ...]:
        values = [column[index] for column in self._columns]
        if self._has_targets and self.target_transform is not None:
            values[0] = self.target_transform(values[0])
        return image, *values

    def columns(self, indices: Indices) -> list[Any] | None:
        return [column.collated(indices) for column in self._columns]


class _Masked(Ingredients):
    @property
    def sources(self) -> Sequence[Images]:
        return [self.dataset.files, self.dataset._masks]

    @property
    def transform(self) -> Any:
        transform, on_mask = self.dataset.transform, self.dataset.target_transform
        if on_mask is None:
            return transform
        if is_albumentations(transform):
            transform = partial(apply_transform, transform)
        return v2.Compose([*filter(None, [transform]), _TargetTransform(on_mask)])

    @property
    def mask_dtype(self) -> torch.dtype | None:
        dtype: torch.dtype = self.dataset._masks.dtype
        return dtype

    @property
    def draws(self) -> bool:
        return False

    def load(self, index: int) -> list[Any]:
        return list(load_with_mask(self.dataset.files, self.dataset._masks, index))

    def leading(self, transformed: Any) -> tuple[Any, ...]:
        if not isinstance(transformed, tuple | list) or len(transformed) != 2:
            raise TypeError(
                f"the transform returned a {type(transformed).__name__}; "
                "it is called as transform(image, mask), and must return both"
            )
        return tuple(transformed)

    def fields(self, index: int) -> tuple[Any, ...]:
        return tuple(self.dataset.item(index, None)[1:])

    def columns(self, indices: Indices) -> list[Any] | None:
        columns: list[Any] | None = self.dataset.columns(indices)
        return columns


class _TargetTransform:
    __name__ = "the target_transform"

    def __init__(self, transform: Transform) -> None:
        self._transform = transform

    def __call__(self, image: Any, mask: Any) -> tuple[Any, Any]:
        return image, self._transform(mask)


def _check_arguments(
    targets: Any, transform: Any, on_target: Any, masks: Any, boxes: Any, fields: Any
) -> None:
    if callable(targets):
        raise TypeError(f"targets is a {type(targets).__name__}: pass a transform as transform=")
    if targets is not None and masks is not None and boxes is None:
        raise ValueError("masks take the place of targets: pass the targets as fields=[targets]")
    if on_target is not None and targets is None and masks is None and boxes is None:
        raise ValueError("target_transform= has nothing to work on: pass targets too")
    if not isinstance(fields, list | tuple):
        raise TypeError(
            f"fields is a {type(fields).__name__}; give a list of columns: fields=[df.age]"
        )
    if masks is not None or boxes is not None:
        _check_takes_mask(transform)
        _check_keeps_numbers(on_target)


def _check_takes_mask(transform: Any) -> None:
    if callable(transform) and not takes_two(transform):
        raise TypeError(
            f"the transform, a {type(transform).__name__}, cannot be called as "
            "transform(image, mask); those of torchvision.transforms.v2 can, and move both alike"
        )


def _check_keeps_numbers(step: Any) -> None:
    """Unlike v2's, torchvision's first transforms take a mask for a picture."""
    for inner in getattr(step, "transforms", ()):
        _check_keeps_numbers(inner)
    way = str(getattr(step, "interpolation", "nearest")).lower()
    if type(step).__module__ == "torchvision.transforms.transforms" and "nearest" not in way:
        raise TypeError(
            f"the target_transform has {step}, which would blend the mask's numbers. Resize image "
            "and mask together in a v2 transform, or pass interpolation=InterpolationMode.NEAREST"
        )
