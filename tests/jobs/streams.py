"""Streams and presharded datasets on two real ranks. Each writes what it saw."""

import itertools
import json
import random
import sys
from pathlib import Path

import horovod.torch as hvd
import torch
import webdataset as wds

import hvd_data
from hvd_data import Loader
from tests.streams import sources
from tests.streams.sources import Divided, Plain, Shuffled, Stateful, Unseeded, numbers

RANK, FOLDER = hvd_data.init().rank, Path(sys.argv[1])
OWN = [range(0, 30), range(100, 107)][RANK]


def trained(loader):
    """With a collective in each step, so that unequal steps would hang."""
    seen = []
    for batch in loader:
        hvd.allreduce(torch.ones(1), name="step")
        seen.append(numbers([batch]))
    return seen


def error_of(build):
    try:
        list(build())
    except (ValueError, RuntimeError) as error:
        return str(error)
    return ""


def resumes_everywhere(build):
    loader = build()
    steps = [(numbers([batch]), loader.state_dict()) for batch in loader]
    following = trained(loader)
    for done, (_, state) in enumerate(steps, 1):
        assert hvd.broadcast_object(state) == state
        resumed = build()
        resumed.load_state_dict(state)
        assert trained(resumed) == [batch for batch, _ in steps[done:]], done
        assert trained(resumed) == following, done
    return len(steps)


class TokenBuckets:
    """A batch sampler without a length, whose number of batches changes with the epoch."""

    def __iter__(self):
        order = random.sample(range(len(OWN)), len(OWN))
        while order:
            size = random.randint(1, 4)
            yield order[:size]
            order = order[size:]


def streams(report):
    loader = Loader(Stateful(OWN), 3, presharded=True)
    if RANK == 0:
        next(iter(Loader(Plain(OWN), 3, presharded=True)))  # alone
    report["uneven"] = [trained(loader), trained(loader)]
    report["gathered"] = loader.gather([n for batch in report["uneven"][1] for n in batch])
    loader = Loader(Stateful(OWN), 3, presharded=True, drop_last=True)
    report["dropped"] = [trained(loader), trained(loader)]
    report["interleaved"] = trained(Loader(Shuffled(range(21)), 2, num_workers=2))
    loader = Loader(Plain(range(9)), 2, mode="val", shard=True)
    report["evaluated"] = loader.gather(numbers(loader))
    loader = Loader(Plain(OWN if RANK == 0 else []), 4, mode="val", presharded=True)
    report["evaluated unevenly"] = loader.gather(numbers(loader))
    report["resumed"] = [
        resumes_everywhere(lambda: Loader(Stateful(OWN), 3, presharded=True, seed=0)),
        resumes_everywhere(lambda: Loader(Shuffled(OWN), 3, presharded=True, seed=0)),
        resumes_everywhere(lambda: Loader(Divided(range(13)), 2, seed=0)),
    ]
    report["not alike"] = error_of(lambda: Loader(Plain(OWN), 2))
    report["not seeded"] = error_of(lambda: Loader(Unseeded(range(50)), 2))
    report["not divided"] = error_of(lambda: Loader(Plain(range(50)), 2, presharded=True))


def libraries(report):
    shards = [range(0, 9), range(9, 14), range(14, 27), range(27, 30)]
    report["hugging face"] = trained(Loader(sources.hugging_face(*shards), 4))
    report["one shard"] = trained(Loader(sources.hugging_face(range(30)), 4))
    unseeded = sources.hugging_face(*shards).shuffle()
    report["unseeded shuffle"] = error_of(lambda: Loader(unseeded, 4))
    (folder := FOLDER / str(RANK)).mkdir()
    urls = sources.write_tars(folder, *shards)
    pipeline = sources.web_pipeline(urls, wds.split_by_node, wds.split_by_worker)
    report["webdataset"] = trained(Loader(pipeline, None, num_workers=2))


def presharded(report):
    loader = Loader(OWN, 4, presharded=True, num_workers=0)
    report["shares"] = [len(loader), trained(loader)]
    report["shares gathered"] = loader.gather(list(itertools.chain(*report["shares"][1])))
    report["shares dropped"] = trained(Loader(OWN, 3, presharded=True, drop_last=True))
    options = {"presharded": True, "num_workers": 0, "seed": 0}
    report["own sampler"] = trained(Loader(OWN, batch_sampler=TokenBuckets(), **options))
    resumes_everywhere(lambda: Loader(OWN, batch_sampler=TokenBuckets(), **options))
    resumes_everywhere(lambda: Loader(OWN, 4, **options))
    report["unsaid"] = error_of(lambda: Loader(OWN, 2, num_workers=0))


if __name__ == "__main__":
    report = {}
    for part in (streams, libraries, presharded):
        part(report)
    (FOLDER / f"rank{RANK}.json").write_text(json.dumps(report))
