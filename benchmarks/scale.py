"""Time and memory of the datasets at ImageNet's size and at a tenth of it.

python benchmarks/scale.py [--files N] [--rows N] [--scratch FOLDER]

Every figure comes from a new process, with the file system's cache warm. The images are hard
links to a one-pixel file, so the scratch folder needs inodes for the folders only.
"""

import argparse
import gc
import multiprocessing
import os
import resource
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import psutil
import torchvision
from PIL import Image
from rich.console import Console
from rich.table import Table
from torch.utils.data import DataLoader

from hvd_data import ImageFolder, ImageTable, Loader

FILES_PER_CLASS = 1280
BATCH = 512


def image_name(number):
    folder = f"n{number // FILES_PER_CLASS:08}"
    return f"{folder}/{folder}_{number % FILES_PER_CLASS}.JPEG"


def write_tree(root, files):
    for number in range(files):
        path = root / image_name(number)
        if number % FILES_PER_CLASS == 0:
            path.parent.mkdir(parents=True)
            Image.new("RGB", (1, 1)).save(path, "PPM")
            original = path
        else:
            os.link(original, path)
    return root


def write_table(path, rows):
    with open(path, "w") as file:
        file.write("path,label\n")
        file.writelines(f"{image_name(row)},class{row % 1000}\n" for row in range(rows))
    return path


def build(make):
    """Samples, seconds, CPU seconds, megabytes held, and megabytes at the peak."""
    process = psutil.Process()
    resident = process.memory_info().rss
    started, cpu_started = time.perf_counter(), time.process_time()
    dataset = make()
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu_started
    gc.collect()
    held = process.memory_info().rss - resident
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - resident
    return len(dataset), seconds, cpu, held / 1e6, max(peak, held) / 1e6


def worker_growth(ours, root):
    """A forked worker's private megabytes after its first batch, halfway, and at the end."""
    options = {"num_workers": 1, "multiprocessing_context": "fork", "collate_fn": len}
    if ours:
        loader = Loader(ImageFolder(root), BATCH, fast=False, **options)
    else:  # decoding has no bearing on what is copied, so torchvision's is spared it
        dataset = torchvision.datasets.ImageFolder(root, loader=str)
        loader = DataLoader(dataset, BATCH, shuffle=True, **options)
    warnings.filterwarnings("ignore", "The loop spent")  # it does nothing but wait
    marks = []
    for step, _ in enumerate(loader):
        if step in (0, len(loader) // 2, len(loader) - 2):
            worker = multiprocessing.active_children()[0]
            marks.append(psutil.Process(worker.pid).memory_full_info().uss / 1e6)
    return len(loader.dataset), *marks


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def add_row(table, name, figures):
    table.add_row(name, f"{figures[0]:,}", *(f"{figure:.2f}" for figure in figures[1:]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1_280_000)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument(
        "--scratch", help="where to write the files (default: the temporary folder)"
    )
    options = parser.parse_args()

    building = Table("dataset", "samples", "s", "CPU s", "held MB", "peak MB")
    workers = Table("worker's private MB", "samples", "first batch", "halfway", "end")
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        for share in (10, 1):
            root = write_tree(Path(scratch, str(share)), options.files // share)
            for name, kind in [
                ("torchvision", torchvision.datasets.ImageFolder),
                ("ImageFolder", ImageFolder),
            ]:
                add_row(building, name, in_new_process(build, partial(kind, root)))
                add_row(workers, name, in_new_process(worker_growth, kind is ImageFolder, root))
            table = write_table(root / "labels.csv", options.rows // share)
            add_row(building, "ImageTable", in_new_process(build, partial(ImageTable, table)))
    Console().print(building, workers)


if __name__ == "__main__":
    main()
