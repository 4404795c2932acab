"""The public names of `runtime/world.py`."""

from hvd_data.runtime.world import World, _JobWorld, init  # noqa: F401 (old pickles name it)

__all__ = ["World", "init"]
