"""Which of the service's answers the rank computes again, and what a difference means.

A doubt alone refuses nothing. The rank's own result decides, and its own errors are the ones that
the loop gets.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from hvd_data.native.memory import BatchMemory
from hvd_data.pipeline.batch import Batch
from hvd_data.pipeline.executors.service import answers, files
from hvd_data.pipeline.executors.service.comparing import are_alike
from hvd_data.runtime.deadline import Deadline
from hvd_data.service.access import ServiceError

_TRUSTED_FOR = 1000  # batches, after which a host is tried again
_MOST_FAILURES = 3  # in a row
_SPARE_BLOCKS = 4
_CURE = "Give it the same files at the same paths, and the same packages, or stop serving there."


@dataclass
class Answer:
    buffers: Sequence[Any]
    host: str
    failure: str | None
    other_file: str | None


class Judge:
    """For one parcel."""

    def __init__(self, classes: Sequence[type], timeout: float) -> None:
        self._classes, self._timeout, self._memory = classes, timeout, BatchMemory()
        self._trust: dict[str, int] = {}
        self._failures: Counter[str] = Counter()

    def opened(self, buffers: Sequence[Any]) -> Answer:
        report, other_file = answers.report_in(buffers), None
        if report.files:
            look = partial(files.first_difference, report.files)
            other_file = Deadline(self._timeout).run(look, [report.files[0][0]])
        return Answer(buffers, report.host, report.failure, other_file)

    def trusts(self, host: str) -> bool:
        return self._trust.get(host, 0) > 0

    def accepted(self, batch: Batch, answer: Answer) -> Batch:
        self._trust[answer.host] -= 1
        self._failures[answer.host] = 0
        return replace(batch, value=self._value(answer), fetched=None, is_served=True)

    def is_confirmed(self, answer: Answer, own: Batch, earlier: Batch | None) -> bool:
        """False asks for the rank's result once more. `earlier` is then the first one."""
        host = f"The service's host {answer.host}"
        if answer.failure is not None:
            # One failure may be a read over the network that went wrong, and it has cost no data.
            self._failures[answer.host] += not own.errors
            is_missing = "FileNotFoundError" in answer.failure and not own.errors
            if is_missing or self._failures[answer.host] >= _MOST_FAILURES:
                raise ServiceError(
                    f"{host} fails where this one does not: {answer.failure} {_CURE}"
                )
            return True
        if own.errors and answer.other_file is None:
            return True
        if own.errors or not are_alike(own.value, self._value(answer)):
            if answer.other_file is not None:
                raise ServiceError(f"{host} has another {answer.other_file}. {_CURE}")
            if earlier is None:
                return False
            # A dataset that draws from the clock differs from itself too, and that is no fault.
            if are_alike(own.value, earlier.value):
                raise ServiceError(
                    f"{host} computes another batch than this one from sample {own.step.key(0)} "
                    f"on. {_CURE} The dataset must not depend on environment variables either."
                )
        self._trust[answer.host] = _TRUSTED_FOR
        return True

    def _value(self, answer: Answer) -> Any:
        value = answers.value_in(answer.buffers, self._classes, self._memory)
        self._memory.trim(_SPARE_BLOCKS)
        return value
