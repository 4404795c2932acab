"""The saved form of a cursor. docs/resuming.md describes the format."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from hvd_data.loader.cursor import Mark

_FORMAT = "hvd_data.Loader"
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
_DAMAGED = "Pass what Loader.state_dict() returned, unchanged, or use an earlier checkpoint."
_SAME_SPLIT = " (a Subset needs the same indices: give random_split a seeded generator=)"
_START_ANEW = "or leave the state out and call set_epoch() to start an epoch afresh."


@dataclass(frozen=True)
class Identity:
    """All that a position depends on for its meaning."""

    seed: int
    order: str
    length: int
    fingerprint: str | None

    @property
    def dataset(self) -> str:
        files = f" with fingerprint {self.fingerprint}" if self.fingerprint else ""
        return f"{self.length} samples{files}"


def encode(mark: Mark, identity: Identity) -> dict[str, Any]:
    return {"format": _FORMAT, "version": _VERSION, **vars(mark), **vars(identity)}


def decode(
    state: Any, identity: Identity, older: Collection[str | None], last_position: int | None
) -> Mark:
    """The mark in a state that fits `identity`; anything else is a ValueError.

    `older` holds the fingerprints that version 0.1 may have given the same dataset.
    """
    _check_form(state)
    digest = identity.fingerprint if state["fingerprint"] in older else state["fingerprint"]
    saved = Identity(state["seed"], state["order"], state["length"], digest)
    for aspect in ("dataset", "seed", "order"):
        theirs, ours = getattr(saved, aspect), getattr(identity, aspect)
        if theirs != ours:
            raise ValueError(
                f"The state is from another {aspect}: it has {theirs}, and this loader has "
                f"{ours}. Build the loader as it was{_SAME_SPLIT * (aspect == 'dataset')}, "
                f"{_START_ANEW}"
            )
    if last_position is not None and state["position"] > last_position:
        raise ValueError(
            f"The state is damaged: position={state['position']} is past the end of an epoch, "
            f"{last_position}. {_DAMAGED}"
        )
    return Mark(state["epoch"], state["position"], state["ended"])


def _check_form(state: Any) -> None:
    if not isinstance(state, Mapping) or state.get("format") != _FORMAT:
        raise ValueError(f"{state!r:.200} is not a loader's state, or is damaged. {_DAMAGED}")
    version = state.get("version")
    if type(version) is int and version > _VERSION:
        raise ValueError(
            f"The state has format version {version}, which is newer than this hvd_data's "
            f"({_VERSION}). Upgrade hvd_data."
        )
    if type(version) is not int or version < 1:
        raise ValueError(f"The state is damaged: version={version!r:.80}. {_DAMAGED}")
    for name, kinds in _FIELDS.items():
        if name not in state:
            raise ValueError(f"The state is damaged: it has no {name!r}. {_DAMAGED}")
        value = state[name]
        if type(value) not in kinds or (name in ("epoch", "position") and not 0 <= value < 2**63):
            raise ValueError(f"The state is damaged: {name}={value!r:.80}. {_DAMAGED}")
