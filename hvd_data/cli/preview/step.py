"""Playing each rank of a job, for one step."""

import argparse
from typing import Any

import numpy as np

from hvd_data.cli.command import CommandError
from hvd_data.cli.preview.pictures import pictures, with_overlay
from hvd_data.cli.preview.sheet import Tile
from hvd_data.datasets.base import ImageDataset, PairDataset
from hvd_data.datasets.ingredients import DatasetWrapper
from hvd_data.integrations.loader import Loader
from hvd_data.runtime.world import World


class Tiles(DatasetWrapper):
    """The dataset's samples, as tiles. The loader seeds each as it would seed the sample."""

    def __init__(self, dataset: ImageDataset | PairDataset) -> None:
        self.dataset = dataset
        self.fingerprint = dataset.fingerprint

    def sample_path(self, index: int) -> str:
        return str(self.dataset.sample_path(index))

    def ingredients(self) -> str:
        return "its samples are tiles"

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Tile:
        dataset, path = self.dataset, self.sample_path(index)
        try:
            sample = dataset[index]
        except OSError:
            raise
        except Exception as error:
            raise CommandError(
                f"the transform raised {type(error).__name__} on {path}: {error}"
            ) from error
        if isinstance(dataset, PairDataset):
            return Tile(int(index), path, None, pictures(sample, dataset.transform))
        if dataset.ingredients().mask_dtype is not None:
            classes = ", ".join(map(str, np.unique(np.asarray(sample[1]))))
            return Tile(
                int(index), path, classes, with_overlay(sample[0], sample[1], dataset.transform)
            )
        image, *labels = sample
        label = _spelled(labels[0], dataset) if labels else None
        return Tile(int(index), path, label, pictures(image, dataset.transform))


def _spelled(label: Any, dataset: Any) -> str:
    """A class's name, or a table's row of values."""
    if isinstance(label, int):
        classes = getattr(dataset, "classes", ())
        return str(classes[label] if 0 <= label < len(classes) else label)
    if not hasattr(dataset, "label_columns"):
        return str(label)
    values = dict(zip(dataset.label_columns, label.tolist(), strict=True))
    if set(values.values()) <= {-1, 0, 1}:
        return ", ".join(str(name) for name, value in values.items() if value > 0) or "none"
    return ", ".join(f"{name}={value:g}" for name, value in values.items())


def read_step(
    dataset: ImageDataset | PairDataset, arguments: argparse.Namespace
) -> tuple[list[list[Tile]], int]:
    """Each rank's samples at the chosen step, and the number of steps in an epoch."""
    ranks = []
    for rank in range(arguments.ranks):
        loader = Loader(
            Tiles(dataset),
            arguments.batch_size,
            seed=arguments.seed,
            num_workers=0,
            world=World(rank, arguments.ranks),
            collate_fn=list,
        )
        if arguments.step >= len(loader):
            raise CommandError(
                f"--step {arguments.step} is past the end: with {arguments.ranks} ranks and "
                f"batches of {arguments.batch_size}, an epoch has steps 0 to {len(loader) - 1}"
            )
        loader.set_epoch(arguments.epoch)
        position = arguments.step * arguments.batch_size * arguments.ranks
        loader.load_state_dict({**loader.state_dict(), "position": position})
        try:
            ranks.append(next(iter(loader)))
        except (CommandError, OSError) as error:
            # The loader adds advice on arguments that this command does not have.
            raise CommandError(error.__cause__ or error) from error
    return ranks, len(loader)
