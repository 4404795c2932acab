"""Noticing that the block order leaves a rank's batches with few classes."""

import itertools
import warnings
from dataclasses import replace
from typing import Any

from hvd_data.datasets.composed.stored import leaf_indices
from hvd_data.order.blocks import BlockOrder
from hvd_data.order.orders import Shuffled
from hvd_data.order.plan import Plan
from hvd_data.order.strided import StridedPlan

_STEPS = 16
_ENOUGH = 0.75  # of the classes in a full shuffle's batch


class MixingAlarm:
    """Looks once at each world size."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._sizes: set[int] = set()

    def check(self, plan: Plan) -> None:
        if not isinstance(plan, StridedPlan) or not isinstance(plan.order, BlockOrder):
            return
        if plan.rank or plan.size in self._sizes:
            return
        self._sizes.add(plan.size)
        own, full = self._classes(plan), self._classes(replace(plan, order=Shuffled(0)))
        if own < _ENOUGH * full:
            warnings.warn(
                f"A rank's batch holds about {own:.0f} classes, where a full shuffle would give "
                f"{full:.0f}: the data is stored by class, and {plan.size} rank(s) share "
                f"{plan.order.layout.lanes} lanes of blocks. That harms batch normalisation. "
                "Shuffle the samples as you write the shards, use SyncBatchNorm, or pass "
                'shuffle="full".',
                stacklevel=2,
            )

    def _classes(self, plan: StridedPlan) -> float:
        """In the first few batches, on average; 0 where the labels are not known."""
        counts = []
        for step in itertools.islice(plan.steps(0, 0), _STEPS):
            try:
                labels = {
                    int(leaf.targets[index])
                    for leaf, indices in leaf_indices(self._dataset, step.indices)
                    for index in indices.tolist()
                }
            except (AttributeError, LookupError, TypeError, ValueError, RuntimeError):
                return 0.0
            counts.append(len(labels))
        return sum(counts) / max(len(counts), 1)
