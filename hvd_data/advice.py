"""The package's one kind of warning."""

import inspect
import warnings

# Between the user's line and ours there may be torch's loader, or a context manager.
_PASSED_OVER = ("hvd_data", "torch", "contextlib", "functools")


class Advice(UserWarning):
    """Advice on speed, or trouble that costs no data or that you chose to tolerate.

    Whatever would give wrong data is an error instead, so it is safe to filter these out.
    """


def advise(message: str) -> None:
    """Warn at the nearest line outside this package."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _PASSED_OVER:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, Advice, stacklevel=level)
