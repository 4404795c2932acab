"""What all of this package's samplers share."""

from typing import TYPE_CHECKING, Any

from torch.utils.data import Sampler

from hvd_data.arguments import checked_seed, whole_number
from hvd_data.runtime.world import resolve_world

# A `DistributedSampler` by type alone: that is how frameworks know not to shard a sampler again.
if TYPE_CHECKING:  # torch declares as attributes what is read live here
    Distributed = Sampler[Any]
else:
    from torch.utils.data import DistributedSampler as Distributed  # noqa: F401


class RankSampler(Sampler[Any]):
    """One rank's part of an order that depends on a seed and an epoch."""

    def __init__(self, rank: int | None, size: int | None, seed: int) -> None:
        self.world = resolve_world(rank, size)
        self.seed = checked_seed(seed)
        self.epoch = 0

    @property
    def rank(self) -> int:
        return self.world.rank

    @property
    def num_replicas(self) -> int:
        return self.world.size

    def set_epoch(self, epoch: int) -> None:
        """Use the order of `epoch` from the next loop on. A `Loader` calls this for you."""
        self.epoch = whole_number("epoch", epoch, 0)


def step_width(batch_size: int, is_global: bool, ranks: int) -> int:
    """A whole step's samples on all ranks."""
    if is_global and batch_size < ranks:
        raise ValueError(
            f"global_batch_size={batch_size} leaves some of the {ranks} ranks without a sample. "
            f"Make it at least {ranks}."
        )
    return batch_size if is_global else batch_size * ranks
