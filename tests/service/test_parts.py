"""The service's parts that need no cluster."""

import os
import pickle
import socket
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import tv_tensors

from hvd_data import Loader
from hvd_data.cli.main import main
from hvd_data.native.blocks import MOST_BLOCKS, BlockPool
from hvd_data.native.memory import BatchMemory
from hvd_data.pipeline.executors.service import answers, files
from hvd_data.pipeline.executors.service.comparing import are_alike
from hvd_data.service import node, wire
from hvd_data.service.shares import job_sizes, share_of, shares, worker_name


def sent(value):
    """What arrives, and how many bytes it took."""
    buffers = answers.packed(answers.Report("host", []), value)
    received = [np.frombuffer(bytearray(buffer), np.uint8) for buffer in buffers]
    return answers.value_in(received, (), BatchMemory()), sum(map(len, received))


def normalised(shape, seed=0):
    levels = torch.randint(256, shape, generator=torch.Generator().manual_seed(seed))
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return (levels / 255 - mean) / deviation


def assert_same_bits(one, other):
    assert (type(one), one.dtype, one.shape) == (type(other), other.dtype, other.shape)
    assert torch.equal(*(each.contiguous().view(torch.uint8) for each in (one, other)))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("is_turned", [False, True])
def test_normalised_pictures_travel_as_bytes(layout, is_turned):
    pictures = normalised((5, 3, 64, 80)).contiguous(memory_format=layout)
    pictures = pictures.mT if is_turned else pictures
    arrived, size = sent(pictures)
    assert_same_bits(arrived, pictures)
    assert arrived.stride() == pictures.stride()
    assert size < pictures.nbytes * 0.27


@given(st.integers(0, 4 * 3 * 64 * 64 - 1), st.floats(width=32), st.booleans())
def test_one_stray_value_is_not_lost(place, value, is_near_a_level):
    pictures = normalised((4, 3, 64, 64))
    flat = pictures.view(-1)
    flat[place] = torch.nextafter(flat[place], torch.tensor(9.0)) if is_near_a_level else value
    assert_same_bits(sent(pictures)[0], pictures)


@pytest.mark.parametrize(
    "tensor",
    [
        torch.rand(4, 3, 64, 64),
        torch.zeros(4, 3, 64, 64),
        torch.rand(300, 200).t(),
        torch.rand(300, 200)[::2, 5:],
        torch.rand(9).expand(7, 9),
        torch.rand(40_000).bfloat16(),
        torch.rand(5) > 0.5,
        torch.empty(0, 4),
        tv_tensors.Image(normalised((3, 99, 99))),
        tv_tensors.BoundingBoxes(torch.rand(3, 4), format="XYWH", canvas_size=(5, 6)),
    ],
)
def test_any_tensor_arrives_whole_and_writable(tensor):
    arrived = sent({"a": [tensor]})[0]["a"][0]
    assert_same_bits(arrived, tensor)
    assert vars(arrived) == vars(tensor)
    arrived.zero_()


def test_batches_are_alike_but_for_rounding():
    batch = {"x": torch.rand(4), "y": [np.arange(3), "a", float("nan")]}
    assert are_alike(batch, {**pickle.loads(pickle.dumps(batch)), "x": batch["x"] + 1e-6})
    assert not are_alike(batch, {**batch, "x": batch["x"] + 0.004})
    assert not are_alike(batch, {**batch, "y": [np.arange(1, 4), "a", float("nan")]})
    assert not are_alike(batch, {**batch, "y": [np.arange(3), "b", float("nan")]})


def test_a_copy_of_a_file_is_the_same_file(tmp_path):
    (path := tmp_path / "a").write_text("cat")
    stamps = files.stamps([str(path), str(tmp_path)])
    os.utime(path, (1, 1))
    assert files.first_difference(stamps) is None
    path.write_text("dog")
    os.utime(path, (2, 2))
    assert files.first_difference(stamps) == str(path)


@given(st.lists(st.integers(1, 6), min_size=1, max_size=4), st.integers(24, 200))
def test_jobs_get_equal_parts_whatever_their_sizes(jobs, workers):
    sizes = {f"{job}-{rank}": size for job, size in enumerate(jobs) for rank in range(size)}
    counts, totals = shares(workers, sizes), Counter()
    for rank, count in counts.items():
        totals[rank[0]] += count
    assert sum(totals.values()) == workers
    assert max(totals.values()) - min(totals.values()) <= max(jobs)
    assert counts == shares(workers, dict(reversed(sizes.items())))


def test_the_first_rank_of_a_job_leaves_room_for_the_others():
    assert share_of("a", 2560, {"a": 256}) == 10
    assert share_of("a", 0, {"a": 256}) == 1


def test_the_newest_worker_tells_a_jobs_size():
    assert job_sizes([worker_name("a", 10, 3), worker_name("a", 9, 4)]) == {"a": 3}


@pytest.mark.parametrize(
    "address", ["host", "host:port", "ray://host:1", "s3cret@host:1", 6379, ""]
)
def test_what_is_no_address_is_refused_and_not_shown(address):
    with pytest.raises(ValueError, match="HOST:PORT") as caught:
        Loader(range(4), service=address)
    assert "s3cret" not in str(caught.value)


def test_false_overrides_the_variable(monkeypatch):
    monkeypatch.setenv("HVD_DATA_SERVICE", "nonsense")
    with pytest.raises(ValueError, match="HVD_DATA_SERVICE"):
        Loader(range(4))
    loader = Loader(range(4), num_workers=0, service=False)
    assert len(list(loader)) == 4
    assert "service_fraction" not in loader.stats()


def test_a_stream_is_refused(monkeypatch):
    class Counting(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(range(4))

    stream = Counting()
    with pytest.raises(ValueError, match=r"Counting, which is a stream.*service=False"):
        Loader(stream, service="127.0.0.1:1")
    monkeypatch.setenv("HVD_DATA_SERVICE", "127.0.0.1:1")
    with pytest.raises(ValueError, match="is a stream"):
        Loader(stream)
    assert "stream" in Loader(stream, service=False).explain()


def test_answers_that_a_script_keeps_stay_whole_and_hold_few_descriptors():
    (courier, rank), kept = socket.socketpair(), []
    before, count = len(os.listdir("/proc/self/fd")), MOST_BLOCKS + 20

    def answer_all(pool):
        for number in range(2 * count):
            buffers = [b"abc", np.full(200_001, number % 251, np.uint8)]
            wire.send(courier, ("answer", number), buffers, pool)

    with courier, rank, ThreadPoolExecutor() as threads:
        threads.submit(answer_all, BlockPool())
        for number in range(2 * count):
            message = wire.receive(rank)
            if number % 2:  # the others' blocks are written again
                kept.append(message)
    for (_, number), (text, content) in kept:
        assert (bytes(text), len(content), set(content[::999])) == (b"abc", 200_001, {number % 251})
    assert 0 < len(os.listdir("/proc/self/fd")) - before <= MOST_BLOCKS


def test_a_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(RuntimeError, match=r"hvd_data\[ray\]"):
        list(Loader(range(4), num_workers=0, service="auto"))
    assert main(["doctor", "--service", "auto"]) == 1
    assert "hvd_data[ray]" in capsys.readouterr().out


def test_ray_heeds_the_settings_that_keep_a_head_quiet(tmp_path, monkeypatch):
    usage = pytest.importorskip("ray._common.usage.usage_lib")
    asked = []
    monkeypatch.setattr(usage, "get_cloud_from_metadata_requests", lambda: asked.append(1) or "")
    monkeypatch.setenv("HOME", str(tmp_path))
    usage.get_cluster_config_to_report(os.path.expanduser("~/ray_bootstrap_config.yaml"))
    assert len(asked) == 1
    for name, value in node._keeping_quiet(tmp_path).items():
        monkeypatch.setenv(name, value)
    usage.get_cluster_config_to_report(os.path.expanduser("~/ray_bootstrap_config.yaml"))
    assert len(asked) == 1
    assert usage._usage_stats_report_url() == ""


def test_the_command_line_starts_without_ray():
    code = "import sys; sys.argv[0] = 'hvd-data'; import hvd_data.cli.main; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"ray", "cloudpickle", "torch"} & set(modules)
