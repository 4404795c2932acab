"""Compare the CPU time of a Loader and of a DataLoader on samples that cost microseconds.

example: python -m benchmarks.cheap --batch-size 256
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, TensorDataset

from hvd_data import Advice, Loader

_SAMPLES, _TOKENS, _ROUNDS = 20_000, 128, 15


class Windows(Dataset[tuple[torch.Tensor, torch.Tensor]]):
    """A language model's inputs and targets, from a file of tokens."""

    def __init__(self, path: Path) -> None:
        self.tokens = np.memmap(path, dtype=np.uint16, mode="r")

    def __len__(self) -> int:
        return len(self.tokens) // _TOKENS - 1

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        start = index * _TOKENS
        window = torch.from_numpy(self.tokens[start : start + _TOKENS + 1].astype(np.int64))
        return window[:-1], window[1:]


def cheap_datasets(folder: Path) -> dict[str, Any]:
    tokens = np.random.default_rng(0).integers(50_000, size=(_SAMPLES, _TOKENS), dtype=np.uint16)
    tokens.tofile(folder / "tokens")
    rows = datasets.Dataset.from_dict({"input_ids": tokens.astype(np.int64)})
    return {
        "A `TensorDataset`": TensorDataset(torch.rand(_SAMPLES, 32), torch.arange(_SAMPLES)),
        "Tokenised Hugging Face rows": rows.with_format("torch"),
        "Windows of a memmap": Windows(folder / "tokens"),
    }


def microseconds_a_sample(loader: Iterable[Any]) -> float:
    began = time.process_time()
    for _ in loader:
        pass
    return (time.process_time() - began) / _SAMPLES * 1e6


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cheap", description=__doc__)
    parser.add_argument("--batch-size", type=int, default=64)
    batch_size = parser.parse_args().batch_size
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", Advice)  # that this loop does nothing but wait
    print("| dataset | `DataLoader`, µs | `Loader`, µs | ratio |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for name, dataset in cheap_datasets(Path(folder)).items():
            pair = [kind(dataset, batch_size, True, num_workers=0) for kind in (DataLoader, Loader)]
            rounds = [list(map(microseconds_a_sample, pair)) for _ in range(_ROUNDS)]
            stock, ours = np.median(rounds, axis=0)
            print(f"| {name} | {stock:.1f} | {ours:.1f} | {ours / stock:.2f} |")


if __name__ == "__main__":
    main()
