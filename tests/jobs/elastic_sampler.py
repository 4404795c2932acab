"""Horovod's own ElasticSampler under a Loader sees what it sees under a DataLoader."""

import horovod.torch as hvd
import pytest
from torch.utils.data import DataLoader, Subset

from hvd_data import Loader

SAMPLES = range(24)


def trained(kind, failure):
    """`failure` is the epoch and the step after whose commit a rank is lost."""
    sampler = hvd.elastic.ElasticSampler(SAMPLES)
    loader, seen = kind(SAMPLES, 4, sampler=sampler, num_workers=0), []
    state = hvd.elastic.TorchState(sampler=sampler)
    while sampler.epoch < 3:
        try:
            for step, batch in enumerate(loader):
                seen.append(batch.tolist())
                sampler.record_batch(step, 4)
                if step != 1:
                    state.commit()
                if (sampler.epoch, step) == failure:
                    failure = None
                    raise hvd.HorovodInternalError
            sampler.set_epoch(sampler.epoch + 1)
            state.commit()
        except hvd.HorovodInternalError:
            state.restore()
            state.sync()
    return seen


hvd.init()
for failure in [(epoch, step) for epoch in range(2) for step in range(3)]:
    assert trained(Loader, failure) == trained(DataLoader, failure), failure

counted = Loader(SAMPLES, 4, sampler=hvd.elastic.ElasticSampler(SAMPLES), num_workers=0)
assert len({str(list(counted)) for _ in range(3)}) == 3
with pytest.raises(RuntimeError, match="ElasticSampler keeps its own place"):
    counted.state_dict()

split = Subset(SAMPLES, range(hvd.rank(), hvd.rank() + 16))
with pytest.raises(RuntimeError, match=r"dataset: 16 samples with .*seeded generator"):
    list(Loader(split, 2, num_workers=0))
