"""Counting a pass's unreadable samples against `max_errors`."""

import itertools
import warnings

from hvd_data.engines.contract import Delivery
from hvd_data.loader.record import Record

_MOST_SHOWN = 10


class ErrorBudget:
    def __init__(self, max_errors: int) -> None:
        self._max_errors = max_errors
        self._warned_of: set[int] = set()

    def spend(self, record: Record, delivery: Delivery) -> None:
        for error in itertools.chain.from_iterable(delivery.errors.values()):
            record.errors.setdefault(error.index, error)
            if len(record.errors) > self._max_errors:
                shown = list(record.errors.values())[-_MOST_SHOWN:]
                raise RuntimeError(
                    f"{len(record.errors)} unreadable samples in this pass are more than "
                    f"max_errors={self._max_errors}. Repair them (`hvd-data check PATH` "
                    "finds all), or raise max_errors.\n" + "\n".join(f"  {bad}" for bad in shown)
                )
            if error.index not in self._warned_of:
                self._warned_of.add(error.index)
                outcome = "Another takes its place" if record.substitutes else "It is left out"
                warnings.warn(f"{error}. {outcome}.", stacklevel=2)
