import importlib.util

import numpy as np
import pytest
import torch
from PIL import Image

from tests.launching import ROOT, launch, reports, unavailable
from tests.probes import interleave

pytestmark = pytest.mark.launch
COUNT = 12


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """By the number of processes. The second run also resumes the first one's checkpoints."""
    if importlib.util.find_spec("lightning") is None:
        unavailable("needs lightning")
    folder = tmp_path_factory.mktemp("lightning")
    for number in range(COUNT):
        (folder / "pictures" / f"{number:02}").mkdir(parents=True)
        noise = np.random.default_rng(number).integers(0, 256, (16, 16, 3), dtype=np.uint8)
        Image.fromarray(noise).save(folder / "pictures" / f"{number:02}" / "a.png")
    for processes in ("1", "2"):
        (folder / processes).mkdir()
        launch("python", 1, [ROOT / "tests" / "jobs" / "lightning_job.py", folder, processes])
    return {processes: reports(folder / str(processes)) for processes in (1, 2)}


def together(ranks, part, name):
    steps = zip(*(report[part][name] for report in ranks), strict=True)
    return [(step[0][0], interleave(torch.tensor(rows) for _, rows in step)) for step in steps]


def test_every_way_of_training_sees_the_same_steps_and_each_sample_once(runs):
    expected = together(runs[1], "whole", "plain")
    epochs = [[row for e, rows in expected if e == epoch for row in rows] for epoch in range(3)]
    assert [sorted(label for label, _ in rows) for rows in epochs] == [list(range(COUNT))] * 3
    assert len({str(sorted(rows)) for rows in epochs}) == 3
    for ranks in runs.values():
        assert len(ranks[0]["whole"]) == 3
        for name in ranks[0]["whole"]:
            assert together(ranks, "whole", name) == expected, name
        assert sorted(label for report in ranks for label in report["mixed"]) == list(range(COUNT))


def test_any_checkpoint_resumes_on_any_number_of_processes(runs):
    whole = together(runs[1], "whole", "plain")
    assert {"validated/end1-step=6", "plain/step1-step=3", "fabric/step1-step=5"} < set(
        runs[2][0]["resumed"]
    )
    for ranks in runs.values():
        for name in ranks[0]["resumed"]:
            assert together(ranks, "resumed", name) == whole[int(name.split("=")[1]) :], name


@pytest.mark.parametrize("call", ["validate", "test", "predict", "predict from a hook", "fabric"])
def test_evaluation_is_sharded_once_and_gathered_exactly(runs, call):
    every = list(range(11))
    for ranks in runs.values():
        assert [report["evaluated"][call]["gathered"] for report in ranks] == [[every] * 6] * len(
            ranks
        )
    first, second = (report["evaluated"][call]["seen"] for report in runs[2])
    default, exact, *padded, unsharded = (sorted(a + b) for a, b in zip(first, second, strict=True))
    assert default == exact == every
    assert [len(seen) for seen in padded] == [12] * 3
    assert unsharded == sorted(every * 2)
