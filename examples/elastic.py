"""An elastic job: it goes on, and sees every sample once an epoch, while hosts come and go.

    horovodrun -np 3 --min-np 1 --max-np 4 --network-interface lo \
        --host-discovery-script examples/discover_hosts.sh python examples/elastic.py

While it runs, write other hosts into hosts.txt (such as `localhost:2` alone), or kill a rank.
"""

import argparse
import time

import horovod.torch as hvd
import torch
from torch import nn

import hvd_data
from hvd_data.elastic import TorchState

SAMPLES = 1200


@hvd.elastic.run
def train(state, epochs, pause):
    model, optimizer, loader = state.model, state.optimizer, state.loader
    while loader.epoch < epochs:  # the loader is the epoch counter, so the two cannot drift apart
        epoch = loader.epoch
        for inputs, targets, indices in loader:
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(model(inputs), targets)
            loss.backward()
            optimizer.step()
            model.seen += hvd.allreduce(
                indices.bincount(minlength=SAMPLES), op=hvd.Sum, name="seen"
            )
            time.sleep(pause)
            state.commit()
        if hvd.rank() == 0:
            print(f"epoch {epoch + 1}/{epochs} ended on {hvd.size()} ranks\n", end="", flush=True)


def main():
    parser = argparse.ArgumentParser(description="An elastic job on generated data.")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--pause", type=float, default=0.1, help="seconds added to each step")
    args = parser.parse_args()

    hvd.init()
    torch.manual_seed(0)
    inputs = torch.randn(SAMPLES, 8)
    data = torch.utils.data.TensorDataset(inputs, inputs @ torch.randn(8, 1), torch.arange(SAMPLES))
    # A global batch size keeps the steps the same, however many ranks there are.
    loader = hvd_data.Loader(data, global_batch_size=60, num_workers=0)

    model = nn.Linear(8, 1)
    # In a buffer, the count is rolled back with the model.
    model.register_buffer("seen", torch.zeros(SAMPLES, dtype=torch.int64))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    optimizer = hvd.DistributedOptimizer(optimizer, model.named_parameters())

    train(TorchState(model, optimizer, loader=loader), args.epochs, args.pause)
    if hvd.rank() == 0:
        fewest, most = model.seen.min(), model.seen.max()
        print(f"each sample was trained on {fewest} to {most} times\n", end="", flush=True)


if __name__ == "__main__":
    main()
