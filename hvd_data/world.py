"""The public names of `runtime/world.py`."""

from hvd_data.old_names import old_names
from hvd_data.runtime.world import World, init

__all__ = ["World", "init"]
__getattr__ = old_names(__name__)
