"""Streams as people write them."""

import io
import random
import tarfile

import torch
from torch.utils.data import IterableDataset, get_worker_info


def of_this_worker(values):
    worker = get_worker_info()
    return values if worker is None else values[worker.id :: worker.num_workers]


class Plain(IterableDataset):
    """A generator that knows neither ranks nor workers."""

    def __init__(self, values):
        self.values = list(values)

    def __iter__(self):
        yield from self.values


class Divided(Plain):
    def __iter__(self):
        yield from of_this_worker(self.values)


class Shuffled(Plain):
    """It draws from the global generators, for its order and for each sample."""

    def __iter__(self):
        values = of_this_worker(self.values)
        for value in random.sample(values, len(values)):
            yield torch.tensor([value, torch.randint(2**20, ())])


class Unseeded(Plain):
    def __iter__(self):
        yield from random.SystemRandom().sample(self.values, len(self.values))


class Endless(IterableDataset):
    def __iter__(self):
        while True:
            yield random.getrandbits(40)


class Stateful(Plain):
    def __init__(self, values):
        super().__init__(values)
        self.next, self.reads = 0, 0

    def __iter__(self):
        values = of_this_worker(self.values)
        while self.next < len(values):
            self.next, self.reads = self.next + 1, self.reads + 1
            yield values[self.next - 1]
        self.next = 0

    def state_dict(self):
        return {"next": self.next}

    def load_state_dict(self, state):
        self.next = state["next"]


def _rows(shards):
    for shard in shards:
        yield from ({"n": number} for number in shard)


def hugging_face(*shards):
    import datasets

    return datasets.IterableDataset.from_generator(_rows, gen_kwargs={"shards": list(shards)})


def write_tars(folder, *shards):
    for number, shard in enumerate(shards):
        with tarfile.open(folder / f"{number}.tar", "w") as tar:
            for value in shard:
                member = tarfile.TarInfo(f"{value:04}.cls")
                member.size = len(data := str(value).encode())
                tar.addfile(member, io.BytesIO(data))
    return [str(folder / f"{number}.tar") for number in range(len(shards))]


def web_pipeline(urls, *dividers, batch_size=2):
    """The stages of a contrastive trainer's pipeline, which makes its own batches."""
    import webdataset as wds

    return wds.DataPipeline(
        wds.SimpleShardList(urls),
        wds.detshuffle(100, 10, seed=1),
        *dividers,
        wds.tarfile_to_samples(),
        wds.shuffle(20, 5),
        wds.decode(),
        wds.to_tuple("cls"),
        wds.batched(batch_size),
    )


def numbers(batches):
    """Of all the samples in those batches."""
    found = []
    for batch in batches:
        batch = batch["n"] if isinstance(batch, dict) else batch
        batch = batch[0] if isinstance(batch, list | tuple) else batch
        found += (batch if batch.ndim == 1 else batch[:, 0]).tolist()
    return found
