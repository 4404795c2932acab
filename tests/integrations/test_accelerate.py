import importlib.util

import pytest
import torch

from tests.launching import ROOT, launch, reports, unavailable
from tests.probes import Draws, alone, interleave
from tests.test_launches import HELPERS


@pytest.mark.launch
def test_the_refusals_line_gives_exact_epochs_and_resumes_at_any_size(tmp_path):
    if importlib.util.find_spec("accelerate") is None:
        unavailable("needs accelerate")
    expected = [batch.tolist() for batch in alone(Draws(24), 8).stream(6)]

    def together(ranks):
        return [interleave(map(torch.tensor, step)) for step in zip(*ranks, strict=True)]

    for kind, size in [("torchrun", 2), ("python", 1)]:
        (tmp_path / str(size)).mkdir()
        launch(kind, size, [ROOT / "tests" / "jobs" / "accelerate_job.py", tmp_path], env=HELPERS)
        found = reports(tmp_path / str(size))
        assert [report["gathered"] for report in found] == [list(range(11))] * size
        assert together(report["whole"] for report in found) == expected
        for step in range(6):
            assert together(report["resumed"][step] for report in found) == expected[step + 1 :]
