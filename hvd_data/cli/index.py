"""hvd-data index: list or scan a place once, for every later job."""

import argparse
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from hvd_data.cli.command import CommandError, Commands, add_command
from hvd_data.cli.output import print_json, progress, say
from hvd_data.cli.path_flags import add_storage_options, mistakes_in_one_line

if TYPE_CHECKING:
    from hvd_data.storage.index.file import Index
    from hvd_data.storage.stores.access import Stores


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "index",
        run,
        summary="write the index that a dataset reads in place of listing or scanning",
        details="PLACE is a folder, a zip or a tar, or shards: a folder of them, a glob or a brace "
        "range. It and FILE may be URLs. Give FILE to the dataset as index=.",
        example="hvd-data index 's3://bucket/train-*.tar' -o s3://bucket/train.index",
    )
    parser.add_argument("place", metavar="PLACE", help="what the dataset will be given")
    parser.add_argument("-o", "--out", required=True, metavar="FILE", help="the index")
    parser.add_argument(
        "--as",
        dest="kind",
        choices=("shards", "tree"),
        help="for ImageShards, or for the other datasets (default: by a first look)",
    )
    add_storage_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from hvd_data.storage.addresses import absolute, normalised, shown
    from hvd_data.storage.index.host import write_index
    from hvd_data.storage.stores.access import Stores

    with mistakes_in_one_line():
        place, out = normalised(arguments.place), absolute(normalised(arguments.out))
        stores = Stores(arguments.storage_options, place)
        _check_destination(stores, out)
        index = _build(stores, place, arguments.kind)
        marks = index.arrays.get("row.mark")
        samples = int(index.bounds("file.rows")[-1] if marks is None else marks.sum())
        if not samples:
            raise CommandError(f"{shown(place)} holds no images; check the path")
        write_index(index, stores, out)
        size, holds = stores.stat(out).size, index.facts["holds"]
    if arguments.json:
        print_json({"out": shown(out), "of": holds, "samples": samples, "bytes": size})
    else:
        say(f"Wrote {shown(out)}: {samples:,} samples in {holds}, {size:,} bytes.")
    return 0


def _check_destination(stores: "Stores", out: str) -> None:
    """Before the long work."""
    from hvd_data.storage.addresses import is_web, scheme_of, shown
    from hvd_data.storage.errors import AccessDenied
    from hvd_data.storage.index.file import MAGIC

    if is_web(out):
        raise CommandError(f"{shown(out)} is on a web server; write a file, and upload that")
    if not scheme_of(out) and not os.access(os.path.dirname(out), os.W_OK):
        raise CommandError(f"cannot write {out}: its folder does not exist, or is read-only")
    try:
        start, _ = stores.of(out).read(out, (0, len(MAGIC)))
    except (FileNotFoundError, AccessDenied):  # S3 hides a missing key from who may not list
        return
    if start not in (MAGIC, b""):
        raise CommandError(f"{shown(out)} exists and is no index; choose another name")


def _build(stores: "Stores", address: str, kind: str | None) -> "Index":
    from hvd_data.datasets.scanning import IMAGES, existing_folder
    from hvd_data.storage.addresses import absolute, shown
    from hvd_data.storage.files import FileSet
    from hvd_data.storage.index.shards import index_shards
    from hvd_data.storage.index.trees import index_archive, index_folder
    from hvd_data.storage.places.locating import locate
    from hvd_data.storage.places.patterns import expanded, find_shards
    from hvd_data.storage.places.sniffing import holds_shards

    title = f"Indexing {shown(address)}"
    if kind == "shards" or (kind is None and holds_shards(stores, address, IMAGES)):
        addresses, infos, _ = find_shards(stores, expanded(address), None)
        files = FileSet(stores, addresses, infos)
        with _bar(title, sum(info.size for info in files.infos)) as advance:
            return index_shards(files, IMAGES.by_name, advance)
    place = locate(stores, absolute(address))
    if place.archive is not None:
        with _bar(title, place.archive.size) as advance:
            return index_archive(FileSet(stores, [place.address], [place.archive]), IMAGES, advance)
    if place.is_local_folder:
        existing_folder(address)
    with _bar(title, None) as advance:
        return index_folder(stores, place.address, IMAGES, advance)


@contextmanager
def _bar(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Several threads advance it."""
    done, lock = 0, threading.Lock()
    with progress(title, total) as report:

        def advance(count: int) -> None:
            nonlocal done
            with lock:
                done += count
                report(done)

        yield advance
