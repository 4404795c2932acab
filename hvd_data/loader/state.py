"""The saved form of a cursor. docs/states.md describes the format."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

from hvd_data.datasets.composed.identity import fingerprint
from hvd_data.loader.cursor import Mark

_FORMAT = "hvd_data.Loader"
_STREAM_FORMAT = "hvd_data.Loader.stream"  # the same fields, and a bookmark
_VERSION = 1
_FIELDS: dict[str, tuple[type, ...]] = {
    "epoch": (int,),
    "position": (int,),
    "ended": (bool,),
    "seed": (int,),
    "order": (str,),
    "length": (int,),
    "fingerprint": (str, type(None)),
}
_OTHERS = {
    "dataset": "another dataset",
    "labels": "another dataset, whose labels have another hash",
    "seed": "another seed",
    "order": "another order",
}
_DAMAGED = "Pass what Loader.state_dict() returned, unchanged, or use an earlier checkpoint."
_SAME_SPLIT = " (a Subset needs the same indices: give random_split a seeded generator=)"
_START_ANEW = "or leave the state out and call set_epoch() to start an epoch afresh."

Contents = tuple[int, str | None, str, str]  # the last four fields of an `Identity`


@dataclass(frozen=True)
class Identity:
    """All that a position depends on for its meaning."""

    seed: int
    order: str
    length: int
    fingerprint: str | None  # of this package's files, and of subsets
    names: str  # hashes of what the dataset lists, or empty
    labels: str

    @property
    def dataset(self) -> str:
        digest = "-".join(filter(None, [self.fingerprint, self.names]))
        return f"{self.length} samples" + (f" with fingerprint {digest}" if digest else "")


@dataclass(frozen=True)
class State:
    mark: Mark
    identity: Identity

    def check_fits(self, ours: Identity, dataset: Any, last_position: int | None) -> None:
        theirs = self.identity
        if not (theirs.names or theirs.labels):  # none are listed, or an earlier release saved it
            theirs = replace(theirs, names=ours.names, labels=ours.labels)
            if theirs.fingerprint != ours.fingerprint and _is_older(theirs.fingerprint, dataset):
                theirs = replace(theirs, fingerprint=ours.fingerprint)
        for aspect in ("dataset", "labels", "seed", "order"):
            if getattr(theirs, aspect) != getattr(ours, aspect):
                raise ValueError(
                    f"The state is from {_OTHERS[aspect]}: it has {getattr(theirs, aspect)}, and "
                    f"this loader has {getattr(ours, aspect)}. Build the loader as it was"
                    f"{_SAME_SPLIT * (aspect == 'dataset')}, {_START_ANEW}"
                )
        if last_position is not None and self.mark.position > last_position:
            raise ValueError(
                f"The state is damaged: position={self.mark.position} is past the end of an "
                f"epoch, {last_position}. {_DAMAGED}"
            )


def encode(mark: Mark, identity: Identity) -> dict[str, Any]:
    fields = dict(vars(identity))
    if any(listed := [fields.pop("names"), fields.pop("labels")]):
        fields["fingerprint"] = "-".join([identity.fingerprint or "", *listed])
    state = {"format": _FORMAT, "version": _VERSION, **vars(mark), **fields}
    if state.pop("bookmark") is None:
        return state
    return {**state, "format": _STREAM_FORMAT, "bookmark": mark.bookmark}


def decode(state: Any) -> State:
    _check_form(state)
    files, names, labels, *_ = f"{state['fingerprint'] or ''}--".split("-")
    identity = Identity(
        state["seed"], state["order"], state["length"], files or None, names, labels
    )
    mark = Mark(state["epoch"], state["position"], state["ended"], state.get("bookmark"))
    return State(mark, identity)


def _is_older(saved: str | None, dataset: Any) -> bool:
    """Whether an earlier release gave this dataset that fingerprint."""
    old_states = import_module("hvd_data.migrations.old_states")
    return saved in (old_states.fingerprint_in_0_1(dataset), fingerprint(dataset, as_signed=True))


def _check_form(state: Any) -> None:
    if not isinstance(state, Mapping) or state.get("format") not in (_FORMAT, _STREAM_FORMAT):
        raise ValueError(f"{state!r:.200} is not a loader's state, or is damaged. {_DAMAGED}")
    version = state.get("version")
    if type(version) is int and version > _VERSION:
        raise ValueError(
            f"The state has format version {version}, which is newer than this hvd_data's "
            f"({_VERSION}). Upgrade hvd_data."
        )
    if type(version) is not int or version < 1:
        raise ValueError(f"The state is damaged: version={version!r:.80}. {_DAMAGED}")
    is_stream = state["format"] == _STREAM_FORMAT
    for name, kinds in [*_FIELDS.items(), *[("bookmark", (dict,))] * is_stream]:
        if name not in state:
            raise ValueError(f"The state is damaged: it has no {name!r}. {_DAMAGED}")
        value = state[name]
        if type(value) not in kinds or (name in ("epoch", "position") and not 0 <= value < 2**63):
            raise ValueError(f"The state is damaged: {name}={value!r:.80}. {_DAMAGED}")
