"""The fast path's memory and threads: who owns them, and how they end."""

import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref

import psutil
import pytest
import torch

from hvd_data import ImageFolder, Loader
from hvd_data.pipeline.executors.thread_pool import ThreadPool
from tests.native.support import (  # noqa: F401
    assert_close,
    augmenting,
    both_paths,
    make_folder,
    needs_core,
)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return ImageFolder(make_folder(tmp_path_factory.mktemp("resources")), augmenting(size=96))


def our_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("hvd_data-")}


@pytest.mark.parametrize(
    "keep",
    [
        lambda x: x,
        lambda x: x[1, :, 5],
        lambda x: x.numpy(),
        lambda x: x.detach(),
        torch.from_dlpack,
    ],
)
def test_a_batch_is_not_overwritten_while_anything_refers_to_it(dataset, keep):
    loader = Loader(dataset, 4, fast=True)
    kept = keep(next(iter(loader))[0])
    copy = torch.as_tensor(kept).clone()
    for _ in loader.stream(30):
        pass
    assert torch.equal(torch.as_tensor(kept), copy)


def test_nor_after_it_was_moved_to_shared_memory(dataset):
    loader = Loader(dataset, 4, fast=True)
    images = next(iter(loader))[0].detach_()
    kept = images.numpy()
    copy = kept.copy()
    images.share_memory_()
    del images
    for _ in loader.stream(30):
        pass
    assert (kept == copy).all()


def test_training_may_follow_a_pass_in_inference_mode(dataset):
    loader = Loader(dataset, 4, fast=True)
    with torch.inference_mode():
        list(loader)
    assert not any(field.is_inference() for batch in loader for field in batch)


def test_the_memory_of_dropped_batches_is_reused(dataset):
    addresses = {images.data_ptr() for images, _ in Loader(dataset, 4, num_workers=2).stream(60)}
    assert len(addresses) <= 8


@pytest.mark.usefixtures("quick_disk")
def test_abandoned_passes_leave_nothing_behind(dataset):
    process, before = psutil.Process(), our_threads()
    loader = Loader(dataset, 2, num_workers=3, fast=True)

    def abandon(passes):
        for _ in range(passes):
            for step, _ in enumerate(loader):  # noqa: F821
                if step == 1:
                    break
        return process.memory_info().rss

    descriptors, memory = process.num_fds(), abandon(100)
    assert abandon(1000) - memory < 20e6
    assert len(our_threads() - before) == 3
    del loader
    assert not our_threads() - before
    assert process.num_fds() <= descriptors


def test_jobs_lost_to_an_interrupt_are_freed(dataset, monkeypatch):
    loader, submit, lost = Loader(dataset, 2, fast=True), ThreadPool.submit, weakref.WeakSet()

    def interrupted(threads, job):
        submit(threads, job)
        lost.add(job)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ThreadPool, "submit", interrupted)
        for _ in range(5):
            with pytest.raises(KeyboardInterrupt):
                next(iter(loader))
    for _ in loader.stream(30):
        pass
    gc.collect()
    assert not lost


def test_passes_may_overlap(dataset):
    ours, theirs = both_paths(dataset, 2, mode="val")
    expected = list(theirs)
    for batches in zip(*zip(ours, ours, strict=True), strict=True):
        assert_close(list(batches), expected)


@pytest.fixture
def stuck(tmp_path, monkeypatch):
    """A dataset whose reads hang, as on a lost file server."""
    dataset, release = (
        ImageFolder(make_folder(tmp_path, suffixes=["bmp"]), augmenting()),
        threading.Event(),
    )
    load = dataset.files.load
    monkeypatch.setattr(dataset.files, "load", lambda index: release.wait(60) and load(index))
    yield dataset, release
    release.set()


def test_waiting_times_out(stuck):
    loader = Loader(stuck[0], 4, num_workers=1, timeout=0.2, fast=True)
    with pytest.raises(RuntimeError, match="timed out"):
        next(iter(loader))
    stuck[1].set()


def test_ctrl_c_interrupts_the_wait_and_the_loader_goes_on(stuck):
    loader = Loader(stuck[0], 4, fast=True)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    batches = iter(loader)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        next(batches)
    signal.signal(signal.SIGINT, handler)
    stuck[1].set()
    assert len(list(loader)) == 3


def use_in_child(loader, running):
    with pytest.raises(RuntimeError, match="forked"):
        next(running)
    assert len(list(loader)) == 6
    gc.collect()


def test_a_fork_with_work_in_flight(dataset):
    ours, theirs = both_paths(dataset, 2, mode="val")
    running = iter(ours)
    first = next(running)
    for _ in range(3):
        child = multiprocessing.get_context("fork").Process(
            target=use_in_child, args=(ours, running)
        )
        child.start()
        child.join(60)
        child.kill()
        assert child.exitcode == 0
    assert_close([first, *running], list(theirs))


def test_a_running_loader_can_be_pickled(dataset):
    loader = Loader(dataset, 4, mode="val", fast=True)
    assert_close(list(loader), list(pickle.loads(pickle.dumps(loader))), (0, 0))


def test_exit_with_work_in_flight(dataset):
    script = f"""
import hvd_data
from torchvision.transforms import Compose, Resize, ToTensor
data = hvd_data.ImageFolder({dataset.root!r}, Compose([Resize((900, 900)), ToTensor()]))
batches = iter(hvd_data.Loader(data, 2, num_workers=1, fast=True))
next(batches)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="pinned memory needs a GPU")
def test_pinned_batches_outlive_their_asynchronous_copies(dataset):
    ours, theirs = both_paths(dataset, pin_memory=True)
    busy, copies = torch.rand(4096, 4096, device="cuda"), []
    for batch in ours.stream(30):
        assert all(field.is_pinned() for field in batch)
        for _ in range(10):
            busy @ busy  # so that the copy waits its turn while the loader goes on
        copies.append([field.to("cuda", non_blocking=True) for field in batch])
    on_cpu = [[field.cpu() for field in batch] for batch in copies]
    assert_close(on_cpu, [[field.cpu() for field in batch] for batch in theirs.stream(30)])
