"""Runs a loader into the fault that its argument names."""

import os
import resource
import signal
import sys
import time

import psutil
import torch

import hvd_data


def report(loader):
    try:
        for _ in loader:
            pass
        print("finished", flush=True)
    except RuntimeError as error:
        print(str(error).splitlines()[0], flush=True)


def descriptors():
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    many_tensors = [[torch.zeros(1) for _ in range(12)]] * 12
    list(hvd_data.Loader(many_tensors, 2, num_workers=1))
    for spare in (*range(2, 70, 5), 500):
        loader = hvd_data.Loader(many_tensors, 2, num_workers=1)
        resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + spare, hard))
        report(loader)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def shm():
    large = [torch.zeros(1 << 19)] * 8
    report(hvd_data.Loader(large, 2, num_workers=1, collate_fn=list))
    torch.multiprocessing.set_sharing_strategy("file_system")
    report(hvd_data.Loader(large, 2, num_workers=1, max_errors=9, collate_fn=torch.stack))


def wait():
    for _ in hvd_data.Loader([bytes(1 << 20)] * 99, 2, num_workers=2, collate_fn=list):
        print("running", flush=True)
        time.sleep(600)


def train(fault=lambda: None):
    import horovod.torch as hvd

    world = hvd_data.init()
    loader = hvd_data.Loader(range(10**9), 2, num_workers=1)
    for batch in loader:
        hvd.allreduce(batch, name="step", op=hvd.Sum)
        if loader.step == 3:
            os.write(1, b"running\n")
            if world.rank == 1:
                fault()


def evaluate_unevenly():
    import horovod.torch as hvd

    hvd_data.init()
    hvd.barrier()
    os.environ["HVD_DATA_TIMEOUT"] = "2"
    for batch in hvd_data.Loader(range(3), 1, mode="val", shard=True, num_workers=0):
        hvd.allreduce(batch, name="step", op=hvd.Sum)
    hvd.allreduce(batch, name="total", op=hvd.Sum)


def kill_a_worker():
    train(lambda: psutil.Process().children()[0].kill())


def iterate_alone():
    if hvd_data.init().rank == 0:
        list(hvd_data.Loader(range(100), 2, num_workers=1))


def freeze():
    world = hvd_data.init()
    if world.backend == "torch":
        torch.distributed.init_process_group("gloo")
    loader = hvd_data.Loader(range(8), 2, num_workers=0)
    seen = torch.cat(list(loader))
    if world.rank == 1:
        os.kill(os.getpid(), signal.SIGSTOP)
    os.environ["HVD_DATA_TIMEOUT"] = "1"
    loader.gather(seen)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
