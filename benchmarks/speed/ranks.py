"""The first row under horovodrun. Run as a module, it is one timed rank."""

import os
import shutil
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from hvd_data.cli.bench.runner import Feed, run


def horovodrun() -> str | None:
    beside_python = shutil.which("horovodrun", path=Path(sys.executable).parent)
    return find_spec("horovod") and (beside_python or shutil.which("horovodrun"))


def launch_command(ranks: int, module: str, options: Sequence[str] = ()) -> list[str]:
    return [horovodrun(), "-np", str(ranks), *options, sys.executable, "-m", module]


def main(side: str, root: str, workers: str, folder: str) -> None:
    import horovod.torch as hvd

    from benchmarks.speed import baselines, ours

    # Both sides start Horovod alike, so both pay for the same polling.
    hvd.init()
    if side == "ours":
        feed = ours.crop(Path(root))
    else:
        feed = Feed(baselines.sharded_crop(Path(root), int(workers), hvd.rank(), hvd.size()))
    controller = "MPI" if hvd.mpi_enabled() else "Gloo"
    cycle = os.environ.get("HOROVOD_CYCLE_TIME", "1")
    notes = feed.notes
    feed.notes = lambda: {**notes(), "launch": f"{controller}, cycle {cycle} ms"}
    run(feed, Path(folder), hvd.rank())


if __name__ == "__main__":
    main(*sys.argv[1:])
