"""One timed loader. As a module, it runs in another Python or in a rank."""

import argparse
import sys
from importlib import import_module
from pathlib import Path
from typing import Any


def built(build: str, root: Path, workers: int | None) -> Any:
    module, function = build.split(".")
    arguments = (root,) if workers is None else (root, workers)
    return getattr(import_module(f"benchmarks.speed.{module}"), function)(*arguments)


def run(batches: Any, folder: Path) -> None:
    from hvd_data.cli.bench import runner

    horovod = sys.modules.get("horovod.torch")
    rank = horovod.rank() if horovod and horovod.is_initialized() else 0
    runner.run(batches if isinstance(batches, runner.Feed) else runner.Feed(batches), folder, rank)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--workers", type=int)
    parser.add_argument("build")
    parser.add_argument("root", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    run(built(arguments.build, arguments.root, arguments.workers), arguments.folder)


if __name__ == "__main__":
    main()
