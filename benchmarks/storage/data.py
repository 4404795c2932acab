"""The same photographs in each form, written when a row first needs it."""

import itertools
import zipfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from benchmarks.speed.corpus import default_corpus
from benchmarks.speed.fresh import stamped
from tests.storage.making import write_parquet, write_webdataset

PER_SHARD = 400
_OLDER_PARQUET = {"compression": "snappy", "row_group_size": 100, "use_dictionary": False}


def samples(folder: Path) -> Iterator[tuple[bytes, int]]:
    for label, class_folder in enumerate(sorted(folder.iterdir())):
        for file in sorted(class_folder.iterdir()):
            yield file.read_bytes(), label


class Forms:
    def __init__(self, scratch: Path, count: int) -> None:
        self.scratch, self.count = scratch, count

    @cached_property
    def loose(self) -> Path:
        photos = sorted((default_corpus() / "photos").iterdir())
        for number, photo in zip(range(self.count), itertools.cycle(photos)):
            folder = self.scratch / "loose" / f"{number // len(photos):04}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / photo.name).write_bytes(stamped(photo.read_bytes()))
        return self.scratch / "loose"

    @cached_property
    def tars(self) -> Path:
        members = ({"jpg": data, "cls": label} for data, label in samples(self.loose))
        return write_webdataset(self.scratch / "tars", members, PER_SHARD)

    @cached_property
    def parquet(self) -> Path:
        return self._parquet("parquet", None)

    @cached_property
    def older_parquet(self) -> Path:
        return self._parquet("older-parquet", _OLDER_PARQUET)

    @cached_property
    def zip(self) -> Path:
        return self._zip("stored.zip", zipfile.ZIP_STORED)

    @cached_property
    def deflated_zip(self) -> Path:
        return self._zip("deflated.zip", zipfile.ZIP_DEFLATED)

    def _parquet(self, name: str, older: dict[str, object] | None) -> Path:
        images, labels = map(list, zip(*samples(self.loose), strict=True))
        classes = list(map(str, range(labels[-1] + 1)))
        return write_parquet(self.scratch / name, images, labels, classes, PER_SHARD, older)

    def _zip(self, name: str, method: int) -> Path:
        with zipfile.ZipFile(self.scratch / name, "w", method) as archive:
            for file in sorted(self.loose.glob("*/*")):
                archive.write(file, file.relative_to(self.loose))
        return self.scratch / name
