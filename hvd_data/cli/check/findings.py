"""From decoded files to the result of `check`, which is also its JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hvd_data.cli.check.inspection import Inspection
from hvd_data.cli.check.listing import Listing
from hvd_data.datasets.classes import composed

Result = dict[str, Any]

_REDUCE_TO = 512


def findings(listings: Sequence[Listing], inspections: Sequence[Inspection]) -> Result:
    parts = list(zip(listings, inspections, strict=True))
    unreadable = [
        {"path": listing.path(index), "reason": reason}
        for listing, inspection in parts
        for index, reason in inspection.errors.items()
    ]
    faults = [fault for part in parts for fault in (*part[0].faults, *_unequal_pairs(*part))]
    groups = list(_same_pixels(listings, inspections))
    leaks = [len({file["split"] for file in group}) > 1 for group in groups]
    sizes = Counter((w, h) for each in inspections for w, h in each.sizes.tolist() if w)
    encodings = sum((each.encodings for each in inspections), Counter[tuple[str, str]]())
    return {
        "ok": not unreadable and not faults,
        "splits": [_summary(listing) for listing in listings],
        "unreadable": unreadable,
        "faults": faults,
        "warnings": [text for part in parts for text in (*part[0].warnings, *_oversize(*part))],
        "sizes": [{"width": w, "height": h, "images": n} for (w, h), n in sizes.most_common()],
        "modes": [{"format": f, "mode": m, "images": n} for (f, m), n in encodings.most_common()],
        "class_differences": list(_class_differences(listings)),
        "duplicates": [group for group, leak in zip(groups, leaks, strict=True) if not leak],
        "leaks": [group for group, leak in zip(groups, leaks, strict=True) if leak],
    }


def _summary(listing: Listing) -> Result:
    split = listing.split
    return {
        "name": split.name,
        "path": split.path,
        "layout": split.kind,
        "description": split.describe(),
        "images": len(listing.images),
        "classes": listing.class_counts,
    }


def _oversize(listing: Listing, inspection: Inspection) -> Iterator[str]:
    side = int(np.median(inspection.sizes.min(axis=1))) if len(inspection.sizes) else 0
    if side >= 2 * _REDUCE_TO:
        yield (
            f"half of the images of {listing.split.path} have both sides of {side:,} pixels or "
            f"more; if you resize them to 256 or less, reduce_to={_REDUCE_TO} on the dataset "
            "reads them faster"
        )


def _unequal_pairs(listing: Listing, inspection: Inspection) -> Iterator[str]:
    if not listing.paired:
        return
    inputs, targets = inspection.sizes.reshape(2, -1, 2)
    readable = inputs.all(axis=1) & targets.all(axis=1)
    for first in np.flatnonzero(readable & (inputs != targets).any(axis=1)).tolist():
        sides = (
            "{} is {} x {}".format(listing.path(index), *inspection.sizes[index])
            for index in (first, first + len(inputs))
        )
        yield f"a pair differs in size: {' and '.join(sides)}; resize one, or remove both"


def _same_pixels(
    listings: Sequence[Listing], inspections: Sequence[Inspection]
) -> Iterator[list[Result]]:
    """Each group of files that decode alike, in the order of their first members."""
    digests = np.concatenate([each.digests for each in inspections])
    readable = np.concatenate([each.sizes[:, 0] > 0 for each in inspections])
    # Masks are often alike, as when they are empty.
    readable &= np.concatenate([np.arange(len(one.images)) < one.first_mask for one in listings])
    _, numbers, counts = np.unique(digests, return_inverse=True, return_counts=True)
    repeated = readable & (counts[numbers] > 1)
    groups: dict[int, list[Result]] = {}
    start = 0
    for listing in listings:
        for index in np.flatnonzero(repeated[start : start + len(listing.images)]).tolist():
            groups.setdefault(int(numbers[start + index]), []).append(
                {
                    "path": listing.path(index),
                    "split": listing.split.name,
                    "class": listing.class_of(index),
                }
            )
        start += len(listing.images)
    return iter(groups.values())


def _class_differences(listings: Sequence[Listing]) -> Iterator[Result]:
    """How each labelled split's classes differ from the first one's."""
    labelled = [listing for listing in listings if listing.class_counts]
    names = [
        {composed(name) for name, count in listing.class_counts.items() if count}
        for listing in labelled
    ]
    for listing, own in zip(labelled[1:], names[1:], strict=True):
        if own != names[0]:
            yield {
                "split": listing.split.name,
                "compared_with": labelled[0].split.name,
                "missing": sorted(names[0] - own),
                "extra": sorted(own - names[0]),
            }
