"""The parts that a loader is made of, which its passes share."""

from typing import Any

from hvd_data.engines.reading import SampleReader
from hvd_data.engines.routing import Router
from hvd_data.loader.agreement import Agreement
from hvd_data.loader.checkpoints import Checkpoints
from hvd_data.loader.cursor import Cursor
from hvd_data.loader.error_budget import ErrorBudget
from hvd_data.loader.gathering import gather
from hvd_data.loader.mixing import MixingAlarm
from hvd_data.loader.record import History
from hvd_data.loader.relay import SamplerLink
from hvd_data.loader.repetition import RepetitionAlarm
from hvd_data.loader.settings import Settings
from hvd_data.loader.stats import StarvationAlarm
from hvd_data.samplers.schedules import ForeignSchedule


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
        self.mixing = MixingAlarm(settings.dataset)
        self.repetition = RepetitionAlarm(settings.dataset)
        substitutes = self.schedule.substitutes if settings.fills_slots else None
        self._reader = SampleReader(settings.dataset, max_errors, substitutes)
        self.router = Router(self._reader, fast)
        # Of the copy that Lightning runs in this loader's place, until this one runs again.
        self.stand_in: Parts | None = None
        self.index_keeper: Any = None  # Lightning's, which lists the indices of each prediction

    @property
    def last_used(self) -> "Parts":
        return self if self.stand_in is None else self.stand_in.last_used

    def gather(self, values: Any) -> Any:
        """See `Loader.gather`."""
        parts = self.last_used
        if not parts.settings.sharded:
            return values
        record = parts.history.latest
        identity = parts.checkpoints.identity() if record is None else record.identity
        parts.agreement.check("gathering", identity, record)
        unmarked = isinstance(parts.schedule, ForeignSchedule) and parts.settings.pads_unmarked
        rows = None if record is None else record.rows()
        return gather(parts.schedule.world, rows, values, one_rank_per_index=unmarked)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no workers or threads."""
        return {**vars(self), "router": None, "stand_in": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.router = Router(self._reader, self._fast)
