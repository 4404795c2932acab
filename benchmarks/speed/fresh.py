"""JPEG files whose bytes no process has seen.

Seek tables are found by a file's content, so plain copies of a photograph would share one. Each
copy here starts with a comment segment of random bytes, which can be drawn anew in place.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_START_OF_IMAGE = b"\xff\xd8"
_STAMP_BYTES = 16
_HEAD = _START_OF_IMAGE + b"\xff\xfe" + (2 + _STAMP_BYTES).to_bytes(2, "big")
# More than a loader has begun but not delivered, as a share of the files.
_IN_FLIGHT = 0.25


def stamped(jpeg: bytes) -> bytes:
    if not jpeg.startswith(_START_OF_IMAGE):
        raise ValueError(f"a photograph starts with {jpeg[:8]!r}; the benchmarks need JPEG files")
    return _HEAD + os.urandom(_STAMP_BYTES) + jpeg[len(_START_OF_IMAGE) :]


def renew(root: Path) -> None:
    for file in root.glob("*/*"):
        with file.open("r+b", buffering=0) as opened:
            opened.write(_HEAD + os.urandom(_STAMP_BYTES))


def never_twice(loader: Any, root: Path) -> Iterator[Any]:
    """Epoch after epoch of a loader that reads `root` in order, if `renew` keeps ahead of it."""
    stamp, images = b"", 0
    with next(root.glob("*/*")).open("rb") as witness:
        while True:
            for batch in loader:
                latest = os.pread(witness.fileno(), _STAMP_BYTES, len(_HEAD))
                stamp, images = latest, len(batch[0]) + (images if latest == stamp else 0)
                if images > (1 - _IN_FLIGHT) * len(loader.dataset):
                    raise RuntimeError("it would meet a file again; raise FRESH_PHOTOS_PER_CORE")
                yield batch
