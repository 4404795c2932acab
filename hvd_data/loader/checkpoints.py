"""Saving and loading a loader's place."""

from typing import Any

from hvd_data.datasets.composed.identity import files_fingerprint, fingerprint
from hvd_data.loader.cursor import Cursor
from hvd_data.loader.record import History
from hvd_data.loader.settings import Settings
from hvd_data.loader.state import Identity, decode, encode
from hvd_data.order.strided import StridedPlan
from hvd_data.samplers.schedules import Schedule


class Checkpoints:
    def __init__(
        self, settings: Settings, schedule: Schedule, cursor: Cursor, history: History
    ) -> None:
        self._dataset, self._seed = settings.dataset, settings.seed
        self._schedule, self._cursor, self._history = schedule, cursor, history
        self._files_when_built = files_fingerprint(self._dataset)

    def identity(self) -> Identity:
        """Of what a pass that starts now would read."""
        length = len(self._dataset)
        return Identity(self._seed, self._schedule.order_name, length, fingerprint(self._dataset))

    def state(self) -> dict[str, Any]:
        return encode(self._cursor.saved_mark(), self._running_identity())

    def snapshot(self, before_batch_in_hand: bool) -> list[dict[str, Any]]:
        """The arguments of a `load` that also remembers a `break`."""
        identity = self._running_identity()
        marks = self._cursor.snapshot(before_batch_in_hand)
        return [encode(mark, identity) for mark in marks if mark is not None]

    def load(self, *states: Any) -> None:
        identity = self.identity()
        plan = self._schedule.plan()
        end = plan.length if isinstance(plan, StridedPlan) else None
        older = {self._files_when_built, files_fingerprint(self._dataset)}
        self._cursor.load(*(decode(state, identity, older, end) for state in states))

    def _running_identity(self) -> Identity:
        # A Subset's indices are hashed once a pass, since a loop may save in every step.
        running = self._history.running
        return self.identity() if running is None else running.identity
