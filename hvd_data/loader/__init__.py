"""The cursor and the passes: where the order, the world and the datasets meet."""

from hvd_data.loader.loader import Loader

__all__ = ["Loader"]
