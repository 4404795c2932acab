"""The keywords that every dataset takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from hvd_data.arguments import whole_number
from hvd_data.datasets.roots import Root, open_root
from hvd_data.storage.addresses import Address, absolute, normalised
from hvd_data.vision.decoding.colours import as_colour
from hvd_data.vision.decoding.pictures import MAX_PIXELS


@dataclass(frozen=True)
class Options:
    """A dataset's `**options`.

    Args:
        exif: Whether to turn photographs upright.
        cache: Memory for decoded pixels, such as "8GB", shared by this host's ranks and workers.
        reduce_to: Halve a picture, up to three times, while both sides stay at least this long.
        background: The colour to lay transparent pictures on, such as "white" or (0, 0, 0).
        bits: How many bits of a 16-bit picture are used, such as 12.
        storage_options: For the client of the store that the data is in.
        index: What `hvd-data index` wrote of the place, which then needs no listing or scan.
        disk_cache: Room on this host's disk for fetched bytes, such as "200GB".
    """

    exif: bool = True
    cache: str | int | None = None
    reduce_to: int | None = None
    background: str | tuple[int, int, int] | None = None
    bits: int | None = None
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)
    index: Address | None = field(default=None, repr=False)
    disk_cache: str | int | None = None

    @property
    def decoding(self) -> dict[str, Any]:
        """The keywords of `decode_image`."""
        return {name: getattr(self, name) for name in ("exif", "reduce_to", "background", "bits")}

    def open(self, root: Address | Root) -> Root:
        return open_root(root, self.storage_options, self.index, self.disk_cache)


def checked_options(dataset: object, keywords: Mapping[str, Any]) -> Options:
    known = [one.name for one in fields(Options)]
    if unknown := [name for name in keywords if name not in known]:
        raise TypeError(
            f"{type(dataset).__name__} got an unexpected keyword argument {unknown[0]!r}; besides "
            f"its own, it takes {', '.join(known)}"
        )
    options = Options(**keywords)
    if options.reduce_to is not None:  # no side is longer than the limit, which the core can hold
        side = min(whole_number("reduce_to", options.reduce_to, 1), MAX_PIXELS)
        options = replace(options, reduce_to=side)
    if options.background is not None:
        options = replace(options, background=as_colour("background", options.background))
    if options.bits is not None and options.bits not in range(8, 17):
        raise ValueError(f"bits={options.bits!r}: give a whole number from 8 to 16, such as 12")
    if options.index is not None:  # a pickled copy may have another working directory
        options = replace(options, index=absolute(normalised(options.index)))
    return options
