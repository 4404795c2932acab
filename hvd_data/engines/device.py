"""Copying batches to a device, beside the loop's own work."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from hvd_data.engines.as_bytes import Widening
from hvd_data.engines.nesting import map_leaves


def checked_device(device: Any) -> torch.device:
    cure = 'Pass "cpu", "cuda" or one such as f"cuda:{local_rank}", or leave device out.'
    try:
        found = torch.device(device)
        if found.type != "cuda":  # CUDA is not started just to look
            torch.empty(0, device=found)
    except (RuntimeError, TypeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"device={device!r} is unknown here ({cause:.120}). {cure}") from None
    if found.type == "cuda" and (found.index or 0) >= (count := torch.cuda.device_count()):
        raise ValueError(f"device={device!r}, but torch sees {count} GPUs here. {cure}")
    return found


@dataclass
class InTransit:
    batch: Any
    arrival: Any  # a CUDA event, or None if it has arrived


class Copier:
    """On CUDA it copies from pinned memory, on a stream of its own.

    torch's allocator of pinned memory keeps a block until its copies have ended. Any other copy
    has finished with its source when it returns.
    """

    def __init__(self, device: torch.device, widenings: Sequence[Widening | None]) -> None:
        """`widenings` are for the batch's first tensors."""
        self._stream: Any = None
        if device.type == "cuda":
            self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
            device = self._stream.device
        self.device = device
        with self._on_own_stream():
            self._widenings = [widening and widening.to(device) for widening in widenings]

    def start(self, batch: Any) -> InTransit:
        widenings = iter(self._widenings)

        def copy(leaf: Any) -> Any:
            if not isinstance(leaf, torch.Tensor):
                return leaf
            copied = leaf.to(self.device, non_blocking=self._stream is not None)
            return widening.widened(copied) if (widening := next(widenings, None)) else copied

        with self._on_own_stream():
            return InTransit(map_leaves(batch, copy), self._stream and self._stream.record_event())

    def finish(self, transit: InTransit) -> Any:
        """The batch, safe to use on the caller's stream."""
        stream = None if transit.arrival is None else torch.cuda.current_stream(self.device)
        if stream is not None:
            stream.wait_event(transit.arrival)

        def hand_over(leaf: Any) -> Any:
            if not isinstance(leaf, torch.Tensor):  # a graph, or a batch class of the user's
                moved = leaf.to(self.device) if callable(getattr(leaf, "to", None)) else None
                return leaf if moved is None else moved
            if stream is not None:  # or our stream could reuse the memory while the loop reads it
                leaf.record_stream(stream)
            return leaf

        return map_leaves(transit.batch, hand_over)

    @contextlib.contextmanager
    def _on_own_stream(self) -> Iterator[None]:
        with contextlib.nullcontext() if self._stream is None else torch.cuda.stream(self._stream):
            yield
