"""Whether a PATH is a label table, a tree of images or a set of shards, without torch."""

import argparse
import os
import re
from collections import defaultdict
from typing import NamedTuple

from hvd_data.cli.command import CommandError
from hvd_data.cli.path_flags import storage_keywords, table_keywords
from hvd_data.datasets.roots import Root, open_root
from hvd_data.datasets.scanning import IMAGES
from hvd_data.datasets.split_names import ROLES, role_of
from hvd_data.storage.addresses import absolute, normalised, path_of, scheme_of, shown
from hvd_data.storage.errors import MissingFile
from hvd_data.storage.index.host import read_index
from hvd_data.storage.index.shards import HOLDS
from hvd_data.storage.places.locating import locate
from hvd_data.storage.places.patterns import Sweep, expanded, find_shards, is_pattern
from hvd_data.storage.places.sniffing import holds_shards
from hvd_data.storage.stores.access import OpenFile, Stores

_TABLE = re.compile(r"\.(csv|tsv|txt|jsonl?|xlsx|parquet)(\.gz)?$", re.IGNORECASE)


class ShardSet(NamedTuple):
    split: str  # empty where there is only one
    name: str
    files: list[str]
    sweeps: list[Sweep]  # those of the files that a folder or a glob took in


def is_table(arguments: argparse.Namespace) -> bool:
    address = normalised(arguments.path)
    has_flags = any(
        one is not None for one in (arguments.root, *table_keywords(arguments).values())
    )
    is_named_so = _TABLE.search(shown(address)) and not is_pattern(address)
    if is_named_so and locate(Stores(arguments.storage_options, address), absolute(address)).inner:
        return True  # inside an archive
    if is_named_so if scheme_of(address) else os.path.isfile(address):
        stores = Stores(arguments.storage_options, address)
        file = OpenFile(stores, address, stores.stat(address))
        is_archive = re.search(r"\.(zip|tgz|tar(\.\w+)?)$", file.name.lower())
        if not is_archive and file.at(257, 5) != b"ustar":
            is_parquet = file.at(0, 4) == b"PAR1"
            return has_flags or not (is_parquet and holds_shards(stores, address, IMAGES))
    if has_flags:
        what = "a folder" if os.path.isdir(address) else "no label table"
        raise CommandError(
            f"{shown(address)} is {what}, and "
            "flags such as --root and --label-columns are for a table; give the table as PATH"
        )
    return False


def open_place(arguments: argparse.Namespace) -> Root | list[ShardSet]:
    address = normalised(arguments.path)
    stores, known = Stores(arguments.storage_options, address), None
    if arguments.index is not None:
        index = read_index(stores, absolute(normalised(arguments.index)))
        known = list(index.strings("names")) if index.facts.get("holds") == HOLDS else None
    if known is not None or arguments.image or holds_shards(stores, address, IMAGES):
        files, _, sweeps = find_shards(stores, expanded(address), known)
        return _by_split(address, files, sweeps)
    try:
        root = open_root(address, **storage_keywords(arguments))
    except FileNotFoundError as error:
        if scheme_of(address) or isinstance(error, MissingFile) or "has no folder" in str(error):
            raise
        raise CommandError(
            f"{address!r} does not exist; give a folder of images or a label table"
        ) from None
    if not root.entries()[1] and not root.image_folders():
        raise CommandError(f"{root.name} holds no images; give a folder of images or a label table")
    return root


def _by_split(address: str, files: list[str], sweeps: list[Sweep]) -> list[ShardSet]:
    """By their names, as in train-0001.tar and validation-0001.tar."""
    shared = os.path.commonpath([os.path.dirname(path_of(file)) + "/" for file in files])
    groups = defaultdict(list)
    for file in files:
        groups[role_of(os.path.normpath(path_of(file)).removeprefix(shared))].append(file)
    if len(groups) == 1 or None in groups:
        return [ShardSet("", shown(address), files, sweeps)]

    def of_role(sweep: Sweep, role: str) -> Sweep:
        return sweep._replace(names=[name for name in sweep.names if role_of(name) == role])

    return [
        ShardSet(
            role, f"{shown(address)} ({role})", groups[role], [of_role(one, role) for one in sweeps]
        )
        for role in ROLES
        if role and role in groups
    ]
