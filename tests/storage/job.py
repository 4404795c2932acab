"""Trains from shards under horovodrun. Each rank logs its samples, and rank 0 saves each step."""

import json
import os
import sys
import time
from pathlib import Path

import horovod.torch as hvd
import torch
from torchvision import transforms as T

import hvd_data
from hvd_data.datasets import ImageShards

place, folder, stop_at = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
world = hvd_data.init()
dataset = ImageShards(place, T.Compose([T.RandomCrop(8), T.ToTensor()]), disk_cache="100MB")
loader = hvd_data.Loader(dataset, global_batch_size=120)
torch.manual_seed(0)
model, taken = torch.nn.Linear(3 * 8 * 8, 2), 0
optimizer = hvd.DistributedOptimizer(
    torch.optim.SGD(model.parameters(), 0.01), model.named_parameters()
)
if (folder / "saved.pt").exists():
    saved = torch.load(folder / "saved.pt", weights_only=True)
    model.load_state_dict(saved["model"])
    loader.load_state_dict(saved["loader"])
    taken = saved["taken"]

while loader.epoch < 2:
    for images, numbers in loader:
        with open(folder / f"log-{world.size}-{world.rank}", "a") as log:
            print(json.dumps([taken, numbers.tolist()]), file=log)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images.flatten(1)), numbers % 2).backward()
        optimizer.step()
        taken += 1
        if world.rank == 0:
            state = {"model": model.state_dict(), "loader": loader.state_dict(), "taken": taken}
            torch.save(state, folder / "draft.pt")
            os.replace(folder / "draft.pt", folder / "saved.pt")
            if taken == stop_at:
                (folder / "ready to be killed").touch()
                time.sleep(600)
