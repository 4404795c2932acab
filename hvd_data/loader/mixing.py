"""Refusing the block order where it would leave a rank's batches with few classes."""

import itertools
from dataclasses import replace
from typing import Any

from hvd_data.datasets.composed.walk import leaf_indices
from hvd_data.old_names import old_names
from hvd_data.order.blocks import BlockOrder
from hvd_data.order.orders import Shuffled
from hvd_data.order.plan import Plan
from hvd_data.order.strided import StridedPlan

__getattr__ = old_names(__name__)

_STEPS = 16
_ENOUGH = 0.75  # of the classes in a full shuffle's batch


def check_mixing(dataset: Any, plan: Plan) -> None:
    """Every rank looks at the first one's batches, so that all give the same answer."""
    if not isinstance(plan, StridedPlan) or not isinstance(plan.order, BlockOrder):
        return
    own = _classes(dataset, replace(plan, rank=0))
    full = _classes(dataset, replace(plan, rank=0, order=Shuffled(0)))
    if own < _ENOUGH * full:
        raise ValueError(
            f"A rank's batch would hold about {own:.0f} classes, where a full shuffle gives "
            f"{full:.0f}: the data is stored by class, and {plan.size} rank(s) share "
            f"{plan.order.layout.lanes} lanes of blocks. That harms batch normalisation. Pass "
            'shuffle="full", or shuffle the samples as you write the shards. To keep this order, '
            'as with SyncBatchNorm, pass shuffle="blocks".'
        )


def _classes(dataset: Any, plan: StridedPlan) -> float:
    """In the first few batches, on average; 0 where the labels are not known."""
    counts = []
    for step in itertools.islice(plan.steps(0, 0), _STEPS):
        try:
            labels = {
                int(leaf.targets[index])
                for leaf, indices in leaf_indices(dataset, step.indices)
                for index in indices.tolist()
            }
        except (AttributeError, LookupError, TypeError, ValueError, RuntimeError):
            return 0.0
        counts.append(len(labels))
    return sum(counts) / max(len(counts), 1)
