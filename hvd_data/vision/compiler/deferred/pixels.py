"""A picture's pixels before they are made: a source, and the edits since."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from hvd_data.native.inputs import decoded
from hvd_data.native.ops import FixedOp, struct
from hvd_data.native.program import PILLOW, Packaging, Program, view
from hvd_data.native.request import Rendering
from hvd_data.vision.compiler.calls import ProgramRunner, Unread

Size = tuple[int, int]  # width, height
CHANNELS = {"L": 1, "RGB": 3}
_MOST_USES = 2
_MOST_VIEWS = 12  # as many as multi-crop training takes of one picture
_FEWEST_PIXELS = 128 * 128
_OWN = threading.local()


class Edit(NamedTuple):
    """One call, as the core makes it. Where the core declines, `in_pillow` does."""

    ops: Sequence[FixedOp]
    size: Size
    mode: str
    in_pillow: Callable[[Image.Image], Image.Image]
    is_costly: bool = False  # whether the core saves more on it than a call costs


class Pixels:
    """Their values never change, so any number of pictures may share them.

    They are made from only the region that is asked for. Those asked for a third time are kept
    whole, so no edit or file is worked on more often than that.
    """

    def __init__(self, size: Size, mode: str, origin: "Unread | tuple[Pixels, Edit]") -> None:
        self.size, self.mode, self._origin = size, mode, origin
        self.offspring = self.uses = 0
        self._is_kept = self._was_worked_on = False

    @classmethod
    def of(cls, planes: torch.Tensor) -> "Pixels":
        """From one or three planes of bytes, which nothing else may change."""
        channels, height, width = planes.shape
        pixels = cls((width, height), "L" if channels == 1 else "RGB", _at_hand(planes))
        pixels._is_kept = True
        return pixels

    @classmethod
    def unread_of(cls, file: Unread) -> "Pixels | None":
        """Of an RGB picture whose header the core can read. Damage shows only in the making."""
        shape = runner().shape_of(_copying(3, False), file)
        return None if shape is None else cls(shape[::-1], "RGB", file)

    @property
    def was_only_copied(self) -> bool:
        """Whether the core has made them, or parts of them, and did nothing costly with those."""
        return self.uses > 0 and not self._was_worked_on

    def is_worth_noting(self, edit: Edit) -> bool:
        """Not for a picture that is being cut into patches, which Pillow does in less time."""
        is_patch = self.was_only_copied or is_small(edit.size)
        return self.offspring < (_MOST_USES if is_patch else _MOST_VIEWS)

    def edited(self, edit: Edit) -> "Pixels":
        if not edit.ops and edit.mode == self.mode:
            return self
        self.offspring += 1
        return Pixels(edit.size, edit.mode, (self, edit))

    def unread(self, *, is_for_copy: bool = False) -> Unread:
        """For one run of the core."""
        is_costly = not (is_for_copy or is_small(self.size))
        for pixels in self._lineage():
            pixels.uses += 1
            pixels._was_worked_on |= is_costly
            is_costly |= not isinstance(pixels._origin, Unread) and pixels._origin[1].is_costly
            if pixels.uses > _MOST_USES and not pixels._is_kept:
                planes = pixels._rendered(pixels._unread(), channels_last=False)
                pixels._origin, pixels._is_kept = _at_hand(planes), True
        return self._unread()

    def array(self, *, channels_last: bool = True) -> NDArray[np.uint8]:
        """(h, w, channels), in memory of its own."""
        return self._made(channels_last=channels_last).numpy().transpose(1, 2, 0)

    def image(self) -> Image.Image:
        image: Image.Image = PILLOW.of(self._made(channels_last=True))
        return image

    def _made(self, *, channels_last: bool) -> torch.Tensor:
        return self._rendered(self.unread(is_for_copy=True), channels_last=channels_last)

    def _lineage(self) -> Iterator["Pixels"]:
        pixels = self
        while True:
            yield pixels
            if isinstance(origin := pixels._origin, Unread):
                return
            pixels = origin[0]

    def _unread(self) -> Unread:
        source, edits = self._origin, []
        while not isinstance(source, Unread):
            edits.append(source[1])
            source = source[0]._origin
        if not edits:
            return source
        edits.reverse()
        ops = [op for edit in edits for op in edit.ops]
        return Unread(source.inputs, functools.partial(_replay, source, edits), ops)

    def _rendered(self, unread: Unread, *, channels_last: bool) -> torch.Tensor:
        planes = planes_of(unread, self.mode, channels_last=channels_last)
        if planes is None:
            image, (width, height) = unread.load()[0], self.size
            flat = torch.frombuffer(bytearray(image.tobytes()), dtype=torch.uint8)
            planes = flat.view(height, width, -1).permute(2, 0, 1)
        return planes


def is_small(size: Size) -> bool:
    """Pillow reads or cuts out such a picture in less time than a call of the core takes."""
    return size[0] * size[1] < _FEWEST_PIXELS


def planes_of(unread: Unread, mode: str, *, channels_last: bool = False) -> torch.Tensor | None:
    """All of an image, as (channels, h, w). None where the core leaves it to Pillow."""
    rendering = runner().attempt(_copying(CHANNELS[mode], channels_last), unread)
    return rendering.outputs[0] if isinstance(rendering, Rendering) else None


def _at_hand(planes: torch.Tensor) -> Unread:
    return Unread([decoded(planes)], lambda: [PILLOW.of(planes)])


def _replay(source: Unread, edits: Sequence[Edit]) -> list[Any]:
    (image,) = source.load()
    for edit in edits:
        image = edit.in_pillow(image)
    return [image]


@functools.cache
def _copying(channels: int, channels_last: bool) -> Program:
    layout = {"channels": channels, "channels_last": channels_last}
    ending = struct(writing="look_up", element_bytes=1, **layout)
    return Program((view((), ending),), (PILLOW._replace(**layout),), Packaging())  # type: ignore[arg-type]


def runner() -> ProgramRunner:
    """This thread's."""
    if not hasattr(_OWN, "runner"):
        _OWN.runner = ProgramRunner()
    own: ProgramRunner = _OWN.runner
    return own
