"""The compiled core's own decoders against libjpeg-turbo and libpng, on whole images.

    HVD_DATA_CORPUS=... python benchmarks/decoders.py

Each figure is one thread's CPU time from a file to RGB bytes: the least of five rounds.
"""

import os
import time
from pathlib import Path

import numpy as np
from PIL import Image, features
from torchvision import io, transforms

from hvd_data.native import core
from hvd_data.native.inputs import InFiles, Inputs
from hvd_data.native.request import Renderer, Rendering, Request
from hvd_data.storage.packed import PackedStrings
from hvd_data.vision.compiler.pipelines import recognise
from hvd_data.vision.decoding.pictures import MAX_PIXELS


def decoders(paths):
    files = Inputs(InFiles(b"", PackedStrings(paths), np.arange(len(paths))), "ignore", MAX_PIXELS)
    program = recognise(transforms.PILToTensor()).program
    request, renderer = Request(program, np.zeros((len(paths), 3))).read_from([files]), Renderer()

    def ours(slot, vector_bits):
        core.library().hvd_limit_vectors(vector_bits)
        assert isinstance(renderer.render(request, slot), Rendering), paths[slot]

    return {
        "core": lambda slot: ours(slot, 512),
        "core, up to AVX2": lambda slot: ours(slot, 256),
        "core, portable code": lambda slot: ours(slot, 0),
        "Pillow": lambda slot: Image.open(paths[slot]).load(),
        "torchvision.io": lambda slot: io.read_image(paths[slot], io.ImageReadMode.RGB),
    }


def milliseconds(decode, count):
    started = time.thread_time()
    for slot in range(count):
        decode(slot)
    return (time.thread_time() - started) / count * 1e3


if __name__ == "__main__":
    corpus = Path(os.environ["HVD_DATA_CORPUS"])
    print(f"core: {core.features()}; Pillow's libjpeg-turbo: {features.version('libjpeg_turbo')}")
    for pattern in ("photos/*", "pairs/**/*.png"):
        paths = sorted(map(str, corpus.glob(pattern)))
        for name, decode in decoders(paths).items():
            least = min(milliseconds(decode, len(paths)) for _ in range(5))
            print(f"{pattern:16} {name:20} {least:6.2f} ms")
