"""A read that never returns, on the fast path."""

import gc
import os
import subprocess
import sys
import threading
import weakref

import pytest

from hvd_data import ImageFolder, Loader
from hvd_data.pipeline.executors.thread_pool import ThreadPool
from tests.native.support import augmenting, make_folder, needs_core, wait_until  # noqa: F401

# Stands for a lost file server: while STUCK names a file, looking at it takes for ever.
SHIM = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#define WRAP(name) int name(const char *path, void *more) { \\
  while (getenv("STUCK") && !strcmp(path, getenv("STUCK"))) usleep(10000); \\
  return ((int (*)(const char *, void *))dlsym(RTLD_NEXT, #name))(path, more); }
WRAP(stat) WRAP(stat64) WRAP(open) WRAP(open64)
"""
SCRIPT = """
import os, sys, time, pytest, hvd_data
from torchvision.transforms import ToTensor
data = hvd_data.ImageFolder(sys.argv[1], ToTensor())
loader = hvd_data.Loader(data, 2, mode="val", num_workers=1, timeout=1, fast=True)
for index in (0, 11):  # in a batch that was begun early, and in one that was not
    assert len(list(loader)) == 6
    time.sleep(0.1)
    os.environ["STUCK"] = data.sample_path(index)
    with pytest.raises(RuntimeError, match=f"timed out.*{os.path.basename(os.environ['STUCK'])}"):
        list(loader)
    del os.environ["STUCK"]
"""


def test_no_file_is_touched_on_the_loops_thread(tmp_path):
    shim, root = tmp_path / "shim.so", make_folder(tmp_path / "data", size=(9, 9), suffixes=["png"])
    build = ["cc", "-shared", "-fPIC", "-w", "-xc", "-", "-o", shim, "-ldl"]
    subprocess.run(build, input=SHIM, text=True, check=True)
    environment = {**os.environ, "LD_PRELOAD": str(shim)}
    subprocess.run([sys.executable, "-c", SCRIPT, root], env=environment, check=True, timeout=120)


@pytest.fixture
def hanging(tmp_path, monkeypatch):
    """A dataset, and for each of its next reads of sample 5, what it does: "hang" or "fail"."""
    dataset = ImageFolder(make_folder(tmp_path, suffixes=["bmp"]), augmenting())
    load, script, release = dataset.files.load, [], threading.Event()

    def scripted(index):
        if index == 5 and script and (script.pop(0) == "fail" or release.wait(120)):
            raise OSError("unreadable")
        return load(index)

    monkeypatch.setattr(dataset.files, "load", scripted)
    yield dataset, script, release
    release.set()


def threads_at_work():
    return {thread for thread in threading.enumerate() if thread.name.startswith("hvd_data-")}


@pytest.mark.parametrize("reads", [["hang"], ["fail", "hang"]], ids=["at once", "on a second look"])
def test_it_is_named_and_later_passes_work(hanging, reads):
    dataset, script, release = hanging
    before = threads_at_work()
    loader = Loader(dataset, 4, mode="val", num_workers=1, timeout=1, max_errors=9, fast=True)
    script += reads
    with pytest.raises(RuntimeError, match=r"timed out after 1 seconds.*a/10\.bmp"):
        list(loader)
    assert not loader.errors
    assert len(list(loader)) == 3
    release.set()
    wait_until(lambda: list(loader) and len(threads_at_work() - before) == 1)


def test_it_holds_no_other_batchs_memory(hanging, monkeypatch):
    dataset, script, _ = hanging
    loader = Loader(dataset, 2, mode="val", num_workers=2, timeout=1, fast=True)
    jobs, submit = weakref.WeakSet(), ThreadPool.submit
    monkeypatch.setattr(ThreadPool, "submit", lambda *a, **k: (jobs.add(a[1]), submit(*a, **k)))
    script.append("hang")
    with pytest.raises(RuntimeError, match="timed out"):
        list(loader)
    for _ in range(50):
        next(iter(loader))
    list(loader)
    gc.collect()
    assert len(jobs) <= 4  # the stuck one, and those begun early
