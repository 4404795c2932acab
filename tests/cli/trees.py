"""Small image trees, and a way to run a command on them."""

import json
import zlib

import numpy as np
from PIL import Image

from hvd_data.cli.main import main


def write_images(root, *names, size=(24, 20)):
    """Noise that differs from file to file."""
    for name in names:
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(zlib.crc32(name.encode()))
        Image.fromarray(noise.integers(0, 256, (size[1], size[0], 3), np.uint8)).save(path)
    return root


def run_json(capsys, *words):
    status = main([*map(str, words), "--json"])
    return status, json.loads(capsys.readouterr().out)


def refusal(capsys, *words):
    """The one line with which the command refuses."""
    assert main(list(map(str, words))) == 2
    out, err = capsys.readouterr()
    assert out == ""
    assert err.count("hvd-data: error: ") == 1
    return err.splitlines()[-1]
