"""Noticing a loader that is built anew in each epoch, and so gives epoch 0 each time."""

import collections
import warnings
import weakref
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hvd_data.datasets.composed.identity import sample_path
from hvd_data.datasets.composed.walk import layers
from hvd_data.runtime.launcher import is_first_rank


@dataclass(frozen=True, eq=False)
class _FirstEpoch:
    traits: Hashable
    witness: Any
    owner: "weakref.ref[RepetitionAlarm]"


_recent: collections.deque[_FirstEpoch] = collections.deque(maxlen=32)


class RepetitionAlarm:
    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._has_run = False

    def note_pass(self, traits: Hashable, epoch_was_chosen: bool) -> None:
        """A training pass has counted. Equal `traits` over the same data give the same batches."""
        is_first, self._has_run = not self._has_run, True
        if not is_first or epoch_was_chosen:
            for entry in [entry for entry in _recent if entry.owner() is self]:
                _recent.remove(entry)  # a loader that goes on is not being replaced
            return
        *_, whole = layers(self._dataset)
        traits, witness = (traits, sample_path(self._dataset, 0) or id(whole)), _witness(whole)
        has_files = isinstance(traits[1], str)
        same = [e for e in _recent if e.traits == traits and (has_files or e.witness is witness)]
        _recent.append(_FirstEpoch(traits, witness, weakref.ref(self)))
        # A mere pair may be meant to agree, unless one has replaced the other over one dataset.
        replaced = any(entry.owner() is None and entry.witness is witness for entry in same)
        if (replaced or len(same) > 1) and is_first_rank():
            warnings.warn(
                "This loader gives the same order and random draws as an earlier one over the "
                "same data, since every new Loader starts at epoch 0. Keep one loader for all "
                "epochs, or call set_epoch(epoch) on each new one (set_epoch(0), if you mean to "
                "repeat).",
                stacklevel=2,
            )


def _witness(dataset: Any) -> Any:
    """Tells a dataset from a later one at its address, without keeping its samples alive."""
    if hasattr(dataset, "__weakref__") or isinstance(dataset, np.ndarray):
        return weakref.ref(dataset)  # the same object for as long as the dataset lives
    return dataset[0] if isinstance(dataset, list | tuple) else dataset
