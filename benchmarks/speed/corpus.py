"""Long epochs out of a few real files.

The files are first copied until their decoded pixels are far larger than a CPU's cache (links
would not do: the pixel cache holds a linked file once). Links to the copies then make the length.
"""

import math
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

DISTINCT_PHOTOS = 1600
DISTINCT_PAIRS = 64
# So long that the baseline seldom reaches an epoch's end, where its workers run dry.
PHOTOS_PER_CORE = 6400
PAIRS_PER_CORE = 256


def default_corpus() -> Path:
    beside_checkout = Path(__file__).resolve().parents[3] / "shared" / "data"
    return Path(os.environ.get("HVD_DATA_CORPUS") or beside_checkout)


@dataclass(frozen=True)
class Trees:
    """The folders that the contenders read, all under one scratch folder."""

    scratch: Path

    @property
    def distinct_photos(self) -> Path:
        return self.scratch / "distinct-photos"

    @property
    def photos(self) -> Path:
        return self.scratch / "photos"

    @property
    def pairs(self) -> Path:
        return self.scratch / "pairs"

    def add_photos(self, corpus: Path, cores: int) -> None:
        photos = corpus / "photos"
        _copy(photos, self.distinct_photos, DISTINCT_PHOTOS / len(os.listdir(photos)))
        self.link_photos(self.photos, PHOTOS_PER_CORE * cores)

    def link_photos(self, root: Path, images: int) -> int:
        """Make a class folder of `images` images or just over, and say how many."""
        per_class = len(os.listdir(min(self.distinct_photos.iterdir())))
        return per_class * _link(self.distinct_photos, root, images / per_class)

    def add_pairs(self, corpus: Path, cores: int) -> None:
        scene = min((corpus / "pairs/GOPRO_Large/train").iterdir())
        per_scene = len(os.listdir(scene / "sharp"))
        distinct = self.scratch / "distinct-pairs"
        _copy(scene, distinct, DISTINCT_PAIRS / per_scene)
        _link(distinct, self.pairs / "GOPRO_Large/train", PAIRS_PER_CORE * cores / per_scene)


def _copy(source: Path, parent: Path, times: float) -> None:
    for number in range(math.ceil(times)):
        for file in filter(Path.is_file, source.rglob("*")):
            copy = parent / f"{number:05}" / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def _link(copies: Path, parent: Path, times: float) -> int:
    parent.mkdir(parents=True)
    folders = sorted(copies.iterdir())
    for number in range(math.ceil(times)):
        (parent / f"{number:05}").symlink_to(folders[number % len(folders)])
    return math.ceil(times)
