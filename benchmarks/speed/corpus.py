"""Long epochs out of a few real files.

The files are first copied until their decoded pixels are far larger than a CPU's cache (links
would not do: the pixel cache holds a linked file once). Links to the copies then make the length.
"""

import csv
import math
import os
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from PIL import Image

from benchmarks.speed import derived, fresh

DISTINCT_PAIRS = 64
MOSAICS, DISTINCT_MOSAICS = 8, 64
# So long that the baseline seldom reaches an epoch's end, where its workers run dry.
PHOTOS_PER_CORE = 6400
PAIRS_PER_CORE = 256
MOSAICS_PER_CORE = 1024
# More than a core reads in one turn.
FRESH_PHOTOS_PER_CORE = 2400
# What a tree needs of the corpus, other than photos/.
SOURCES = {"pairs": "pairs", "cifar": "cifar10"}


def default_corpus() -> Path:
    beside_checkout = Path(__file__).resolve().parents[3] / "shared" / "data"
    return Path(os.environ.get("HVD_DATA_CORPUS") or beside_checkout)


@dataclass
class Trees:
    """The folders that the contenders read, each made under `scratch` when it is first needed."""

    scratch: Path
    corpus: Path
    cores: int
    distinct_count: int = 1600
    photos_per_core: int = PHOTOS_PER_CORE
    cifar_count: int = 50_000

    @cached_property
    def distinct_photos(self) -> Path:
        return _read_once(self._copy_photos("distinct-photos", self.distinct_count))

    @cached_property
    def photos(self) -> Path:
        self.link_photos(root := self.scratch / "photos", self.photos_per_core * self.cores)
        return root

    @cached_property
    def fresh_photos(self) -> Path:
        return self._copy_photos("fresh-photos", FRESH_PHOTOS_PER_CORE * self.cores)

    @cached_property
    def annotated(self) -> Path:
        """`images/` is `photos`, `masks/` has a PNG for each stem, and `labels.csv` lists both."""
        (root := self.scratch / "annotated").mkdir()
        (root / "images").symlink_to(self.photos)
        (root / "masks").mkdir()
        for seed, file in enumerate(self._originals):
            derived.mask_of(Image.open(file), seed).save(root / "masks" / f"{file.stem}.png")
        with (root / "labels.csv").open("w", newline="") as table:
            writer = csv.writer(table)
            writer.writerow(("image", "mask", "label", "caption"))
            for label, folder in enumerate(sorted(os.listdir(self.photos))):
                for file in self._originals:
                    names = f"images/{folder}/{file.name}", f"masks/{file.stem}.png"
                    writer.writerow((*names, label, f"a photo of {file.stem}"))
        return root

    @cached_property
    def mosaics(self) -> Path:
        (originals := self.scratch / "original-mosaics").mkdir()
        photos = [Image.open(file).convert("RGB") for file in self._originals]
        for seed in range(MOSAICS):
            derived.write_mosaic(photos, seed, originals / f"{seed}.jpg")
        distinct = self.scratch / "distinct-mosaics"
        _copy(originals, distinct, DISTINCT_MOSAICS / MOSAICS)
        root = self.scratch / "mosaics"
        _link(_read_once(distinct), root, MOSAICS_PER_CORE * self.cores / MOSAICS)
        return root

    @cached_property
    def cifar(self) -> Path:
        root = self.scratch / "cifar"
        derived.write_cifar(self.corpus / "cifar10/train", self.cifar_count, root)
        return root

    @cached_property
    def pairs(self) -> Path:
        scene = min((self.corpus / "pairs/GOPRO_Large/train").iterdir())
        per_scene = len(os.listdir(scene / "sharp"))
        distinct, root = self.scratch / "distinct-pairs", self.scratch / "pairs"
        _copy(scene, distinct, DISTINCT_PAIRS / per_scene)
        _link(distinct, root / "GOPRO_Large/train", PAIRS_PER_CORE * self.cores / per_scene)
        return root

    def link_photos(self, root: Path, images: int) -> int:
        """Make a class folder of `images` images or just over, and say how many."""
        per_class = len(self._originals)
        return per_class * _link(self.distinct_photos, root, images / per_class)

    @cached_property
    def _originals(self) -> list[Path]:
        return sorted((self.corpus / "photos").iterdir())

    def _copy_photos(self, name: str, count: int) -> Path:
        _copy(self.corpus / "photos", self.scratch / name, count / len(self._originals))
        return self.scratch / name


def _copy(source: Path, parent: Path, times: float) -> None:
    for number in range(math.ceil(times)):
        for file in filter(Path.is_file, source.rglob("*")):
            copy = parent / f"{number:05}" / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if file.suffix.lower() in (".jpg", ".jpeg"):
                copy.write_bytes(fresh.stamped(file.read_bytes()))
            else:
                shutil.copyfile(file, copy)


def _link(copies: Path, parent: Path, times: float) -> int:
    parent.mkdir(parents=True)
    folders = sorted(copies.iterdir())
    for number in range(math.ceil(times)):
        (parent / f"{number:05}").symlink_to(folders[number % len(folders)])
    return math.ceil(times)


def _read_once(root: Path) -> Path:
    """Leave the seek tables of a first epoch, so that no rate depends on which loaders ran before.

    They last as long as this process.
    """
    from torchvision.transforms import CenterCrop

    from hvd_data.transforms import compile

    read = compile(CenterCrop(8))
    for file in root.glob("*/*"):
        read(file)
    return root
