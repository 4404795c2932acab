"""The rows that are images a second."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.contest import Entrant, contest, executed
from benchmarks.storage.bucket import Bucket
from benchmarks.storage.data import Forms
from benchmarks.storage.results import Line, baseline, compared
from hvd_data.cli.output import note
from hvd_data.runtime.resources import usable_cores

PEERS_PYTHON = Path(__file__).resolve().parents[2] / ".venv-storage-peers/bin/python"
_MODULE = "benchmarks.storage.loaders"
_REPEATS = 3
_PEERS = {
    "webdataset": "WebDataset",
    "hugging_face": "Hugging Face's streaming",
    "streaming": "MosaicML Streaming",
    "litdata": "LitData",
}


def local_forms(forms: Forms, seconds: float, with_peers: bool) -> Iterator[Line]:
    ours = {
        "tar shards": ("shards", forms.tars),
        "a stored zip": ("folder", forms.zip),
        "a deflated zip": ("folder", forms.deflated_zip),
        "Parquet": ("shards", forms.parquet),
        "Parquet in snappy groups of 100": ("shards", forms.older_parquet),
    }
    field = [_lane(name, *how) for name, how in {"loose": ("folder", forms.loose), **ours}.items()]
    if with_peers:
        field += [_lane("WebDataset", "webdataset", forms.tars, n) for n in _worker_counts()]
    rates = _raced(field, seconds)
    yield baseline("Loose files", loose := rates["loose"])
    for name in ours:
        yield compared(name, rates[name], loose)
    if with_peers:
        yield compared("WebDataset, on the tar shards", rates["WebDataset"], loose)


def slow_mount(forms: Forms, seconds: float) -> Iterator[Line]:
    library = forms.scratch / "slow_mount.so"
    source = Path(__file__).with_name("slow_mount.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    slow = {"LD_PRELOAD": str(library), "SLOW_FOLDER": str(forms.loose)}
    for label, kind in (("", "folder"), (", with `cache=`", "cached_folder")):
        field = [_lane("local", kind, forms.loose), _lane("slow", kind, forms.loose, **slow)]
        rates = _raced(field, seconds)
        yield baseline(f"Loose files, raced against a slow mount{label}", rates["local"])
        yield compared("with 5 ms for each `open` and `stat`", rates["slow"], rates["local"])


def from_s3(forms: Forms, bucket: Bucket, with_peers: bool) -> Iterator[Line]:
    """First epochs, whole: a frozen loader's buffers would fill, and some peers keep copies."""
    index = forms.scratch / "tars.index"
    command = [sys.executable, "-m", "hvd_data.cli", "index", bucket.url(forms.tars), "-o", index]
    subprocess.run(command, check=True, capture_output=True)
    indexed, url = {"BENCH_INDEX": str(index)}, bucket.url(forms.tars)
    tight = {"HVD_DATA_FETCH_MEMORY": str(sum(f.stat().st_size for f in forms.tars.iterdir()) // 5)}
    field = {
        "local": (sys.executable, "shards", forms.tars, 0, {}),
        "from S3, with 20 ms a request": (sys.executable, "shards", url, 0, indexed),
        "from S3, with memory for a fifth": (sys.executable, "shards", url, 0, indexed | tight),
    }
    ours = list(field)[1:]
    runs = {name: [_epoch(bucket, *how)] for name, how in field.items()}
    for name in [*field] * (_REPEATS - 1):
        runs[name].append(_epoch(bucket, *field[name]))
    plain, allowed = (
        {name: statistics.median(run[side] for run in own) for name, own in runs.items()}
        for side in (0, 1)
    )
    yield baseline("A first epoch of tar shards on a disk", local := plain["local"])
    for name in ours:
        yield compared(name, plain[name], local)
        yield compared("the same, with the servers' CPU time given back", allowed[name], local)
    if not with_peers:
        return
    for name, python, path in _peers(forms):
        rates = [_epoch(bucket, python, name, bucket.url(path), n, {})[0] for n in _worker_counts()]
        yield compared(f"{_PEERS[name]}, from S3", max(rates), local)


def _peers(forms: Forms) -> Iterator[tuple[str, object, Path]]:
    yield "webdataset", sys.executable, forms.tars
    yield "hugging_face", sys.executable, forms.parquet
    if not PEERS_PYTHON.exists():
        note("Streaming and LitData are left out: `make bench-storage-peers` installs them.")
        return
    for name in ("streaming", "litdata"):
        command = [PEERS_PYTHON, "-m", _MODULE, "write", name, forms.loose, forms.scratch / name]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        yield name, PEERS_PYTHON, forms.scratch / name


def _worker_counts() -> tuple[int, int]:
    return usable_cores(), 2 * usable_cores()


def _lane(name: str, kind: str, place: Path, workers: int = 0, **variables: str) -> Entrant:
    command = sys.executable, "-m", _MODULE, "race", kind, place, workers
    return Entrant(name, executed(*command, **variables), workers)


def _raced(field: list[Entrant], seconds: float) -> dict[str, float]:
    """Each name's best."""
    timings = sorted(contest(field, seconds), key=lambda timing: timing.rate)
    for timing in timings:
        if timing.failure:
            raise RuntimeError(f"{timing.name} failed: {timing.failure}")
    return {timing.name: timing.rate for timing in timings}


def _epoch(
    bucket: Bucket,
    python: object,
    name: str,
    place: object,
    workers: int,
    variables: dict[str, str],
) -> tuple[float, float]:
    """The rate, and what it would be if the servers' time on these cores were the loader's."""
    command = list(map(str, (python, "-m", _MODULE, "epoch", name, place, workers)))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={**os.environ, **variables}, **pipes) as process:
        if "ready\n" not in process.stdout:
            raise RuntimeError(f"{name} did not start")
        before = bucket.cpu_seconds()
        print(file=process.stdin, flush=True)
        lines = (line for line in process.stdout if line.startswith('{"images"'))
        if (result := json.loads(next(lines, "null"))) is None:
            raise RuntimeError(f"{name} failed")
        lost = (bucket.cpu_seconds() - before) / usable_cores()
    rate = result["images"] / result["seconds"]
    note(f"  {name:14} {workers or '':2} {rate:7.0f} images/s from {place}")
    return rate, result["images"] / (result["seconds"] - lost)
