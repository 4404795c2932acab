"""An elastic job on a service. It warms up until the test lets it go on, and then loses a rank."""

import json
import os
import signal
import sys
from pathlib import Path

import horovod.torch as hvd
import samples
import torch

import hvd_data
from hvd_data.elastic import TorchState

FOLDER = Path(sys.argv[1])


def build(**options):
    return hvd_data.Loader(samples.Slow(240), global_batch_size=8, seed=1, **options)


def rows(batch):
    return torch.stack([batch.index.double(), batch.draws[:, 0].double()], 1)


def warm_up():
    """Returns how many of the service's workers each rank has."""
    loader = build(num_workers=0)
    while True:
        for _ in loader:
            pass
        is_helped = loader.stats()["service_fraction"] > 0
        count = int(loader.explain().partition("This rank has ")[2].split()[0])
        news = hvd.allgather_object((is_helped, count, (FOLDER / "go on").exists()))
        if all(is_helped for is_helped, _, _ in news):
            (FOLDER / "helped").touch()
            if all(may_go_on for _, _, may_go_on in news):
                return [count for _, count, _ in news]


@hvd.elastic.run
def train(state):
    sizes.append(hvd.size())
    workers[:] = workers or warm_up()
    for batch in state.loader:
        if hvd.rank() == 1 and state.loader.step == 10:
            os.kill(os.getpid(), signal.SIGKILL)
        state.seen = state.seen + hvd.allgather(rows(batch), name="seen").tolist()
        state.commit()


hvd.init()
sizes, workers = [], []
state = TorchState(loader=build(num_workers=0), seen=[])
train(state)
expected = [row for batch in build(service=False, num_workers=0) for row in rows(batch).tolist()]
result = {
    "seen": sorted(state.seen),
    "expected": sorted(expected),
    "sizes": sizes,
    "workers": workers,
}
(FOLDER / "result").write_text(json.dumps(result))
(FOLDER / "result").rename(FOLDER / "result.json")
