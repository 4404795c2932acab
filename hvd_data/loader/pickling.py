"""A loader pickles as its public arguments and its place, and is built anew at its first use.

So a checkpoint opens even in a job where its loader could not run.
"""

from dataclasses import astuple
from importlib import import_module
from typing import Any

from hvd_data.loader.cursor import Mark
from hvd_data.loader.schedules import ForeignSchedule

_VERSION = 1


def pickled(loader: Any) -> dict[str, Any]:
    if "_pickled" in vars(loader):
        own = {name: value for name, value in vars(loader).items() if name != "_pickled"}
        return {**loader._pickled, "attributes": own}
    epochs, cursor = loader._epochs, loader._epochs.cursor
    marks = [mark and astuple(mark) for mark in epochs.snapshot()]
    has_moved = cursor.is_chosen or marks != [astuple(Mark(0)), None]
    is_tied = has_moved and isinstance(epochs.schedule, ForeignSchedule)
    return {
        "version": _VERSION,
        "arguments": loader._current_arguments(),
        "seed": epochs.seed if has_moved else epochs.settled_seed,
        "marks": marks if has_moved else None,
        "place": epochs.schedule.place if is_tied else None,  # the only one where they hold
        "attributes": {
            name: one for name, one in vars(loader).items() if name not in loader._built
        },
    }


def unpickle(loader: Any, state: dict[str, Any]) -> None:
    if "arguments" not in state or "_DataLoader__initialized" in state:
        state = import_module("hvd_data.migrations.old_loaders").upgraded(loader, state)
    if state["version"] > _VERSION:
        raise ValueError("This Loader was pickled by a newer hvd_data. Upgrade hvd_data.")
    vars(loader).update(state["attributes"], _pickled={**state, "attributes": {}})


def build(loader: Any) -> None:
    before = dict(vars(loader))
    state = vars(loader).pop("_pickled")
    own = dict(vars(loader))  # a subclass's attributes, and what the script has set since
    try:
        loader._construct(**state["arguments"])
    except BaseException:
        vars(loader).clear()
        vars(loader).update(before)
        raise
    vars(loader).update(own)
    epochs = loader._epochs
    epochs.settled_seed = epochs.settled_seed if state["seed"] is None else state["seed"]
    if state["marks"] is not None:
        epochs.cursor.load(*(mark and Mark(*mark) for mark in state["marks"]))
    if state["place"] is not None and isinstance(epochs.schedule, ForeignSchedule):
        epochs.schedule.tie_to(state["place"])
    if epochs.link.unheard is not None:
        epochs.set_epoch(epochs.link.unheard)
