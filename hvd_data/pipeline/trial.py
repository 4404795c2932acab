"""Reading a few samples for `explain()`. A fork does it, so that the dataset stays as it is."""

import json
import os
import select
import signal
from collections import Counter
from typing import Any

import torch

from hvd_data.pipeline.native_reading import NativeReading
from hvd_data.runtime.forking import broken_by_a_fork, file_offsets, reopen_files
from hvd_data.seeding import seed_generators
from hvd_data.vision.compiler.self_check import SelfChecks
from hvd_data.vision.compiler.tally import Tally, tallying, timed

REST = "other Python code"
_SAMPLES = 6
_PATIENCE = 5  # seconds


def try_a_few_samples(dataset: Any, checks: SelfChecks) -> Tally | None:
    """Of an average sample in a later epoch. None if they cannot be read so, or not soon."""
    if not hasattr(dataset, "__len__") or broken_by_a_fork(dataset) is not None:
        return None
    offsets = file_offsets(dataset)
    reading, writing = os.pipe()
    with open(reading, "rb") as answers:
        with open(writing, "wb", buffering=0) as answer:
            if (child := os.fork()) == 0:
                try:
                    reopen_files(offsets)
                    tally = _tally(dataset, checks)
                    answer.write(json.dumps([tally.native, tally.seconds]).encode())
                finally:
                    os._exit(0)
        try:
            waiting = select.poll()
            waiting.register(answers, select.POLLIN)
            text = answers.read1(1 << 16) if waiting.poll(1000 * _PATIENCE) else b""
        finally:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    if not text.endswith(b"]"):
        return None
    native, seconds = json.loads(text)
    return Tally(native, Counter(seconds))


def _tally(dataset: Any, checks: SelfChecks) -> Tally:
    torch.set_num_threads(1)
    native, length = NativeReading(checks), len(dataset)
    indices = sorted({length * number // _SAMPLES for number in range(_SAMPLES)})

    def read() -> None:
        with native.reading(dataset):
            for index in indices:
                seed_generators(index)
                native.read(dataset, index)

    read()  # the first time also compiles, and makes seek tables
    with tallying() as tally:
        timed(REST, read)
    return Tally(
        tally.native, Counter({key: one / len(indices) for key, one in tally.seconds.items()})
    )
