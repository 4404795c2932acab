"""Sources of bytes that an unpickled dataset opens again, at its first use."""

import os
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from hvd_data.datasets.options import Options
from hvd_data.datasets.pickling import Plain
from hvd_data.datasets.roots import open_listed
from hvd_data.storage.addresses import scheme_of
from hvd_data.storage.buffers import Buffers
from hvd_data.storage.loose import digest_of_paths
from hvd_data.storage.packed import PackedStrings
from hvd_data.storage.parts import Part
from hvd_data.storage.source import PartSource, Source


class LatePart(PartSource):
    """It knows its length and digest, and has its part, or `opens` one when that is needed."""

    def __init__(self, length: int, digest: str, token: str, opens: Callable[[], Part]) -> None:
        self._length, self._digest, self.token, self._opens = length, digest, token, opens

    @cached_property
    def part(self) -> Part:  # type: ignore[override]
        part = self._opens()
        part.token = self.token  # fetched bytes are keyed by it
        return part

    def __len__(self) -> int:
        return self._length

    def digest(self) -> str:
        return self._digest


class ListedFiles(LatePart):
    """`paths` start from `root`, unless they are absolute. `root` may hold a secret."""

    def __init__(self, root: str, paths: PackedStrings, options: Options, part: Part | str) -> None:
        """In place of the part, its token will do."""
        token = part if isinstance(part, str) else part.token
        super().__init__(
            len(paths), digest_of_paths(paths), token, partial(_reopen, root, paths, options)
        )
        self.root, self.paths = root, paths
        if not isinstance(part, str):
            self.part = part


def _reopen(root: str, paths: PackedStrings, options: Options) -> Part:
    store, budget = options.storage_options, options.disk_cache
    if not scheme_of(root) and not os.path.exists(root) and all(map(_is_whole, paths)):
        root = os.sep  # it was the working directory, which no path starts from
    try:
        return open_listed(root, store, options.index, budget)(paths)
    except OSError:
        if options.index is None:
            raise
    # The index is gone or stale by now, but the paths are known without it.
    return open_listed(root, store, None, budget)(paths)


def _is_whole(path: str) -> bool:
    return os.path.isabs(path) or bool(scheme_of(path))


def plain_source(source: Any) -> Plain:
    if isinstance(source, ListedFiles):
        paths = source.paths.data, source.paths.offsets
        return {"root": source.root, "paths": paths, "token": source.token}
    return {"bytes": [source.open(index).read() for index in range(len(source))]}


def restored_source(state: Plain, name: str, options: Options) -> Source:
    """`name` is what messages call a column of bytes."""
    if "bytes" in state:
        return Buffers(state["bytes"], name, options.cache is not None)
    return ListedFiles(state["root"], PackedStrings.over(*state["paths"]), options, state["token"])
