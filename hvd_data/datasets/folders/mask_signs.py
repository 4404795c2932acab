"""Noticing that the targets of pairs are segmentation masks."""

import contextlib
import warnings

from hvd_data.datasets.ingredients import Images

_PAIRS_TRIED = 3
_MOST_CLASSES = 64


def warn_of_masks(inputs: Images, targets: Images) -> None:
    """A few flat colours beside a photograph's many. Unreadable files are left for the loader."""
    tried = range(0, len(targets), max(1, len(targets) // _PAIRS_TRIED))[:_PAIRS_TRIED]
    with contextlib.suppress(OSError, MemoryError):
        if all(_is_flat(targets, at) for at in tried) and not all(
            _is_flat(inputs, at) for at in tried
        ):
            warnings.warn(
                f"The targets, such as {targets.path(0)}, look like segmentation masks. "
                "PairedFolder reads them as RGB pictures, which resizing blends and colour "
                "transforms change. Use hvd_data.ImageList(images, masks=masks).",
                stacklevel=3,
            )


def _is_flat(images: Images, index: int) -> bool:
    return images.load(index).getcolors(_MOST_CLASSES) is not None
