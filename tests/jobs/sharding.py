"""One rank of a real job: it does many things with loaders, and writes down what it saw."""

import json
import os
import runpy
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.data import DistributedSampler, RandomSampler

import hvd_data
from hvd_data import Loader
from hvd_data.runtime import torch_mpi
from hvd_data.runtime.world import exchange
from tests.probes import Draws, alone, indices

# Spawned workers run this line too.
WORLD = hvd_data.init()
PLACE_AT_IMPORT = [WORLD.backend, WORLD.rank, WORLD.size, WORLD.local_rank, WORLD.local_size]


class Places(Draws):
    def __getitem__(self, index):
        horovod = sys.modules.get("horovod.torch")
        return [*PLACE_AT_IMPORT, hvd_data.init().rank, bool(horovod and horovod.is_initialized())]


def total(number):
    tensor = torch.tensor([number])
    if WORLD.backend == "torch":
        dist.all_reduce(tensor)
        return tensor.item()
    import horovod.torch as hvd

    return hvd.allreduce(tensor, op=hvd.Sum, name="total").item()


def error_of(function, argument):
    try:
        function(argument)
    except (RuntimeError, ValueError) as error:
        return str(error)
    return None


def gathered(loader):
    seen = indices(loader)
    values = {"tensor": torch.tensor(seen).bfloat16(), "list": [str(index) for index in seen]}
    found = loader.gather(values)
    return [found["tensor"].long().tolist(), list(map(int, found["list"]))]


def training(report):
    loader = Loader(Draws(45), global_batch_size=10, seed=7, num_workers=1)
    if WORLD.rank == 0:
        next(iter(loader))
        report["evaluated alone"] = indices(alone(Draws(9), 2, mode="val"))
    steps = [
        (batch.tolist(), total(len(batch)), loader.state_dict())
        for _ in range(2)
        for batch in loader
    ]
    report["batches"], report["step sizes"], report["states"] = zip(*steps, strict=True)


def gathering(report):
    shards = {"mode": "val", "shard": True}
    report["gathered"] = {
        "training": gathered(alone(Draws(11), 2)),
        "exact": gathered(alone(Draws(11), 2, **shards)),
        "padded": gathered(alone(Draws(11), 2, pad=True, **shards)),
        "foreign": gathered(alone(Draws(11), 2, sampler=torch_sampler(11), mode="val")),
        "shared": gathered(alone(Draws(11), 2, sampler=hvd_data.sharded(RandomSampler(range(11))))),
        "bad samples": gathered(alone(Draws(13, bad=[11, 12]), 2, max_errors=2, **shards)),
    }
    with torch.inference_mode():
        report["gathered"]["inference mode"] = gathered(alone(Draws(11), 2))
    report["gathered from empty shards"] = gathered(alone(Draws(1), 2, **shards))
    loader = alone(Draws(WORLD.size), 1, **shards)
    large = loader.gather(torch.full((1, 2_500_000), float(indices(loader)[0])))
    report["gathered large"] = [large.amin(1).tolist(), large.amax(1).tolist()]
    report["misshapen"] = error_of(loader.gather, torch.zeros(1, 2 + WORLD.rank))
    report["miscounted"] = error_of(loader.gather, [0] * (1 + WORLD.rank))


def torch_sampler(length):
    return DistributedSampler(range(length), WORLD.size, WORLD.rank)


def disagreements(report):
    odd = int(WORLD.rank == 1)
    resumed, advanced = alone(Draws(40), 2), alone(Draws(40), 2)
    if WORLD.rank == 0:
        resumed.load_state_dict({**resumed.state_dict(), "position": 8})
        advanced.set_epoch(3)
    loaders = {
        "dataset": alone(Draws(40 + odd), 2),
        "seed": alone(Draws(40), 2, seed=odd),
        "batches": alone(Draws(40), 2 + odd),
        "steps": alone(Draws(40), 2, sampler=range(2 + 2 * odd)),
        "position": resumed,
        "epoch": advanced,
    }
    report["disagreements"] = {name: error_of(list, loader) for name, loader in loaders.items()}
    stepped = alone(Draws(40), 2, seed=odd)
    report["single steps"] = [error_of(list, stepped.stream(1)) for _ in range(2)]
    report["not a shard"] = error_of(list, alone(Draws(8), 2, sampler=range(8)))
    list(alone(Draws(8), 2, sampler=range(8), shard=False))
    list(alone(Draws(2), 1, sampler=RandomSampler(range(2))).stream(8))
    own_order = hvd_data.sharded([*range(odd, 12), *range(odd)])
    report["disagreements"]["shared sampler"] = error_of(
        list, alone(Draws(12), 1, sampler=own_order)
    )


def workers(report):
    if WORLD.rank == 1 and WORLD.size > 2:  # once is enough, since each takes seconds to start
        for method in ("spawn", "forkserver"):
            options = {"num_workers": 1, "multiprocessing_context": method, "collate_fn": list}
            report[method] = next(iter(Loader(Places(1), 1, mode="val", **options)))[0]
    # Not a collective: Horovod's ranks spin while they wait in one.
    wait_for_rank(1, "spawned")


def left_alone(report):
    if WORLD.rank == 0:
        os.environ["HVD_DATA_TIMEOUT"] = "0.5"
        report["left alone"] = error_of(list, alone(Draws(40), 2))
    wait_for_rank(0, "timed out")
    if WORLD.size > 2:  # an exchange lifts the limit on the exit, which a busy host would pass
        os.environ["HVD_DATA_TIMEOUT"] = "300"
        exchange(WORLD, "last", b"")


def wait_for_rank(rank, name):
    flag = Path(sys.argv[1], name)
    if WORLD.rank == rank:
        flag.touch()
    while not flag.exists():
        time.sleep(0.05)


def main():
    report = {"place": PLACE_AT_IMPORT, "idempotent": hvd_data.init() is WORLD}
    gathering(report)  # under torchrun, before there is a process group
    if WORLD.backend == "torch":
        dist.init_process_group("gloo")
        # pip's torch has no MPI backend. Gloo has the same messages, but cannot be polled.
        sent = [bytes([rank]) * (1 + 70_000 * rank) for rank in range(WORLD.size)]
        assert torch_mpi.exchange(sent[WORLD.rank], WORLD.rank, WORLD.size, lambda _: None) == sent
    elif WORLD.size == 2:
        runpy.run_path(str(Path(__file__).with_name("elastic_sampler.py")))
    for part in (training, disagreements, workers, left_alone):
        part(report)
    Path(sys.argv[1], f"rank{WORLD.rank}.json").write_text(json.dumps(report))
    total(0)
    if WORLD.backend == "torch":
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
