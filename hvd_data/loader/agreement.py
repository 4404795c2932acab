"""The one check that the ranks are reading the same data in the same way."""

import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from hvd_data.loader.epochs import Epochs
from hvd_data.loader.record import Record
from hvd_data.loader.schedules import SharedSchedule
from hvd_data.old_names import old_names
from hvd_data.order.plan import Step, known_step_count
from hvd_data.runtime.world import exchange

__getattr__ = old_names(__name__)

_CURES = {
    "call": "Every rank must iterate and gather the same loaders in the same order.",
    "dataset": (
        "Every rank must see the same files and the same split: check the paths and mounts on "
        "each host, sort what you list, and give random_split a seeded generator=. If each rank "
        "has a share of its own on purpose, pass presharded=True."
    ),
    "seed": "Pass the same seed= or generator= on every rank; the loader adds the rank itself.",
    "order": "Pass the same seed, shuffle, weights and sampler settings on every rank.",
    "shared sampler": "What sharded() is given must draw from the global generators, or its own.",
    "batches": "Pass the same batch size, drop_last and pad on every rank.",
    "steps": "Training needs equally many steps on every rank: use a sampler that pads.",
    "epoch": "Call load_state_dict() and set_epoch() on every rank, not on rank 0 alone.",
    "position": "Call load_state_dict() on every rank, with the same state.",
}
_MOST_SHOWN = 4
_INDICES_COMPARED = 64  # so many are not the same by chance


def opening_of(epochs: Epochs, steps: Callable[[], Iterator[Step]]) -> int | None:
    """A hash of a foreign sampler's first indices: this rank's, or all ranks' under `sharded`."""
    schedule = epochs.schedule
    if epochs.settings.is_iterable:
        return None
    if not (epochs.settings.training and schedule.communicates and schedule.may_not_be_a_shard):
        return None
    seen: list[Any] = []
    for step in steps():
        if isinstance(schedule, SharedSchedule):
            return None if step.spares is None else zlib.crc32(step.spares.tobytes())
        seen += map(step.key, range(len(step.indices)))
        if len(seen) >= _INDICES_COMPARED:
            break
    return zlib.crc32(repr(seen).encode()) if seen else None


def check_agreement(
    call: str, epochs: Epochs, record: Record | None, opening: int | None = None
) -> None:
    """Raise on every rank if any fact differs, or if their sampler gives all the same indices."""
    schedule, training = epochs.schedule, epochs.settings.training
    if not schedule.communicates:
        return
    identity = epochs.identity() if record is None else record.identity
    facts: dict[str, Any] = {
        "call": f"{call} a{' training' if training else 'n evaluation'} loader",
        "dataset": identity.dataset,
        "seed": identity.seed,
        "order": identity.order,
        "batches": schedule.batching,
        "shared sampler" if isinstance(schedule, SharedSchedule) else "shard": opening,
    }
    if training and record is not None:
        steps = known_step_count(record.plan)
        facts.update(epoch=record.start.epoch, position=record.start.position, steps=steps)
    payloads = exchange(schedule.world, "agreement", json.dumps(facts).encode())
    everyone = list(map(json.loads, payloads))
    if differences := list(_differences(everyone)):
        raise RuntimeError("\n".join(["The ranks disagree about their loaders:", *differences]))
    if facts.get("shard") is not None and all(one["shard"] == opening for one in everyone):
        raise RuntimeError(
            f"The sampler, a {type(epochs.settings.source).__name__}, gives every rank the same "
            "indices, so all would train on the same batches. Pass hvd_data.sharded(sampler) to "
            "share them out, or presharded=True if each rank has data of its own."
        )


def _differences(everyone: list[dict[str, Any]]) -> Iterator[str]:
    for name, cure in _CURES.items():
        ranks_by_value = defaultdict(list)
        for rank, theirs in enumerate(everyone):
            ranks_by_value[theirs.get(name)].append(rank)
        if len(ranks_by_value) > 1:
            shown = [f"{value} on {_ranks(ranks)}" for value, ranks in ranks_by_value.items()]
            more = "; ..." if len(shown) > _MOST_SHOWN else ""
            yield f"  {name}: {'; '.join(shown[:_MOST_SHOWN])}{more}. {cure}"


def _ranks(ranks: list[int]) -> str:
    listed = ", ".join(map(str, ranks[:_MOST_SHOWN]))
    more = f" and {len(ranks) - _MOST_SHOWN} more" if len(ranks) > _MOST_SHOWN else ""
    return f"rank{'s' * (len(ranks) > 1)} {listed}{more}"
