"""Which of albumentations' objects are known, and what their settings mean."""

import functools
import sys
from typing import Any

import numpy as np

_VERSION = "2.0.8"  # its last, whose code the modules here follow
FILTERS = {0: "opencv_nearest", 1: "opencv_linear", 2: "opencv_cubic", 3: "opencv_area"}
AREA = 3
_EVERY_BYTE = np.arange(256, dtype=np.uint8).repeat(3).reshape(1, 256, 3)
QUARTER_TURNS = ((), ("diagonal", "rows"), ("columns", "rows"), ("diagonal", "columns"))


def is_followed(pipeline: Any) -> bool:
    is_known = _is_its_own(pipeline) and type(pipeline).__name__ == "Compose"
    return is_known and not pipeline.save_applied_params


def name_of_step(step: Any) -> str | None:
    """Of one of the library's single steps, as it comes. None for anything else."""
    is_single = _is_its_own(step) and hasattr(step, "should_apply")
    return (
        type(step).__name__ if is_single and not (step.replay_mode or step.deterministic) else None
    )


def _is_its_own(step: Any) -> bool:
    methods = _methods(step.__class__)
    return methods is not None and methods.isdisjoint(vars(step))


@functools.cache
def _methods(kind: type[Any]) -> frozenset[str] | None:
    """Those that an object could have replaced. None for a class that is not the library's."""
    if not kind.__module__.startswith("albumentations."):
        return None
    names = frozenset(name for name in dir(kind) if callable(getattr(kind, name, None)))
    return names if sys.modules["albumentations"].__version__ == _VERSION else None


def normalising_table(step: Any) -> bytes | None:
    """The float32 that a `Normalize` makes of each byte of each channel."""
    values = step.apply(_EVERY_BYTE) if step.normalization == "standard" else _EVERY_BYTE
    return bytes(values[0].T.tobytes()) if values.dtype == np.float32 else None
