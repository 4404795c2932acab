"""An elastic job that changes its own hosts at set steps, and counts the samples it trains on."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import horovod.torch as hvd
import torch

import hvd_data
from hvd_data.elastic import TorchState

FOLDER, COMMIT_AT = Path(sys.argv[1]), sys.argv[2]
SAMPLES, BATCH, STEPS = 60, 12, 5
# By (epoch, step). A host whose rank was killed is barred, so the next one has another name for
# the loopback address.
EVENTS = {
    (0, 1): "localhost:1",
    (0, 3): "localhost:1 127.0.0.1:1",
    (1, 4): "kill",
    (1, STEPS): "localhost:1 127.1:2",
    (2, STEPS): "localhost:1 127.1:1",
    (3, STEPS): "kill",
}


def stage_event(state, epoch, step):
    event, done = EVENTS.get((epoch, step)), FOLDER / f"event-{epoch}-{step}"
    if event is None or done.exists():
        return
    if event == "kill":
        if hvd.rank() == hvd.size() - 1 > 0:
            done.touch()
            os.kill(os.getpid(), signal.SIGKILL)
    elif hvd.rank() == 0:
        done.touch()
        (FOLDER / "hosts.new").write_text(event.replace(" ", "\n") + "\n")
        (FOLDER / "hosts.new").replace(FOLDER / "hosts.txt")
        while state._host_messages.empty():  # so that the change falls on this very step
            time.sleep(0.05)


def commit(state, epoch, step):
    stage_event(state, epoch, step)
    if step in (2, STEPS):
        state.commit()
    else:
        state.check_host_updates()


@hvd.elastic.run
def train(state):
    loader, model = state.loader, state.model
    SIZES.append(hvd.size())
    while loader.epoch < len(model.seen):
        for batch in loader:
            epoch, step = loader.epoch, loader.step
            if COMMIT_AT == "start":
                commit(state, epoch, step)
            counts = batch.bincount(minlength=SAMPLES)
            model.seen[epoch] += hvd.allreduce(counts, op=hvd.Sum, name="seen")
            if COMMIT_AT == "end":
                commit(state, epoch, step)


hvd.init()
SIZES = []
counter = torch.nn.Module()
counter.register_buffer("seen", torch.zeros(5, SAMPLES, dtype=torch.int64))
samples = hvd_data.Loader(range(SAMPLES), global_batch_size=BATCH, num_workers=0)
train(TorchState(counter, loader=samples, commit_at=COMMIT_AT))
report = {"seen": counter.seen.tolist(), "sizes": SIZES}
(FOLDER / f"rank{hvd.rank()}.json").write_text(json.dumps(report))
