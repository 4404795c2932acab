"""The classes that weights and strata are made from."""

import warnings
from typing import Any

from hvd_data.datasets.composed.labels import is_regrouped, labels_of
from hvd_data.order.keys import Indices
from hvd_data.seeding import generators_kept


def class_labels(source: Any) -> Indices:
    """The stored labels, which saved states rely on, with a warning if the loop sees others."""
    labels = labels_of(source)
    try:
        with generators_kept():
            finding = "joins or splits its classes" if is_regrouped(source, labels) else None
    except Exception as error:
        finding = f"may join its classes (given a stored label, it raised {error!r})"
    if finding is not None:
        warnings.warn(
            f"The dataset's target_transform {finding}, but classes are balanced by the stored "
            "labels. Make an array `labels` of the transformed ones, and pass "
            "weights=1 / np.bincount(labels)[labels], or ClassStratifiedSampler(labels).",
            stacklevel=3,
        )
    return labels
