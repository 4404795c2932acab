"""Ending a rank that waits in the script's own collective, in a step that other ranks lack."""

import os
import sys
import threading
import time

from hvd_data.loader.cursor import Mark
from hvd_data.loader.epochs import Epochs
from hvd_data.order.plan import Plan
from hvd_data.order.strided import StridedPlan
from hvd_data.runtime.waiting import timeout_seconds

_COLLECTIVES = ("horovod.", "torch.distributed.", "torch.nn.parallel.distributed")


def may_stall(epochs: Epochs, plan: Plan, start: Mark, max_errors: int) -> bool:
    """Whether it is an evaluation whose shards may differ in their steps."""
    if epochs.settings.fills_slots or not epochs.schedule.communicates:
        return False
    if isinstance(plan, StridedPlan) and not plan.has_equal_steps(start.position):
        return True
    return bool(max_errors) or epochs.schedule.may_not_be_a_shard


class StallWatch:
    """No exception reaches a thread that waits in a collective, so the process has to end."""

    def __init__(self, rank: int) -> None:
        self._rank, self._timeout, self._thread = rank, timeout_seconds(), threading.get_ident()
        self._stopped = threading.Event()
        self.note_batch()
        threading.Thread(target=self._watch, name="hvd_data-stalls", daemon=True).start()

    def note_batch(self) -> None:
        self._given_at = time.monotonic()

    def close(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        waiting, since = None, 0.0
        while not self._stopped.wait(min(self._timeout / 4, 1)):
            frame = sys._current_frames().get(self._thread)
            if frame is None or not frame.f_globals.get("__name__", "").startswith(_COLLECTIVES):
                waiting = None
            elif frame is not waiting:
                waiting, since = frame, time.monotonic()
            # A wait that began long after the last batch is no part of this pass.
            elif time.monotonic() - since > self._timeout > since - self._given_at:
                self._end_the_process()
            del frame

    def _end_the_process(self) -> None:
        print(
            f"Rank {self._rank} timed out after {self._timeout:g} s in a collective, during an "
            "evaluation whose shards may differ by a step, so other ranks may never come. Pass "
            "pad=True to the loader, or call gather() once after the loop. If they are only slow, "
            "raise HVD_DATA_TIMEOUT (in seconds).",
            file=sys.stderr,
            flush=True,
        )
        os._exit(1)
