"""Noticing that the targets of pairs are segmentation masks."""

from hvd_data.datasets.ingredients import Images

_PAIRS_TRIED = 3
_MOST_CLASSES = 64


def refuse_masks(inputs: Images, targets: Images) -> None:
    """A few flat colours beside a photograph's many. Unreadable files are left for the loader."""
    tried = range(0, len(targets), max(1, len(targets) // _PAIRS_TRIED))[:_PAIRS_TRIED]
    try:
        colours = [_few_colours(targets, at) for at in tried]
        are_masks = min(colours) > 0 and max(colours) > 1
        are_masks = are_masks and not all(_few_colours(inputs, at) for at in tried)
    except (OSError, MemoryError):
        return
    if are_masks:
        raise ValueError(
            f"the targets, such as {targets.path(0)}, look like segmentation masks. PairedFolder "
            "would read them as RGB pictures, which resizing blends and colour transforms change. "
            "Use hvd_data.ImageList(images, masks=masks), or pass targets_are_pictures=True"
        )


def _few_colours(images: Images, index: int) -> int:
    """How many, or 0 if they are many for a picture of that size."""
    image = images.load(index)
    return len(image.getcolors(min(_MOST_CLASSES, image.width * image.height // 4 + 1)) or ())
