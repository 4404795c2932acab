"""What to write in place of a step, or a dataset, that keeps work in Python."""

from typing import Any

from torch.utils.data import Subset

from hvd_data.vision.compiler.obstacles import name_of
from hvd_data.vision.compiler.steps import full_name, is_v2

_MULTI_VIEW = "hvd_data.transforms.MultiView(first, second, ...)"
_COMPILE = "fast = hvd_data.transforms.compile(transform)"
_FOR_ANNOTATIONS = ("BoundingBoxes", "BoundingBoxFormat", "KeyPoints")


def cure_for_step(step: Any) -> str:
    name = name_of(step)
    if is_v2(step) and name.endswith(_FOR_ANNOTATIONS):
        return "It changes no pixels, so it costs little where it is."
    held = [] if is_v2(step) else _pipelines_in(step)
    if not held:
        return f"Remove {name}, or replace it with a transform that docs/fast-path.md lists."
    views = f"If it makes several views of an image, write {_MULTI_VIEW} in place of {name}."
    if len(held) > 1:
        return views
    return f"If it only calls its .{held[0]}, pass that in its place. {views}"


def cure_for_dataset(dataset: Any) -> str:
    """For one whose `__getitem__` is its own, and which holds no compiled transform."""
    held = list(getattr(dataset, "__dict__", {}).values())
    if any(isinstance(value, Subset) for value in held):
        return (
            "If it gives a split a transform of its own, write train, val = "
            "hvd_data.split(dataset, [0.9, 0.1], transforms=[augment, plain])."
        )
    if any(full_name(type(value)).startswith("albumentations.") for value in held):
        return "Of transforms, only torchvision's and timm's can run natively."
    if hasattr(dataset, "with_transform"):
        return (
            f"For native speed in its transform, write {_COMPILE}, cast the column to "
            'datasets.Image(decode=False), and call fast(image["bytes"] or image["path"]).'
        )
    if any(map(_is_list_of_pipelines, held)):
        return f"If it makes several views of an image, use an ImageFolder with {_MULTI_VIEW}."
    if not any(map(callable, held)):
        return ""
    return (
        f"If it reads images, write {_COMPILE} and call fast(path) in place of "
        'transform(Image.open(path).convert("RGB")), or replace it with '
        "hvd_data.ImageList(paths, targets, transform)."
    )


def _pipelines_in(step: Any) -> list[str]:
    """The attributes that hold a `Compose` or the like."""
    own = getattr(step, "__dict__", {})
    return [name for name, part in own.items() if hasattr(part, "transforms")]


def _is_list_of_pipelines(value: Any) -> bool:
    return type(value) is list and len(value) > 1 and hasattr(value[0], "transforms")
