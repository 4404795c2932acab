"""What to write in place of a step, or a dataset, that keeps a loader off the fast path."""

from typing import Any

from torch.utils.data import Subset

from hvd_data.vision.compiler.chains import recognise_chain
from hvd_data.vision.compiler.obstacles import name_of
from hvd_data.vision.compiler.steps import flattened, is_v2
from hvd_data.vision.transforms.albumentations import is_albumentations

_MULTI_VIEW = "hvd_data.transforms.MultiView(first, second, ...)"
_FOR_ANNOTATIONS = ("BoundingBoxes", "BoundingBoxFormat", "KeyPoints")


def cure_for_step(step: Any) -> str:
    """Empty where no change that keeps the step's effect would reach the fast path."""
    name = name_of(step)
    if is_v2(step) and name.endswith(_FOR_ANNOTATIONS):
        return "It changes no pixels, so it costs little where it is."
    if isinstance(steps := getattr(step, "transforms", None), list | tuple):
        is_cured = not is_v2(step) and all(map(_is_recognised, steps))
        cure = f"If {name} only calls its steps in turn, use torchvision's Compose in its place."
        return cure if is_cured else ""
    own = getattr(step, "__dict__", {})
    held = {key: part for key, part in own.items() if hasattr(part, "transforms")}
    if is_albumentations(step) or not all(map(_is_recognised, held.values())):
        return ""
    if not held:
        return f"The fast path needs a transform that docs/fast-path.md lists in place of {name}."
    views = f"If it makes several views of an image, write {_MULTI_VIEW} in place of {name}."
    if len(held) > 1:
        return views
    return f"If it only calls its .{next(iter(held))}, pass that in its place. {views}"


def cure_for_dataset(dataset: Any) -> str:
    """For one whose `__getitem__` is its own."""
    held = list(getattr(dataset, "__dict__", {}).values())
    if any(map(is_albumentations, held)):
        return (
            "If it only reads RGB pictures for its albumentations pipeline, "
            "hvd_data.ImageList(paths, targets, pipeline) does that faster."
        )
    if any(isinstance(value, Subset) for value in held) and any(map(_is_recognised, held)):
        return (
            "If it gives a split a transform of its own, write train, val = "
            "hvd_data.split(dataset, [0.9, 0.1], transforms=[augment, plain])."
        )
    return ""


def _is_recognised(transform: Any) -> bool:
    return callable(transform) and not recognise_chain(list(flattened(transform))).tail
