"""The classes that weights and strata are made from."""

from typing import Any

from hvd_data.datasets.composed.labels import is_regrouped, labels_of
from hvd_data.order.keys import Indices
from hvd_data.seeding import generators_kept


def class_labels(source: Any) -> Indices:
    """The stored labels, unless the loop is known to see other classes."""
    labels = labels_of(source)
    try:
        with generators_kept():
            is_ambiguous = is_regrouped(source, labels)
    except Exception:  # the target_transform wants more than a stored label
        is_ambiguous = False
    if is_ambiguous:
        raise ValueError(
            "The dataset's target_transform joins or splits its classes, so it is unclear which "
            "to balance. Make an array `labels` of those that you mean, and pass "
            "weights=1 / np.bincount(labels)[labels], or ClassStratifiedSampler(labels)."
        )
    return labels
