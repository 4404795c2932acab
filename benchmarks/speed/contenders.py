"""Describing a loader that takes part in a race."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from hvd_data.cli.bench.race import worker_counts

STOCK = "stock `DataLoader`"


def one_a_core(cores: int) -> list[int]:
    return [cores]


def one_or_two_a_core(cores: int) -> list[int]:
    return [cores, 2 * cores]


def none_or_some(cores: int) -> list[int]:
    """A rank with one core may do best without workers."""
    return [0, *worker_counts(1)] if cores <= 1 else worker_counts(cores)


def automatic(cores: int) -> list[None]:
    return [None]


@dataclass(frozen=True)
class Contender:
    build: str  # a function of this package that takes the folder and a worker count
    files: str = "photos"  # a folder of `Trees`
    label: str = "hvd_data"
    workers: Callable[[int], list] = automatic  # the counts to try on so many cores
    start: Literal["fork", "peers", "horovodrun"] = "fork"
    needs: tuple[str, ...] = ()  # optional modules
    before_turn: Callable[[Path], None] | None = None
    # How a peer's work differs. The others must give tensors like ours.
    caveat: str | None = None

    @property
    def name(self) -> str:
        return self.build if self.start == "fork" else f"{self.build} in {self.start}"


def stock(build: str, files: str = "photos", **others: Any) -> Contender:
    return Contender(
        f"baselines.{build}", files, **{"label": STOCK, "workers": worker_counts, **others}
    )


def peer(build: str, label: str, caveat: str, files: str = "photos", **others: Any) -> Contender:
    options = {"workers": one_or_two_a_core, "start": "peers", **others}
    return Contender(f"peers.{build}", files, label, caveat=caveat, **options)


def converting(build: str, label: str, caveat: str) -> Contender:
    # FFCV refuses more workers than cores, and TurboLoader ignores them.
    return peer(build, label, caveat, "distinct_photos", workers=one_a_core)


def albumentations(build: str, files: str, caveat: str = "no antialiasing") -> Contender:
    label, needs = "albumentations, OpenCV", ("albumentations", "pandas")
    build = f"with_albumentations.{build}"
    return Contender(build, files, label, one_or_two_a_core, needs=needs, caveat=caveat)
