"""Each contender, doing the same work: crop to 224, flip, normalise. Peers run in their own Python.

python -m benchmarks.storage.loaders race NAME PLACE WORKERS LANE   reads until it is stopped
python -m benchmarks.storage.loaders epoch NAME PLACE WORKERS       times a first epoch
python -m benchmarks.storage.loaders write NAME FOLDER OUT          converts to a peer's format
"""

import io
import json
import os
import sys
import tempfile
import time
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from PIL import Image
from torch.utils.data import DataLoader

from benchmarks.speed.baselines import BATCH, crop_transform
from hvd_data.cli.bench import runner

_TRANSFORM = crop_transform()
_SHUFFLE_BUFFER = 1000
_MODULES = {
    "hugging_face": "datasets",
    **{name: name for name in ("webdataset", "streaming", "litdata")},
}


def folder(place: str, workers: int, cache: str | None = None) -> Any:
    import hvd_data

    return hvd_data.Loader(hvd_data.ImageFolder(place, _TRANSFORM, cache=cache), BATCH)


cached_folder = partial(folder, cache="8GB")


def shards(place: str, workers: int) -> Any:
    import hvd_data

    index = os.environ.get("BENCH_INDEX")
    return hvd_data.Loader(hvd_data.ImageShards(place, _TRANSFORM, index=index), BATCH)


def webdataset(place: str, workers: int) -> Any:
    import fsspec
    import webdataset as wds

    files, path = fsspec.url_to_fs(place, skip_instance_cache=True)
    urls = files.glob(f"{path}/*.tar")
    if "://" in place:  # It has no S3 client: signed URLs spare it one of its own for each shard.
        urls = [f"pipe:curl -sf '{files.sign(url, 3600)}'" for url in urls]
    stream = wds.WebDataset(urls, shardshuffle=len(urls), empty_check=False)
    stream = stream.shuffle(_SHUFFLE_BUFFER).to_tuple("jpg", "cls").map_tuple(_pixels, int)
    return _batched(stream, workers)


def hugging_face(place: str, workers: int) -> Any:
    import datasets

    stream = datasets.load_dataset(
        "parquet", data_files=f"{place}/*.parquet", split="train", streaming=True
    )
    stream = stream.cast_column("image", datasets.Image(decode=False))
    stream = stream.shuffle(seed=0, buffer_size=_SHUFFLE_BUFFER)
    return _batched(stream.map(lambda row: {"image": _pixels(row["image"]["bytes"])}), workers)


def streaming(place: str, workers: int) -> Any:
    import streaming as mosaic

    class Photographs(mosaic.StreamingDataset):
        def __getitem__(self, index: int) -> Any:
            return _item(super().__getitem__(index))

    local = tempfile.mkdtemp()
    return _batched(Photographs(remote=place, local=local, shuffle=True, batch_size=BATCH), workers)


def litdata(place: str, workers: int) -> Any:
    import litdata as lit

    stream = lit.StreamingDataset(
        place, cache_dir=tempfile.mkdtemp(), shuffle=True, transform=_item
    )
    return lit.StreamingDataLoader(stream, batch_size=BATCH, num_workers=workers)


def write(name: str, loose: str, out: str) -> None:
    """With each library's usual 64 MB to a file, and the photographs' own bytes."""
    labelled = enumerate(sorted(Path(loose).iterdir()))
    files = [(file, label) for label, parent in labelled for file in sorted(parent.iterdir())]
    rows = ({"jpg": file.read_bytes(), "cls": label} for file, label in files)
    if name == "streaming":
        from streaming import MDSWriter

        with MDSWriter(out=out, columns={"jpg": "bytes", "cls": "int"}) as writer:
            for row in rows:
                writer.write(row)
        return
    from litdata.streaming import Cache

    os.makedirs(out)
    cache = Cache(out, chunk_bytes="64MB")
    for number, row in enumerate(rows):
        cache[number] = row
    cache.done()
    cache.merge()


def _pixels(data: bytes) -> Any:
    return _TRANSFORM(Image.open(io.BytesIO(data)).convert("RGB"))


def _item(row: dict[str, Any]) -> Any:
    return _pixels(row["jpg"]), row["cls"]


def _batched(dataset: Any, workers: int) -> Any:
    return DataLoader(dataset, BATCH, num_workers=workers, persistent_workers=True)


def main(action: str, name: str, place: str, *rest: str) -> None:
    if action == "write":
        return write(name, place, *rest)
    import_module(_MODULES.get(name, "hvd_data.integrations.loader"))
    loader = globals()[name](place, int(rest[0]))
    if action == "race":
        # Seek tables are shared, so the first loader to read a photograph would pay for the others.
        warm_up = 1 if name in _MODULES else len(loader.dataset) + 1
        return runner.run(runner.Feed(loader, warm_up), Path(rest[1]))
    print("ready", flush=True)
    sys.stdin.readline()
    started = time.perf_counter()
    count = sum(len(batch["image"] if isinstance(batch, dict) else batch[0]) for batch in loader)
    print(json.dumps({"images": count, "seconds": time.perf_counter() - started}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
