"""The public samplers. They work in a `Loader` and in a plain `DataLoader`."""

from hvd_data.samplers.grouped import GroupedBatchSampler
from hvd_data.samplers.lengths import LengthBatchSampler
from hvd_data.samplers.mixture import MixtureSampler
from hvd_data.samplers.sharded import DistributedEvalSampler, ShardedSampler
from hvd_data.samplers.stratified import ClassStratifiedSampler

__all__ = [
    "ClassStratifiedSampler",
    "DistributedEvalSampler",
    "GroupedBatchSampler",
    "LengthBatchSampler",
    "MixtureSampler",
    "ShardedSampler",
]
