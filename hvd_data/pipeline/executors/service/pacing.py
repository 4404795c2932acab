"""How far ahead the service and the rank's own cores each work."""

import math
import time
from collections import deque

_SHORTEST_WAIT, _NOTICEABLE = 0.003, 0.1  # seconds, and a part of the loop's own time
_AHEAD = 1.5  # times the service's slots, so that one slow batch leaves no worker idle
_MOST_BYTES = 2 << 30  # of answers that wait for the loop
_FIRST_PATIENCE, _GRACE, _LATE = 5.0, 1.0, 2  # seconds, seconds, and times a usual answer's
_OWN_GROWTH = 0.02  # batches a step


class Pace:
    def __init__(self) -> None:
        self.own = math.inf  # batches that the rank's cores may have in hand
        self._served, self._decline = math.inf, 0.25
        self._seconds: deque[float] = deque(maxlen=32)
        self._answer_bytes = 1
        self._left_at = time.monotonic()

    def served(self, slots: int) -> float:
        """How many batches may be with the service, or back from it and waiting."""
        return min(self._served, slots * _AHEAD, max(_MOST_BYTES // self._answer_bytes, 1))

    def patience(self) -> float:
        """Seconds after which the rank computes a batch that the service has not answered."""
        if not self._seconds:
            return _FIRST_PATIENCE
        return _GRACE + _LATE * sorted(self._seconds)[len(self._seconds) // 2]

    def note_answer(self, seconds: float, size: int) -> None:
        self._seconds.append(seconds)
        self._answer_bytes = max(size, 1)

    def note_step(self, asked_at: float, waited: float, slots: int) -> None:
        """While the loop does not wait, the service gets ever less to do."""
        if waited > max(_SHORTEST_WAIT, _NOTICEABLE * (asked_at - self._left_at)):
            if self._served < slots:  # that was too little, so come down more slowly next time
                self._decline /= 2
            self._served = math.inf
        elif slots:
            self._served = max(self.served(slots) - self._decline, 0)
        self.own += _OWN_GROWTH
        self._left_at = time.monotonic()

    def note_idle_service(self, in_hand: int) -> None:
        """It ran dry while the loop waited for the rank's own cores, so they take less."""
        self.own = max(min(self.own, in_hand) - 1, 0)
