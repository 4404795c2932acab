"""A training script that runs the functions that a test asks for, and answers in JSON."""

import json
import pickle
import sys
import threading
import time
import traceback
import warnings
import zlib

import numpy
import samples
import torch
from torchvision import transforms

import hvd_data
from hvd_data import Loader

warnings.simplefilter("ignore", hvd_data.Advice)
PATIENCE = 170


def digest(value):
    if isinstance(value, torch.Tensor):
        content = zlib.crc32(value.contiguous().numpy().tobytes())
        return [content, str(value.dtype), list(value.shape), list(value.stride())]
    if isinstance(value, list | tuple):
        return [type(value) is samples.Sample, *map(digest, value)]
    return value


def with_bad_samples():
    dataset = samples.Slow(160)
    dataset.bad = (17, 90, 91, 150)
    return dataset


def pictures(folder):
    steps = [
        transforms.RandomResizedCrop(96),
        transforms.ToTensor(),
        transforms.Normalize(0.4, 0.3),
    ]
    return hvd_data.ImageFolder(folder, transform=transforms.Compose(steps))


CASES = {
    "workers": lambda _: {"dataset": samples.Slow(160, side=64), "num_workers": 1},
    "no workers": lambda _: {"dataset": samples.Slow(160), "num_workers": 0},
    "collate_fn": lambda _: {
        "dataset": samples.Slow(160),
        "collate_fn": lambda batch: [(one.index, one.draws + torch.rand(1)) for one in batch],
        "worker_init_fn": samples.note_worker,
        "num_workers": 1,
    },
    "keys": lambda _: {
        "dataset": samples.Slow(160),
        "sampler": [("a", n) for n in range(160)],
        "num_workers": 1,
    },
    "substitutes": lambda _: {"dataset": with_bad_samples(), "max_errors": 9, "num_workers": 1},
    "left out": lambda _: {
        "dataset": with_bad_samples(),
        "max_errors": 9,
        "mode": "val",
        "num_workers": 1,
    },
    "fast path": lambda place: {"dataset": pictures(place), "num_workers": 1, "fast": True},
    "channels last": lambda place: {
        "dataset": pictures(place),
        "num_workers": 1,
        "channels_last": True,
    },
}


def epoch_of(loader, epoch=0):
    loader.set_epoch(epoch)
    return [list(map(digest, loader)), [str(error) for error in loader.errors]]


def served_epoch(loader):
    """The first in which the service has had a real part."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        result = epoch_of(loader)
        if loader.stats()["service_fraction"] > 0.2:
            return result
    raise TimeoutError(loader.explain())


def both_ways(case, place=None):
    options = dict(batch_size=4, seed=1, **CASES[case](place))
    local = Loader(**{**options, "num_workers": 4}, service=False)  # more, since samples sleep
    return served_epoch(Loader(**options)), epoch_of(local)


def across_a_bus(place):
    """The core then writes bytes. A host that gave floats would fail its trial."""
    loader = Loader(pictures(place), 4, seed=1, num_workers=1, device="meta")
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        kinds = {str(images.dtype) for images, _ in loader}
        if loader.stats()["service_fraction"]:
            return list(kinds)


def after_changes():
    dataset = samples.Slow(160)
    served = Loader(dataset, 4, seed=1, num_workers=1)
    local = Loader(dataset, 4, seed=1, num_workers=4, service=False)
    results, offers = [], []
    for change in ("samples.OFFSET = 0", "", "samples.OFFSET = 1000", "dataset.side = 5"):
        exec(change)
        results.append([served_epoch(served), epoch_of(local)])
        offers.append(served._chain._service._sent[0].key)
    samples.OFFSET = 0
    return results, offers


def resumed():
    def build(service):
        return Loader(samples.Slow(240, 0.01), 4, seed=1, num_workers=1, service=service)

    served, local = build(None), build(False)
    whole, results = served_epoch(served)[0], []
    for first, second in ((served, local), (local, served)):
        first.set_epoch(0)
        batches = iter(first)
        begun = [digest(next(batches)) for _ in range(25)]
        second.load_state_dict(pickle.loads(pickle.dumps(first.state_dict())))
        batches.close()
        results.append(begun + list(map(digest, second)))
    return whole, results, served.stats()["service_fraction"]


def error_of(dataset, service=None, **options):
    """With how many batches came before it."""
    loader, count = Loader(dataset, 4, seed=1, num_workers=1, service=service, **options), 0
    try:
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            count = 0
            for _ in loader:
                count += 1
    except Exception as error:
        return count, type(error).__name__, str(error)


def bad_sample():
    dataset = samples.Slow(400, 0.005)
    dataset.bad = (350,)
    return [error_of(dataset, service, mode="val") for service in (None, False)]


def other_files(folder):
    return error_of(samples.FromFiles(400, folder))


def other_environment():
    return error_of(samples.FromEnvironment(400))


def other_version():
    real, numpy.__version__ = numpy.__version__, "2.0.99"
    try:
        return error_of(samples.Slow(400))
    finally:
        numpy.__version__ = real


def other_address(address):
    return error_of(samples.Slow(400), address)


def unsendable():
    dataset = samples.Slow(8, 0)
    dataset.lock = threading.Lock()
    loader = Loader(dataset, 4, num_workers=0)
    return len(list(loader)), loader.explain()


class Endless:
    """One long epoch, and the same one without the service or the sleep."""

    def __init__(self, side=8):
        self.loader = Loader(samples.Slow(10**6, side=side), 4, seed=2, num_workers=1)
        local = Loader(samples.Slow(10**6, 0, side), 4, seed=2, num_workers=0, service=False)
        self.batches, self.expected = iter(self.loader), iter(local)
        next(self.batches), next(self.expected)

    def served(self):
        stats = self.loader.stats()
        return round(stats["service_fraction"] * stats["samples"] / 4)


def begin(side=8):
    global endless
    endless = Endless(side)


def take(steps, workers=None, pause=0):
    """At least these steps, and on until it has that many workers."""
    before, longest, wrong, taken = endless.served(), 0, 0, 0
    deadline, service = time.monotonic() + PATIENCE, endless.loader._chain._service
    while taken < steps or (workers is not None and f"has {workers} " not in service.explain()):
        assert time.monotonic() < deadline, service.explain()
        started = time.monotonic()
        batch = next(endless.batches)
        longest = max(longest, time.monotonic() - started)
        wrong += digest(batch) != digest(next(endless.expected))
        taken += 1
        time.sleep(pause)
    return {"wrong": wrong, "longest": longest, "served": endless.served() - before}


def epochs(count):
    global repeated
    if "repeated" not in globals():
        repeated = Loader(samples.Slow(48, 0.01, 128), 4, seed=3, num_workers=0)
        served_epoch(repeated)
    served = 0
    for _ in range(count):
        for _ in repeated:
            pass
        served += repeated.stats()["service_fraction"] / count
    return served


def has_ray():
    return "ray" in sys.modules


if __name__ == "__main__":
    for line in iter(sys.stdin.readline, ""):
        name, arguments = json.loads(line)
        try:
            answer = globals()[name](*arguments), None
        except Exception:
            answer = None, traceback.format_exc(limit=-6)
        print(json.dumps(answer), flush=True)
