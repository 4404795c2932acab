"""The fetch stage under the block order, on a file whose bytes tell each sample's number."""

import threading
import time

import numpy as np
import pytest

from hvd_data.order.blocks import BlockOrder, Layout
from hvd_data.order.orders import Shuffled
from hvd_data.order.strided import StridedPlan, Tail
from hvd_data.runtime.deadline import TimedOut
from hvd_data.storage.errors import StorageError
from hvd_data.storage.fetching.pool import Meter
from hvd_data.storage.fetching.runs import Planner
from hvd_data.storage.fetching.stage import Stage
from hvd_data.storage.files import FileSet
from hvd_data.storage.held import holding
from hvd_data.storage.parts import Members
from hvd_data.storage.stores.access import Stores

COUNT, SIZE, BLOCK = 8000, 10_000, 4
LAYOUT = Layout.given(np.arange(0, COUNT + 1, BLOCK), 0)


class CountingStores(Stores):
    requests = 0

    def read_pieces(self, *arguments):
        self.requests += 1
        return super().read_pieces(*arguments)


@pytest.fixture(scope="module")
def shard(tmp_path_factory):
    path = tmp_path_factory.mktemp("fetching") / "shard"
    np.repeat(np.arange(COUNT, dtype="<u2"), SIZE // 2).tofile(path)
    yield str(path)
    path.unlink()


def part_of(path, count=COUNT):
    stores = CountingStores()
    files = FileSet(stores, [path], [stores.stat(path)])
    return Members(files, np.array([0, count]), np.arange(count) * SIZE, np.full(count, SIZE), str)


def stage_of(part, batches, meter):
    return Stage(iter(batches), lambda indices: [(part, indices)], 16, LAYOUT.span, meter)


def run_pass(part, rank=0, size=1, epoch=0, start=0, order=None):
    plan = StridedPlan(
        order or BlockOrder(LAYOUT, 0), COUNT, 16 * size, rank, size, Tail.PAD, COUNT
    )
    batches, meter = [step.indices for step in plan.steps(epoch, start)], Meter()
    stage = stage_of(part, batches, meter)
    for expected in batches:
        indices, fetched = stage.take()
        assert indices is expected
        for index in indices.tolist():
            assert fetched[part.token][index] == index.to_bytes(2, "little") * (SIZE // 2)
    assert stage.take() is None
    stage.close()
    return meter


@pytest.mark.parametrize("size", [1, 8, 24])
def test_all_ranks_together_fetch_the_data_once_in_runs(shard, size):
    part = part_of(shard)
    fetched = sum(run_pass(part, rank, size).fetched_bytes for rank in range(size))
    assert COUNT * SIZE <= fetched <= 1.05 * COUNT * SIZE
    assert part.files.stores.requests < 1.05 * (COUNT / BLOCK + LAYOUT.lanes)


def test_other_sizes_orders_and_starts_give_the_same_bytes(shard):
    part = part_of(shard)
    run_pass(part, 3, 5, start=1234)
    run_pass(part, 1, 8, order=Shuffled(0))


@pytest.mark.parametrize("budget", [3_000_000, 1])
def test_past_the_budget_it_reads_single_samples(shard, monkeypatch, budget):
    roomy = part_of(shard)
    assert run_pass(roomy, 0, 8).most_held > 3_000_000
    monkeypatch.setenv("HVD_DATA_FETCH_MEMORY", str(budget))
    part = part_of(shard)
    meter = run_pass(part, 0, 8)
    assert meter.most_held <= max(budget, 16 * SIZE)
    assert meter.fetched_bytes <= 1.05 * COUNT * SIZE / 8
    assert part.files.stores.requests > roomy.files.stores.requests


def test_short_of_memory_neighbours_that_are_needed_close_in_time_share_a_request(shard):
    part, planner = part_of(shard), Planner(memory := COUNT * SIZE // 6)
    batches = np.random.default_rng(0).permutation(COUNT).reshape(-1, 100)
    for number, indices in enumerate(batches):
        planner.add(number, [(part, indices)])
    runs = planner.due_before(len(batches))
    wants = [(run.first, want.batch, want.sample) for run in runs for want in run.wants]
    assert sorted(sample for *_, sample in wants) == list(range(COUNT))
    assert sum(run.length for run in runs) == COUNT * SIZE
    for now in range(len(batches)):
        assert SIZE * sum(first <= now <= batch for first, batch, _ in wants) <= memory
    assert len(runs) < 0.6 * COUNT  # whole runs for a sixth, and singles, would make 0.83


def test_with_a_disk_cache_the_second_epoch_fetches_nothing(shard):
    meters = []
    for epoch in range(2):
        part = part_of(shard)
        part.files.prepare({"file.probe": np.zeros(1)}, print, 10**9)
        meters.append(run_pass(part, 5, 8, epoch))
    assert meters[0].fetched_bytes >= COUNT * SIZE / 8
    assert meters[1].fetched_bytes == part.files.stores.requests == 0


def test_a_fault_ends_the_pass_and_its_threads(tmp_path):
    (tmp_path / "shard").write_bytes(bytes(4 * SIZE))
    part = part_of(str(tmp_path / "shard"), 4)
    stage = stage_of(part, [np.array([1, 1, 2])], Meter())
    _, fetched = stage.take()
    stage.close()
    (tmp_path / "shard").write_bytes(bytes(SIZE))
    with holding(fetched):
        assert part.value(1) == bytes(SIZE)
    stage = stage_of(part, [np.array([1])], Meter())
    with pytest.raises(StorageError, match="shard was replaced or cut"):
        stage.take()
    stage.close()
    deadline = time.monotonic() + 30
    while any(thread.name == "hvd_data-fetch" for thread in threading.enumerate()):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_stuck_read_meets_the_timeout(shard, monkeypatch):
    part, release = part_of(shard), threading.Event()
    monkeypatch.setattr(part.files.stores, "read_pieces", lambda *_: release.wait(60))
    stage = stage_of(part, [np.array([1])], Meter())
    with pytest.raises(TimedOut, match=r"timed out .* reading 1"):
        stage.take(0.05)
    stage.close()
    release.set()


def test_a_samplers_error_comes_after_the_batches_before_it(shard):
    def batches():
        yield np.array([7])
        raise KeyError("of the sampler")

    stage = stage_of(part_of(shard), batches(), Meter())
    assert stage.take()[0].tolist() == [7]
    with pytest.raises(KeyError):
        stage.take()
    stage.close()
