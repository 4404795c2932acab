"""The one check that the ranks are reading the same data in the same way."""

import json
import warnings
import zlib
from collections import defaultdict
from typing import Any

from hvd_data.loader.cursor import PassState
from hvd_data.loader.record import Record
from hvd_data.loader.settings import Settings
from hvd_data.loader.state import Identity
from hvd_data.order.plan import Step, known_step_count
from hvd_data.runtime.world import World, exchange
from hvd_data.samplers.schedules import ForeignSchedule, Schedule

_CURES = {
    "call": "Every rank must iterate and gather the same loaders in the same order.",
    "dataset": (
        "Every rank must see the same files and the same split: check the paths and mounts on "
        "each host, and give random_split a seeded generator=."
    ),
    "seed": "Pass the same seed= on every rank; the loader adds the rank where it belongs.",
    "order": "Pass the same seed, shuffle, weights and sampler settings on every rank.",
    "batches": "Pass the same batch size, drop_last and pad on every rank.",
    "steps": "Training needs equally many steps on every rank: use a sampler that pads.",
    "epoch": "Call load_state_dict() and set_epoch() on every rank, not on rank 0 alone.",
    "position": "Call load_state_dict() on every rank, with the same state.",
}
_MOST_SHOWN = 4


class Agreement:
    def __init__(self, settings: Settings, schedule: Schedule) -> None:
        self._training, self._schedule = settings.training, schedule
        self._unchecked_stream: int | None = None  # the cursor's count of loads at that stream

    def is_due(self, batches_asked: int, state: PassState) -> bool:
        """At a training pass's second batch, even if that is the first of the next stream."""
        due = batches_asked == 2 or (state.streaming and self._unchecked_stream == state.loads)
        if state.streaming:  # a peek on one rank must leave this as it is on the others
            self._unchecked_stream = state.loads if batches_asked == 1 and not due else None
        return due and self._training

    def check(
        self, call: str, identity: Identity, record: Record | None, first_step: Step | None = None
    ) -> None:
        world = self._schedule.world
        if world.size == 1 or world.backend == "detached":
            return
        facts: dict[str, Any] = {
            "call": f"{call} a{' training' if self._training else 'n evaluation'} loader",
            "dataset": identity.dataset,
            "seed": identity.seed,
            "order": identity.order,
            "batches": self._schedule.batching,
        }
        if self._training and record is not None:
            steps = known_step_count(record.plan)
            facts.update(epoch=record.start.epoch, position=record.start.position, steps=steps)
        foreign = isinstance(self._schedule, ForeignSchedule)
        sign = zlib.crc32(first_step.indices.tobytes()) if first_step and foreign else None
        _compare(world, facts, sign)


def _compare(world: World, facts: dict[str, Any], shard_sign: int | None) -> None:
    """Raise on every rank if any fact differs, and warn if every rank has the same `shard_sign`."""
    payloads = exchange(world, "agreement", json.dumps([facts, shard_sign]).encode())
    everyone, signs = zip(*map(json.loads, payloads), strict=True)
    differences = []
    for name, cure in _CURES.items():
        ranks_by_value = defaultdict(list)
        for rank, theirs in enumerate(everyone):
            ranks_by_value[theirs.get(name)].append(rank)
        if len(ranks_by_value) > 1:
            shown = [f"{value} on {_ranks(ranks)}" for value, ranks in ranks_by_value.items()]
            more = "; ..." if len(shown) > _MOST_SHOWN else ""
            differences.append(f"  {name}: {'; '.join(shown[:_MOST_SHOWN])}{more}. {cure}")
    if differences:
        raise RuntimeError("\n".join(["The ranks disagree about their loaders:", *differences]))
    if shard_sign is not None and len(set(signs)) == 1 and world.rank == 0:
        warnings.warn(
            "The sampler gives every rank the same first batch. A sampler must yield this rank's "
            "indices alone, since it is never sharded again: use hvd_data.ShardedSampler, or "
            "pass shard=False if the duplicates are meant.",
            stacklevel=2,
        )


def _ranks(ranks: list[int]) -> str:
    listed = ", ".join(map(str, ranks[:_MOST_SHOWN]))
    more = f" and {len(ranks) - _MOST_SHOWN} more" if len(ranks) > _MOST_SHOWN else ""
    return f"rank{'s' * (len(ranks) > 1)} {listed}{more}"
