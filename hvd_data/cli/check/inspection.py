"""Decoding every listed file as a job would, in several processes."""

import hashlib
import multiprocessing
import os
import signal
import threading
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hvd_data.cli.check.listing import Listing
from hvd_data.cli.command import CommandError
from hvd_data.cli.output import progress
from hvd_data.cli.path_flags import in_flags
from hvd_data.storage.errors import StorageError
from hvd_data.storage.fetching.pool import Meter
from hvd_data.storage.fetching.stage import Stage
from hvd_data.storage.held import Fetched, holding
from hvd_data.storage.parts import Part
from hvd_data.vision.decoding.masks import Looks, check_agrees, decode_mask
from hvd_data.vision.decoding.partners import turned_with
from hvd_data.vision.decoding.pictures import (
    ImageError,
    decode_oriented,
    identify,
    orientation_of,
    stored_size,
)

_CHUNK = 32
_DIGEST_BYTES = 16
_listings: Sequence[Listing] = ()  # in a worker

Chunk = tuple[int, range]  # a listing's number, and some of its files
Facts = tuple[bytes, tuple[int, int], tuple[str, str], Looks]  # digest, size, format and mode


@dataclass
class Inspection:
    """What decoding told of one listing's files. An unreadable file's size is 0 x 0."""

    digests: NDArray[np.void]  # (n,)
    sizes: NDArray[np.int64]  # (n, 2)
    encodings: Counter[tuple[str, str]] = field(default_factory=Counter)
    errors: dict[int, str] = field(default_factory=dict)
    looks: Looks = field(default_factory=dict)

    def record(self, index: int, outcome: Facts | str) -> None:
        if isinstance(outcome, str):
            self.errors[index] = in_flags(outcome)
            return
        try:
            check_agrees(outcome[3], self.looks)
        except ImageError as error:
            self.errors[index] = str(error)
            return
        self.digests[index], self.sizes[index], encoding, looks = outcome
        self.encodings[encoding] += 1
        self.looks = looks | self.looks


def inspect(listings: Sequence[Listing], workers: int) -> list[Inspection]:
    lengths = [len(listing.images) for listing in listings]
    found = [Inspection(np.zeros(n, f"V{_DIGEST_BYTES}"), np.zeros((n, 2), int)) for n in lengths]
    chunks = [
        (number, range(start, min(start + _CHUNK, length)))
        for number, length in enumerate(lengths)
        for start in range(0, length, _CHUNK)
    ]
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(min(workers, len(chunks)), context, _start_worker, (listings,))
    done = 0
    try:
        # The workers are forked here, before the progress bar has a thread.
        results = pool.map(_examine_chunk, chunks)
        with progress(f"Decoding {sum(lengths):,} images", sum(lengths)) as report:
            for (number, indices), outcomes in zip(chunks, results, strict=True):
                for index, outcome in zip(indices, outcomes, strict=True):
                    found[number].record(index, outcome)
                done += len(indices)
                report(done)
    except BrokenProcessPool as error:
        raise CommandError(
            f"a worker was killed after {done:,} images, perhaps for lack of memory; "
            "try --workers 1"
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)
    return found


def _start_worker(listings: Sequence[Listing]) -> None:
    global _listings
    _listings = listings
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A pool's workers would wait for ever on a parent that was killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _examine_chunk(chunk: Chunk) -> list[Facts | str]:
    number, indices = chunk
    listing = _listings[number]
    with holding(_fetched(listing.images.part, indices)):
        return [_examine(listing, index) for index in indices]


def _fetched(part: Part, indices: range) -> Fetched | None:
    """Together, where a request is slow. A row group stays at hand by itself."""
    if part.is_direct or part.shares_spans:
        return None
    wants = [(part, np.array(indices))]
    with closing(Stage(iter([wants]), lambda own: own, len(indices), 0, Meter())) as stage:
        taken = stage.take()
    return None if taken is None else taken[1]


def _examine(listing: Listing, index: int) -> Facts | str:
    images, path = listing.images, listing.images.name(index)
    has_masks = listing.split.kind == "masks"  # which follow their pictures, and never lead
    try:
        with images.open(index) as file:
            if index < listing.first_mask:
                image, orientation = decode_oriented(file, path, **listing.options.decoding)
                is_turned, looks = orientation != 1, Looks()
            else:
                image, is_turned, _, looks = decode_mask(file, path, True, listing.mask_colours)
            if listing.paired and not is_turned and (index >= listing.first_mask) == has_masks:
                image = _over_its_partner(image, listing, index)
            file.seek(0)
            header = identify(file)
    except StorageError:
        raise
    except MemoryError:
        return "there is too little memory to decode it"
    except OSError as error:
        return error.strerror or str(error).rpartition(f"{path}: ")[2]
    # Of the pixels, so that a copy with other metadata or in another lossless format is found.
    digest = hashlib.sha256(repr(image.size).encode())
    digest.update(image.tobytes())
    return digest.digest()[:_DIGEST_BYTES], image.size, (header.format or "", header.mode), looks


def _over_its_partner(image: Image.Image, listing: Listing, index: int) -> Image.Image:
    images, orientation = listing.images, 1
    # What is wrong with the partner is reported in its own place.
    with suppress(OSError), images.open((index + len(images) // 2) % len(images)) as file:
        header = identify(file)
        width, height = stored_size(header)
        if header.format != "PNG" or "exif" in header.info:  # or it would all be decoded
            orientation = orientation_of(header)
    if orientation == 1:
        return image
    upright = (height, width) if orientation >= 5 else (width, height)
    return turned_with(image, upright, orientation, listing.untagged, images.name(index))
