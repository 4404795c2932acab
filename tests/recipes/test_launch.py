import re
from pathlib import Path

import pytest

from tests.datasets.making import write_images
from tests.launching import launch, reports


@pytest.mark.launch
def test_the_recipes_and_their_examples_under_horovodrun(tmp_path):
    write_images(
        tmp_path, [f"REDS/train/{side}/{n}.png" for side in ("blur", "sharp") for n in range(9)]
    )
    output = launch("horovod", 2, [Path(__file__).with_name("job.py"), tmp_path]).stdout

    first, second = reports(tmp_path)
    assert (first["verbose"], second["verbose"]) == (True, False)
    assert sorted(first["seen"] + second["seen"]) == list(range(12))
    pairs = first["pairs"] + second["pairs"]
    assert [len(batch) for batch in pairs] == [2] * 4
    assert len({index for batch in pairs for index in batch}) == 8
    assert output.count("train dataset REDS") == 2  # by rank 0 alone
    whole = [0] * 9 + [1] * 9
    assert sorted(first["paws"]["training"] + second["paws"]["training"]) == whole
    for report in (first, second):
        assert report["paws"]["validation"] == whole

    figures = {name: float(value) for name, value in re.findall(r"(\w+)=(\d+\.\d+)", output)}
    assert figures["accuracy"] > 0.9
    assert figures["psnr_after"] > figures["psnr_before"] + 0.3
    assert figures["training_accuracy"] > 0.9
