"""The first row's work as one rank under horovodrun."""

import os
from pathlib import Path

import hvd_data
from benchmarks.speed import baselines
from benchmarks.speed.ours import crop
from hvd_data.cli.bench.runner import Feed

YIELDING = "OMPI_MCA_mpi_yield_when_idle"


def ours(root: Path) -> Feed:
    hvd_data.init()
    return crop(root)


def stock(root: Path, workers: int) -> Feed:
    import horovod.torch as hvd

    # What `hvd_data.init()` sets for the other side, so that the ratio is the loaders' alone.
    os.environ[YIELDING] = "1"
    hvd.init()
    return Feed(baselines.sharded_crop(root, workers, hvd.rank(), hvd.size()))
