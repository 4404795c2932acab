"""Putting every rank's per-sample results back into dataset order."""

import itertools
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hvd_data.order.keys import Indices
from hvd_data.runtime.world import World, exchange


@dataclass(frozen=True)
class Rows:
    """The samples that one rank's loop received, in the order in which it received them."""

    positions: Indices  # (n,)
    indices: Indices  # (n,)
    genuine: NDArray[np.bool_]  # (n,) neither padding nor a substitute

    def after_those_of(self, earlier_ranks: int) -> "Rows":
        """Where each rank has a dataset of its own, with indices from 0."""
        return Rows(self.positions, self.indices + (earlier_ranks << 48), self.genuine)


def gather(world: World, rows: Rows | None, values: Any, one_rank_per_index: bool) -> Any:
    """Every check comes after the exchange, so that all ranks raise and none is left waiting."""
    try:
        share: tuple[Rows, Any] | str = _checked_share(rows, values)
        payload = pickle.dumps(share)
    except (TypeError, ValueError, AttributeError, pickle.PicklingError) as error:
        payload = pickle.dumps(f"gather() on rank {world.rank}: {error}")
    shares = [pickle.loads(payload) for payload in exchange(world, "gather", payload)]
    if complaint := next((share for share in shares if isinstance(share, str)), None):
        raise ValueError(complaint)
    # A rank with an empty shard cannot know the others' shapes, so its part has no say.
    parts = [part for rows, part in shares if len(rows.indices)]
    if not parts:
        return values
    chosen = _dataset_order([rows for rows, _ in shares], one_rank_per_index)
    return _join(parts, chosen, like=values)


def _checked_share(rows: Rows | None, values: Any) -> tuple[Rows, Any]:
    if rows is None:
        raise ValueError(
            "there is no pass to gather: call it after the loop over this loader, or on the copy "
            "of it that a framework ran"
        )
    return rows, _portable(values, len(rows.indices), "values")


def _portable(values: Any, count: int, name: str) -> Any:
    if isinstance(values, Mapping):
        return {key: _portable(part, count, f"{name}[{key!r}]") for key, part in values.items()}
    is_array = isinstance(values, torch.Tensor | np.ndarray) and values.ndim > 0
    if not (is_array or isinstance(values, list | tuple)):
        raise TypeError(
            f"{name} is {values!r:.60}; pass one result per sample, as a tensor, an array, a list "
            "or a dict of those"
        )
    if len(values) != count:
        raise ValueError(
            f"{name} has {len(values)} entries, but the last pass gave this rank {count} samples; "
            "pass one per sample (join the batches' results with torch.cat)"
        )
    return _on_cpu(values) if is_array else list(map(_on_cpu, values))


def _on_cpu(value: Any) -> Any:
    # A copy, since a view would be pickled with all of its storage.
    return value.detach().to("cpu", copy=True) if isinstance(value, torch.Tensor) else value


def _dataset_order(everyone: list[Rows], one_rank_per_index: bool) -> Indices:
    """Which of the ranks' concatenated rows to return, and in which order."""
    indices = np.concatenate([rows.indices for rows in everyone])
    order = np.lexsort((np.concatenate([rows.positions for rows in everyone]), indices))
    order = order[np.concatenate([rows.genuine for rows in everyone])[order]]
    if one_rank_per_index:
        # A foreign sampler's padding is not marked: it shows as an index on a second rank.
        ranks = np.repeat(np.arange(len(everyone)), [len(rows.indices) for rows in everyone])[order]
        _, first, group = np.unique(indices[order], return_index=True, return_inverse=True)
        order = order[ranks == ranks[first][group]]
    return np.asarray(order, dtype=np.int64)


def _join(parts: list[Any], chosen: Indices, like: Any) -> Any:
    forms = {frozenset(part) if isinstance(part, dict) else type(part).__name__ for part in parts}
    if len(forms) > 1:
        raise ValueError(f"gather() needs the same type and keys on every rank, but got {forms}")
    first = parts[0]
    if isinstance(first, dict):
        own = like if isinstance(like, Mapping) else {}
        return {key: _join([part[key] for part in parts], chosen, own.get(key)) for key in first}
    if len(shapes := {tuple(getattr(part, "shape", ())[1:]) for part in parts}) > 1:
        raise ValueError(
            f"gather() cannot join results whose samples have the shapes {sorted(shapes)} on "
            "different ranks. Pad them to one shape, or pass a list with a tensor for each "
            "sample, as in list(tensor)."
        )
    if isinstance(first, torch.Tensor):
        joined = torch.cat(parts)[torch.from_numpy(chosen)]
        return joined.to(like.device) if isinstance(like, torch.Tensor) else joined
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)[chosen]
    items = list(itertools.chain.from_iterable(parts))
    return [items[row] for row in chosen.tolist()]
