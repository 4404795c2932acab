"""The public names of `runtime/world.py`."""

from hvd_data.runtime.world import World, init

__all__ = ["World", "init"]
