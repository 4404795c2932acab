"""The training host's side of the benchmark. Its loops do nothing but take batches."""

import itertools
import json
import os
import sys
import time
import traceback
import warnings
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import transforms

import hvd_data

warnings.simplefilter("ignore", hvd_data.Advice)
BATCH, LENGTH, SECONDS = 64, 64_000, 15
FLOATS = [transforms.ToTensor(), transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
AUGMENT = transforms.Compose(
    [
        transforms.RandomResizedCrop(224),
        transforms.RandomHorizontalFlip(),
        transforms.ColorJitter(0.4, 0.4, 0.4, 0.1),
        *FLOATS,
    ]
)


class Sleeping:
    def __len__(self):
        return 10**7

    def __getitem__(self, index):
        time.sleep(0.02)
        return index


class Photos:
    def __init__(self, folder):
        self.paths = sorted(map(str, Path(folder).iterdir()))

    def __len__(self):
        return LENGTH

    def __getitem__(self, index):
        return AUGMENT(Image.open(self.paths[index % len(self.paths)]).convert("RGB")), index


def warmed(loader, workers):
    """Its batches, once all workers help; the seconds to the first batch, and to that moment."""
    started, batches = time.monotonic(), iter(loader)
    next(batches)
    first = time.monotonic() - started
    while f"has {workers} " not in loader._chain._service.explain():  # explain() would read samples
        next(batches)
        time.sleep(0.5)
    ready = time.monotonic() - started
    for _ in range(4 * workers + 4):
        next(batches)
    return batches, {"first batch": first, "all workers": ready}


def rate(batches, size):
    started, count = time.monotonic(), 0
    while time.monotonic() - started < SECONDS:
        next(batches)
        count += size
    return count / (time.monotonic() - started)


def served(loader):
    return loader.stats()["service_fraction"] * loader.stats()["samples"]


def begin_pictures(folder, kind):
    global running
    ending = FLOATS if kind == "floats" else [transforms.PILToTensor()]
    transform = transforms.Compose([transforms.RandomResizedCrop(224), *ending])
    paths = list(itertools.islice(itertools.cycle(Photos(folder).paths), LENGTH))
    # With a collate_fn and no workers, the rank computes nothing while the service keeps up.
    # The cache lets two workers send at a rate at which Ray's idling does not weigh.
    dataset = hvd_data.ImageList(paths, [0] * LENGTH, transform=transform, cache="500MB")
    loader = hvd_data.Loader(
        dataset,
        BATCH,
        num_workers=0,
        collate_fn=lambda batch: torch.utils.data.default_collate(batch),
    )
    running = loader, warmed(loader, 2)[0]


def go_on(steps):
    loader, batches = running
    before = served(loader)
    for _ in range(steps):
        next(batches)
    return steps * BATCH, (served(loader) - before) / (steps * BATCH)


def sleeping(workers):
    one = iter(hvd_data.Loader(Sleeping(), 32, num_workers=0, service=False))
    batches, seconds = warmed(hvd_data.Loader(Sleeping(), 32, num_workers=0), workers)
    return {**seconds, "samples a second": rate(batches, 32), "one local process": rate(one, 32)}


def with_service(folder, workers):
    results = {}
    for name, fast in (("default", None), ("fast=False", False)):
        loader = hvd_data.Loader(Photos(folder), BATCH, num_workers=0, fast=fast)
        batches, seconds = warmed(loader, workers)
        results[name] = {**seconds, "samples a second": rate(batches, BATCH)}
        batches.close()
    return results


def with_ray_data(folder, host):
    from hvd_data.service.access import token_environment
    from hvd_data.service.keeper import hold_node

    os.environ.update(token_environment(is_required=True))
    photos, address, started = Photos(folder), os.environ["HVD_DATA_SERVICE"], time.monotonic()

    def read(rows):
        pictures, labels = torch.utils.data.default_collate([photos[i] for i in rows["data"]])
        return {"picture": pictures.numpy(), "label": labels.numpy()}

    with hold_node(address):
        import ray

        ray.init(address, _node_ip_address=host, log_to_driver=False)
        # A reading stage would keep one of the cores, and the store's budget would idle another.
        ray.data.DataContext.get_current().op_resource_reservation_enabled = False
        indices = ray.data.from_numpy(list(np.arange(100 * BATCH).reshape(-1, BATCH)))
        (split,) = indices.map_batches(read, batch_size=BATCH).streaming_split(1)
        batches = iter(split.iter_torch_batches(batch_size=BATCH, device="cpu"))
        next(batches)
        first = time.monotonic() - started
        for _ in range(6):
            next(batches)
        return {"first batch": first, "samples a second": rate(batches, BATCH)}


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in iter(sys.stdin.readline, ""):
        name, arguments = json.loads(line)
        try:
            answer = globals()[name](*arguments), None
        except Exception:
            answer = None, traceback.format_exc()
        print(json.dumps(answer), file=answers, flush=True)
