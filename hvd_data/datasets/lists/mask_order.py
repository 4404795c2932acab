"""Noticing, by their names, that a list of masks is out of step with its images."""

import os
import re
from collections import Counter

from hvd_data.storage.packed import PackedStrings

_LAST_WORD = re.compile(r"(\d+|[^\W\d_]+)$")


def check_same_order(images: PackedStrings, masks: PackedStrings) -> None:
    """Names say nothing unless most of those on one side are also on the other."""
    stems = [[path.rpartition(".")[0] or path for path in side] for side in (images, masks)]
    ids = list(map(_ids, stems))
    if ids[0] == ids[1]:
        return
    bare = [_ids([stem.rpartition("/")[2] for stem in side]) for side in stems]
    for ours, theirs in (ids, bare):
        if 4 * (Counter(ours) & Counter(theirs)).total() < 3 * len(ours):
            continue
        rows = {name: row for row, name in enumerate(theirs)}
        for row, name in enumerate(ours):
            if name != theirs[row] and name in rows:
                raise ValueError(
                    f"in row {row:,}, the image {images[row]} has the mask {masks[row]}, but "
                    f"{masks[rows[name]]} has the matching name. Make each mask's path from its "
                    "image's, so that both lists are in one order, or pass check_order=False"
                )


def _ids(names: list[str]) -> list[str]:
    """Without the whole words that all begin and end with: `img_7_mask` becomes `7`."""
    start = _LAST_WORD.sub("", os.path.commonprefix(names))  # noqa: RUF071
    end = os.path.commonprefix([name[::-1] for name in names])  # noqa: RUF071
    end = _LAST_WORD.sub("", end)
    return [name[len(start) : len(name) - len(end)] for name in names]
