"""The stage that copies batches to a device, beside the loop's own work."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import torch

from hvd_data.pipeline.as_bytes import Widening
from hvd_data.pipeline.batch import Batch, Batches
from hvd_data.pipeline.nesting import map_leaves
from hvd_data.pipeline.options import Options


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


def resolved(options: Options) -> Options:
    """As a pass begins, "cuda" comes to mean the current GPU."""
    device = options.device
    if device is None or device.type != "cuda" or device.index is not None:
        return options
    return replace(options, device=torch.device("cuda", torch.cuda.current_device()))


def as_current(device: torch.device | None) -> AbstractContextManager[Any]:
    """Pinning memory starts CUDA on the current GPU, which must not be another rank's."""
    is_gpu = device is not None and device.type == "cuda"
    return torch.cuda.device(device) if is_gpu else contextlib.nullcontext()


def pinned_batches(pin_memory: bool, batches: Iterator[Batch]) -> Batches:
    """Threads and workers have pinned the large tensors already."""
    for batch in batches:
        yield batch.pin_memory() if pin_memory else batch


def copied(
    device: torch.device | None, widenings: Sequence[Widening | None], batches: Iterator[Batch]
) -> Batches:
    """Each batch's copy starts before the loop gets the one before it."""
    if device is None:
        yield from batches
        return
    copier, ahead = Copier(device, widenings), []
    for batch in batches:
        ahead.append((batch, copier.start(batch)))
        if len(ahead) > 1:
            yield copier.finish(*ahead.pop(0))
    if ahead:
        yield copier.finish(*ahead.pop())


class Copier:
    """On CUDA it copies from pinned memory, on a stream of its own.

    torch's allocator of pinned memory keeps a block until its copies have ended. Any other copy
    has finished with its source when it returns.
    """

    def __init__(self, device: torch.device, widenings: Sequence[Widening | None]) -> None:
        """`widenings` are for the batch's first tensors."""
        self._device = device
        self._stream: Any = _stream_on(device) if device.type == "cuda" else None
        with self._on_own_stream():
            self._widenings = [widening and widening.to(device) for widening in widenings]

    def start(self, batch: Batch) -> Any:
        """Returns the CUDA event of its arrival, or None."""
        widenings = iter(self._widenings)

        def copy(leaf: Any) -> Any:
            if not _is_dense(leaf) or not leaf.is_cpu:  # `finish` moves it, on the loop's stream
                return leaf
            moved = leaf.to(self._device, non_blocking=self._stream is not None)
            return widening.widened(moved) if (widening := next(widenings, None)) else moved

        with self._on_own_stream():
            batch.value = map_leaves(batch.value, copy)
            return self._stream and self._stream.record_event()

    def finish(self, batch: Batch, arrival: Any) -> Batch:
        """The batch, safe to use on the caller's stream."""
        stream = None if arrival is None else torch.cuda.current_stream(self._device)
        if stream is not None:
            stream.wait_event(arrival)

        def hand_over(leaf: Any) -> Any:
            if stream is not None and _is_dense(leaf) and leaf.device == self._device:
                leaf.record_stream(stream)  # or our stream could reuse it while the loop reads it
            moved = leaf.to(self._device) if callable(getattr(leaf, "to", None)) else None
            return leaf if moved is None else moved

        batch.value = map_leaves(batch.value, hand_over)
        return batch

    def _on_own_stream(self) -> AbstractContextManager[Any]:
        return contextlib.nullcontext() if self._stream is None else torch.cuda.stream(self._stream)


@functools.cache
def _stream_on(device: torch.device) -> Any:
    """One for all passes, since torch keeps a pool of memory for each stream."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


def _is_dense(leaf: Any) -> bool:
    return isinstance(leaf, torch.Tensor) and leaf.layout is torch.strided and not leaf.is_nested
