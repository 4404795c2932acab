"""Workers that fail end in an error, and workers that are left end too."""

import argparse
import contextlib
import functools
import itertools
import multiprocessing
import operator
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest
import torch
from PIL import Image
from torch.utils.data import Subset
from torchvision.transforms import Compose, ToTensor

from hvd_data import ImageFolder
from tests.launching import ROOT, Job, launch
from tests.probes import Draws, Pids, alone, indices

pytestmark = pytest.mark.timeout(300)
FAULTS = ROOT / "tests" / "jobs" / "faults.py"


def holdings():
    process = psutil.Process()
    shared = [name for name in os.listdir("/dev/shm") if name.startswith(f"torch_{process.pid}_")]
    workers = multiprocessing.active_children()
    return len(workers), threading.active_count(), process.num_fds(), len(shared)


@contextlib.contextmanager
def nothing_left_behind():
    list(alone(Draws(2), 1, num_workers=1))  # multiprocessing keeps a few things from its first use
    time.sleep(0.2)
    before = holdings()
    yield
    deadline = time.monotonic() + 20  # a queue's thread ends a moment after its queue
    while any(now > then for now, then in zip(holdings(), before, strict=True)):
        assert time.monotonic() < deadline, f"{before} became {holdings()}"
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("passes", "options"),
    [(1000, {"persistent_workers": True}), (30, {})],
)
def test_abandoned_passes_leave_nothing(passes, options):
    with nothing_left_behind():
        loader = alone(Draws(40), 2, num_workers=1, **options)
        for _ in range(passes):
            assert len(list(itertools.islice(loader, 2))) == 2
        assert loader.epoch == passes
        del loader


def test_persistent_workers_persist():
    loader = alone(Pids(), 8, num_workers=2, persistent_workers=True)
    first, second = ({pid for batch in loader for pid in batch.tolist()} for _ in range(2))
    assert first == second
    assert len(first) == 2


def own_pid(samples):
    return os.getpid()


@pytest.mark.parametrize("cache", [None, "1MB"])
def test_they_persist_over_this_packages_datasets_too(tmp_path, cache):
    (tmp_path / "class").mkdir()
    Image.new("RGB", (4, 4)).save(tmp_path / "class" / "a.png")
    dataset = ImageFolder(tmp_path, Compose([ToTensor()]), cache=cache)
    loader = alone(dataset, 1, num_workers=1, persistent_workers=True, collate_fn=own_pid)
    assert len({pid for _ in range(3) for pid in loader}) == 1


class Dies(Draws):
    def __getitem__(self, index):
        if index in self.bad:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().__getitem__(index)


@pytest.mark.parametrize("persistent", [False, True])
def test_a_killed_worker_is_an_error_and_the_loader_recovers(persistent):
    with nothing_left_behind():
        dataset = Dies(8, bad=[0])
        options = {"num_workers": 2, "persistent_workers": persistent, "max_errors": 5}
        loader = alone(dataset, 2, mode="val", **options)
        with pytest.raises(RuntimeError, match="A worker process died") as kept:
            list(loader)
        assert (loader.errors, multiprocessing.active_children()) == ([], []), kept
        dataset.bad.clear()
        assert indices(loader) == list(range(8))
        del loader, kept


def test_workers_stop_even_while_the_error_is_held():
    with nothing_left_behind(), pytest.raises(OSError, match="Sample 3") as kept:
        list(alone(Draws(40, bad=[3]), 2, num_workers=2, shuffle=False))
    assert not multiprocessing.active_children(), kept


@pytest.mark.usefixtures("forked_workers")
def test_a_batch_that_cannot_be_pickled_is_an_error():
    with pytest.raises(TypeError, match="pickle"):
        list(alone(Draws(4), 2, num_workers=1, collate_fn=lambda samples: threading.Lock()))


def test_batches_stay_as_they_were_given():
    loader = alone(Draws(40), 2, num_workers=1, persistent_workers=True)
    held = [(batch, batch.clone()) for batch in itertools.chain(loader, loader)]
    assert all(batch.equal(original) for batch, original in held)


def test_too_few_descriptors_are_named():
    outcomes = launch("python", 1, [FAULTS, "descriptors"]).stdout.splitlines()
    assert all("ulimit -n" in line or line == "finished" for line in outcomes), outcomes
    assert "ulimit -n" in outcomes[0]
    assert outcomes[-1] == "finished"


def refuse_to_hand_over(worker_id):
    multiprocessing.reduction.send_handle = lambda *arguments: None


def test_a_broken_handover_is_named():
    loader = alone([torch.zeros(1 << 15)] * 4, 2, num_workers=1, worker_init_fn=refuse_to_hand_over)
    with pytest.raises(RuntimeError, match=r"handed over a batch.*ulimit -n"):
        list(loader)


def test_batches_need_no_dev_shm_and_a_full_one_is_named():
    shrink = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=1m tmpfs /dev/shm && "$@"', "-"]
    if not shutil.which("unshare") or subprocess.run([*shrink, "true"]).returncode:
        pytest.skip("needs a mount namespace, to have a small /dev/shm of its own")
    with Job([*shrink, sys.executable, FAULTS, "shm"]) as job:
        outcomes = job.finish().stdout.splitlines()
    assert outcomes[0] == "finished"
    assert "--shm-size" in outcomes[1]


def test_workers_with_full_pipes_end_with_their_killed_parent():
    with Job([sys.executable, FAULTS, "wait"]) as job:
        job.wait_for(lambda: "running" in job.output()[0])
        assert len(job.processes()) == 3
        job.process.kill()
        job.finish()


SHIFT = {"by": 0}


class Config:
    offset = 0


class Scaled(Draws):
    def __init__(self):
        super().__init__(4)
        self.transform = Compose([functools.partial(operator.mul, 1)])
        self.settings = argparse.Namespace(offset=0)
        self.table = np.zeros(9000, dtype=np.int64)
        self.rows = [{"label": 0} for _ in range(9000)]
        self.config = Config()

    def __getitem__(self, index):
        more = (
            self.rows[8997 + index % 3]["label"]
            + self.config.offset
            + SHIFT["by"]
            + int(self.table[8999])
        )
        return self.transform(index) + self.settings.offset + int(self.table[index]) + more


@pytest.mark.parametrize(
    "change",
    [
        lambda part: setattr(part.dataset, "transform", operator.neg),
        lambda part: part.dataset.transform.transforms.append(operator.neg),
        lambda part: setattr(part.dataset.settings, "offset", 5),
        lambda part: part.dataset.table.fill(7),
        lambda part: part.indices.reverse(),
        lambda part: part.dataset.table.put(8999, 1),
        lambda part: part.dataset.rows[8998].update(label=1),
        lambda part: setattr(part.dataset.config, "offset", 1),
        lambda part: SHIFT.update(by=SHIFT["by"] + 1),
    ],
)
@pytest.mark.usefixtures("forked_workers")
def test_persistent_workers_see_a_dataset_that_changed(change):
    part = Subset(Scaled(), [1, 2, 3])
    loader = alone(part, 3, mode="val", num_workers=1, persistent_workers=True)
    (before,) = loader
    change(part)
    (after,) = loader
    assert before.tolist() != after.tolist() == [part[index] for index in range(3)]


class Hangs(Draws):
    def __getitem__(self, index):
        time.sleep(600 if index in self.bad else 0)
        return super().__getitem__(index)


@pytest.mark.parametrize("persistent", [False, True])
def test_a_stuck_read_is_named_and_the_next_pass_works(persistent):
    with nothing_left_behind():
        dataset = Hangs(8, bad=[5])
        loader = alone(
            dataset, 2, mode="val", num_workers=2, timeout=2, persistent_workers=persistent
        )
        with pytest.raises(RuntimeError, match=r"timed out.*reading sample 5"):
            list(loader)
        dataset.bad.clear()
        assert indices(loader) == list(range(8))
        del loader
