"""A Slurm script that builds its loaders first, and its process group afterwards."""

import os
import sys

import torch.distributed as dist

from hvd_data import Loader, ShardedSampler
from tests.probes import Draws, indices

loaders = [Loader(Draws(12), 2), Loader(Draws(12), 2, sampler=ShardedSampler(range(12)))]
assert [len(loader) for loader in loaders] == [3, 3]
rank = int(os.environ["SLURM_PROCID"])
dist.init_process_group("gloo", init_method=f"file://{sys.argv[1]}", rank=rank, world_size=2)
for loader in loaders:
    seen = indices(loader)
    assert (len(seen), loader.gather(seen)) == (6, list(range(12)))
assert "horovod" not in sys.modules
dist.barrier()
dist.destroy_process_group()
