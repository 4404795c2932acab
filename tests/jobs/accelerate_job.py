"""accelerate, used as the refusal in prepare() says. `FOLDER` may hold an earlier run's states."""

import json
import sys
from pathlib import Path

import pytest
import torch
from accelerate import Accelerator

from hvd_data import Loader
from tests.probes import Draws, indices

folder = Path(sys.argv[1])
loader = Loader(Draws(24), global_batch_size=8, num_workers=0)  # before the process group
accelerator = Accelerator(cpu=True)
with pytest.raises(TypeError, match="prepare") as refusal:
    accelerator.prepare(torch.nn.Linear(1, 1), loader)
exec(str(refusal.value).split("`")[1])


def run(saves):
    steps = []
    while loader.epoch < 2:
        for batch in loader:
            steps.append(batch.tolist())
            if saves:
                accelerator.save_state(folder / f"step{len(steps)}")
    return steps


report = {"whole": run(saves=accelerator.num_processes > 1), "resumed": []}
accelerator.wait_for_everyone()
for step in range(1, 7):
    accelerator.load_state(folder / f"step{step}")
    report["resumed"].append(run(saves=False))
val = Loader(Draws(11), 2, mode="val", shard=True, num_workers=0)
report["gathered"] = val.gather(indices(val))
name = f"{accelerator.num_processes}/rank{accelerator.process_index}.json"
(folder / name).write_text(json.dumps(report))
accelerator.end_training()
