"""Noticing that the targets of pairs are segmentation masks."""

from collections.abc import Callable

from PIL import Image

from hvd_data.datasets.refusals import refuse

Load = Callable[[int], Image.Image]

_PAIRS_TRIED = 3
_MOST_CLASSES = 64


def refuse_masks(length: int, inputs: Load, targets: Load, first_target: str) -> None:
    """A few flat colours beside a photograph's many. Unreadable files are left for the loader."""
    tried = range(0, length, max(1, length // _PAIRS_TRIED))[:_PAIRS_TRIED]
    try:
        colours = [_few_colours(targets, at) for at in tried]
        are_masks = min(colours) > 0 and max(colours) > 1
        are_masks = are_masks and not all(_few_colours(inputs, at) for at in tried)
    except (OSError, MemoryError):
        return
    if are_masks:
        refuse(
            ValueError(
                f"the targets, such as {first_target}, look like segmentation masks. "
                "PairedFolder would read them as RGB pictures, which transforms would blend. "
                "Use ImageList(images, masks=masks), or pass targets_are_pictures=True"
            )
        )


def _few_colours(load: Load, index: int) -> int:
    """How many, or 0 if they are many for a picture of that size."""
    image = load(index)
    return len(image.getcolors(min(_MOST_CLASSES, image.width * image.height // 4 + 1)) or ())
