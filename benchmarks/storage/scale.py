"""The rows on bytes, starting time and memory."""

import io
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import psutil
from PIL import Image
from torchvision import transforms as T

from benchmarks.speed.baselines import BATCH, crop_transform
from benchmarks.storage.bucket import Bucket
from benchmarks.storage.data import PER_SHARD, Forms
from benchmarks.storage.results import Line
from hvd_data import Loader, World
from hvd_data.datasets import ImageShards
from hvd_data.datasets.scanning import IMAGES
from hvd_data.storage.files import FileSet
from hvd_data.storage.formats.webdataset import index_tar_shard
from hvd_data.storage.index.host import write_index
from hvd_data.storage.index.shards import joined_index
from hvd_data.storage.stores.access import Stores
from tests.storage.making import write_webdataset

_CHEAP = T.Compose([T.CenterCrop(8), T.PILToTensor()])
_FOR_768_BLOCKS = 768 * 32
_SHARDS, _IN_A_SHARD = 1000, 10_000
_EPOCHS = 10


def bytes_fetched(forms: Forms, bucket: Bucket) -> Iterator[Line]:
    """One process plays each rank in turn, and the proxy counts."""
    shards, url = sorted(forms.tars.iterdir()), bucket.url(forms.tars)
    size = 0
    for number in range(-(-_FOR_768_BLOCKS // PER_SHARD)):
        shard = shards[number % len(shards)]
        bucket.minio.files.cp_file(f"{url}/{shard.name}", f"s3://bucket/many/{number:03}.tar")
        size += shard.stat().st_size

    def epoch(dataset: Any, ranks: int, number: int = 0) -> float:
        before = bucket.sent()
        for rank in range(ranks):
            loader = Loader(dataset, 32, shuffle="blocks", world=World(rank, ranks))
            loader.set_epoch(number)
            for _ in loader:
                pass
        return (bucket.sent() - before) / size

    dataset = ImageShards("s3://bucket/many", _CHEAP)
    for ranks in (8, 24, 64):
        yield Line(f"Bytes fetched by {ranks} ranks", f"{epoch(dataset, ranks):.2f} times the data")
    dataset = ImageShards("s3://bucket/many", _CHEAP, disk_cache=2 * size)
    epoch(dataset, 8)
    again = f"{epoch(dataset, 8, 1):.2f} times the data"
    yield Line("Bytes fetched in a second epoch, with `disk_cache`", again)


def first_batch(scratch: Path) -> Iterator[Line]:
    """One real shard under a thousand names, which spares the disk and the indexing."""
    picture = io.BytesIO()
    Image.new("RGB", (32, 32)).save(picture, "JPEG")
    rows = ({"jpg": picture.getvalue(), "cls": n % 1000} for n in range(_IN_A_SHARD))
    (shard,) = write_webdataset(scratch / "one", rows, _IN_A_SHARD).iterdir()
    (folder := scratch / "ten-million").mkdir()
    paths = [f"{folder}/{number:04}.tar" for number in range(_SHARDS)]
    for path in paths:
        os.link(shard, path)
    stores, index = Stores(), scratch / "ten-million.index"
    files = FileSet(stores, paths, list(map(stores.stat, paths)))
    one = index_tar_shard(files.open(0), int, IMAGES.by_name)
    write_index(joined_index([one] * _SHARDS, files), stores, str(index))

    count = _SHARDS * _IN_A_SHARD
    for label, position in ((", with copying the index", 0), (", resumed", count // 2)):
        seconds, memory = _apart(_start, folder, index, position)
        yield Line(f"First batch of 10 million samples{label}", f"{seconds:.1f} s")
    yield Line("Their index", f"{index.stat().st_size / count:.0f} bytes a sample")
    yield Line("A rank's memory for them", f"{memory / count:.0f} bytes a sample")


def memory_for_fetching(forms: Forms, bucket: Bucket) -> Iterator[Line]:
    local, remote = _apart(_peaks, forms.tars, 2), _apart(_peaks, bucket.url(forms.tars), _EPOCHS)
    yield Line("Peak memory from S3, less that from a disk", f"{max(remote) - max(local):,.0f} MB")
    yield Line(f"Its growth over {_EPOCHS} epochs", f"{max(remote[-5:]) - max(remote[:5]):,.0f} MB")


def _apart(work: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def _start(folder: Path, index: Path, position: int) -> tuple[float, int]:
    before, started = psutil.Process().memory_info().rss, time.perf_counter()
    loader = Loader(ImageShards(folder, _CHEAP, index=index), BATCH)
    loader.load_state_dict({**loader.state_dict(), "position": position})
    batches = iter(loader)
    next(batches)
    return time.perf_counter() - started, psutil.Process().memory_info().rss - before


def _peaks(place: object, epochs: int) -> list[float]:
    """In MB, for each epoch."""
    loader, process = Loader(ImageShards(place, crop_transform()), BATCH), psutil.Process()
    return [max(process.memory_info().rss for _ in loader) / 1e6 for _ in range(epochs)]
