"""Where a JPEG's scans lie, and what its headers say that they must hold."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hvd_data.order.plan import ceil_div

_MARKER = re.compile(rb"\xff[^\0\xff]")
_WINDOW_BYTES = 1 << 16
_START_OF_SCAN, _END_OF_IMAGE, _RESTART_INTERVAL, _LOSSLESS = 0xDA, 0xD9, 0xDD, 0xC3
_HUFFMAN_FRAMES = (0xC0, 0xC1, 0xC2, _LOSSLESS)
_FRAMES = (*_HUFFMAN_FRAMES, 0xC9, 0xCA, 0xCB)
_RESTARTS = range(0xD0, 0xD8)
_WITHOUT_LENGTH = (0x01, *_RESTARTS, 0xD8)


@dataclass(frozen=True)
class Scan:
    end: int  # of its coded data: where a marker follows, or the file's length
    huffman: bool
    too_short: bool  # as far as can be told without decoding
    all_components_seen: bool  # in this scan or an earlier one
    lossless: bool


@dataclass(frozen=True)
class _Frame:
    kind: int
    height: int
    width: int
    sampling: dict[int, tuple[int, int]]  # a component's blocks across and down, in a coded unit

    def units(self, components: bytes) -> int:
        """How many coded units a scan of these components has."""
        across, down = map(max, zip(*self.sampling.values(), strict=True))
        alone = self.sampling.get(components[0], (1, 1)) if len(components) == 1 else (1, 1)
        side = 1 if self.kind == _LOSSLESS else 8
        if not across or not down:
            raise OSError("its header is damaged")
        columns = ceil_div(self.width * alone[0], side * across)
        return columns * ceil_div(self.height * alone[1], side * down)


def scans(data: bytes) -> Iterator[Scan]:
    """The scans of the first picture in `data`."""
    position, interval = 0, 0
    frame: _Frame | None = None
    seen: set[int] = set()
    while (marker := _MARKER.search(data, position)) and marker[0][1] != _END_OF_IMAGE:
        kind, position = marker[0][1], marker.end()
        if kind in _WITHOUT_LENGTH:
            continue
        length = int.from_bytes(data[position : position + 2], "big")
        body, position = data[position + 2 : position + length], position + length
        if position > len(data):
            return
        if kind in _FRAMES and frame is None:
            frame = _read_frame(kind, body)
        elif kind == _RESTART_INTERVAL:
            interval = int.from_bytes(body, "big")
        elif kind == _START_OF_SCAN and frame is not None:
            components = body[1 : 1 + 2 * body[0] : 2]
            end, restarts = _end_of_scan(data, position, past_restarts=interval > 0)
            huffman, units = frame.kind in _HUFFMAN_FRAMES, frame.units(components)
            # A component's first scan spends a bit at least on each unit.
            short = huffman and not seen.issuperset(components) and 8 * (end - position) < units
            if interval:
                short |= (restarts + 1) * interval < units
            seen.update(components)
            yield Scan(
                end, huffman, short, seen >= frame.sampling.keys(), frame.kind & 3 == _LOSSLESS & 3
            )
            position = end


def is_lossless(data: bytes) -> bool:
    first = next(scans(data), None)
    return first is not None and first.lossless


def _read_frame(kind: int, body: bytes) -> _Frame:
    height, width = int.from_bytes(body[1:3], "big"), int.from_bytes(body[3:5], "big")
    sampling = {name: divmod(both, 16) for name, both in zip(body[6::3], body[7::3], strict=False)}
    return _Frame(kind, height, width, sampling)


def _end_of_scan(data: bytes, start: int, past_restarts: bool) -> tuple[int, int]:
    """Where the next marker is, and the restarts before it. A regular expression is far slower."""
    values, restarts = np.frombuffer(data, np.uint8), 0
    for offset in range(start, len(data) - 1, _WINDOW_BYTES):
        window = values[offset : offset + _WINDOW_BYTES + 1]
        for place in np.flatnonzero((window[:-1] == 0xFF) & (window[1:] != 0)).tolist():
            kind = data[offset + place + 1]
            if past_restarts and kind in _RESTARTS:
                restarts += 1
            elif kind != 0xFF:
                return offset + place, restarts
    return len(data), restarts
