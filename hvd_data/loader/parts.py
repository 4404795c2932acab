"""The parts that a loader is made of, which its passes share."""

from typing import Any

from hvd_data.engines.reading import SampleReader
from hvd_data.engines.routing import Router
from hvd_data.loader.agreement import Agreement
from hvd_data.loader.checkpoints import Checkpoints
from hvd_data.loader.cursor import Cursor
from hvd_data.loader.error_budget import ErrorBudget
from hvd_data.loader.record import History
from hvd_data.loader.relay import SamplerLink
from hvd_data.loader.repetition import RepetitionAlarm
from hvd_data.loader.settings import Settings
from hvd_data.loader.stats import StarvationAlarm


class Parts:
    def __init__(self, settings: Settings, max_errors: int, fast: bool | None) -> None:
        self.settings, self._fast = settings, fast
        self.schedule = settings.schedule()
        self.cursor = Cursor(settings.training)
        self.link = SamplerLink(settings.source, self.cursor)
        self.history = History(self.cursor)
        self.checkpoints = Checkpoints(settings, self.schedule, self.cursor, self.history)
        self.agreement = Agreement(settings, self.schedule)
        self.error_budget = ErrorBudget(max_errors)
        self.starvation = StarvationAlarm()
        self.repetition = RepetitionAlarm(settings.dataset)
        substitutes = self.schedule.substitutes if settings.fills_slots else None
        self._reader = SampleReader(settings.dataset, max_errors, substitutes)
        self.router = Router(self._reader, fast)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no workers or threads."""
        return {**vars(self), "router": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.router = Router(self._reader, self._fast)
