"""Measure archives, shards and S3, and print the table.

example: python -m benchmarks.storage forms s3 --no-peers
"""

import argparse
import functools
import os
import signal
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.speed import report
from benchmarks.speed.corpus import default_corpus
from benchmarks.storage.results import COLUMNS, Line
from hvd_data.cli.output import note
from tests.storage.servers import Minio

ROWS = ("forms", "s3", "slow", "bytes", "start", "memory", "accuracy")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.storage", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: {' '.join(ROWS)}")
    parser.add_argument("--seconds", type=float, default=6, help="for each raced loader")
    parser.add_argument("--photos", type=int, default=6000, help="in the dataset (default: 6000)")
    parser.add_argument("--no-peers", action="store_true", help="leave out the peers")
    parser.add_argument("--page", type=Path, metavar="FILE", help="put the table into this page")
    arguments = parser.parse_args()
    arguments.rows = arguments.rows or ROWS
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"no row is called {unknown[0]!r}; choose from {', '.join(ROWS)}")
    if not (default_corpus() / "photos").is_dir():
        parser.error(f"{default_corpus()} has no photos/; name a corpus in HVD_DATA_CORPUS")
    return arguments


def measure(arguments: argparse.Namespace, scratch: Path, stack: ExitStack) -> Iterator[Line]:
    from benchmarks.storage import accuracy, rates, scale
    from benchmarks.storage.bucket import Bucket
    from benchmarks.storage.data import Forms

    forms, with_peers = Forms(scratch, arguments.photos), not arguments.no_peers
    bucket = functools.cache(lambda: Bucket(scratch, stack))
    rows = {
        "forms": lambda: rates.local_forms(forms, arguments.seconds, with_peers),
        "s3": lambda: rates.from_s3(forms, bucket(), with_peers),
        "slow": lambda: rates.slow_mount(forms, arguments.seconds),
        "bytes": lambda: scale.bytes_fetched(forms, bucket()),
        "start": lambda: scale.first_batch(scratch),
        "memory": lambda: scale.memory_for_fetching(forms, bucket()),
        "accuracy": lambda: accuracy.accuracy(scratch),
    }
    for name in arguments.rows:
        if name in ("s3", "bytes", "memory") and Minio.find() is None:
            note(f"{name} is left out: it needs MinIO, which `make emulators` installs")
        else:
            note(name)
            started = time.monotonic()
            yield from rows[name]()
            note(f"  {name} took {time.monotonic() - started:.0f} s")


def main() -> None:
    arguments, lines = parse(), []
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="hvd-data-bench-"))
        os.environ.update(HVD_DATA_CACHE_DIR=f"{scratch}/cache", TMPDIR=scratch)
        os.environ.update(HF_HOME=f"{scratch}/hugging-face", HF_HUB_OFFLINE="1")
        os.environ.update(LITDATA_DISABLE_VERSION_CHECK="1", PYTHONWARNINGS="ignore:The loop spent")
        warnings.filterwarnings("ignore", "The loop spent|This loader gives")
        for line in measure(arguments, Path(scratch), stack):
            note(f"  {line.work}: {line.measured}  {line.share}")
            lines.append(line)
    text = f"Measured on {report.machine()}.\n\n{report.table(COLUMNS, lines)}"
    print(text)
    if arguments.page:
        report.replace_section(arguments.page, "make bench-storage", text)


if __name__ == "__main__":
    main()
