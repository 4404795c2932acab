"""Batches with equally many images of each of a few classes."""

from collections.abc import Iterator
from typing import Any

from hvd_data.arguments import whole_number
from hvd_data.order.strata import Members, Strata
from hvd_data.samplers.base import RankSampler
from hvd_data.samplers.classes import class_labels


class ClassStratifiedSampler(RankSampler):
    """A batch sampler whose batches hold equally many images of each of a few classes.

    A batch's classes come in the order `a b c a b c`.

    Args:
        data_source: The labels, or a dataset with `target_indices`, `targets` or `labels`.
        world_size: The number of ranks. The default is the job's.
        rank: Whose batches to give. The default is this process's.
        batch_size: The images of each class in one rank's batch.
        classes_per_batch: The classes in one rank's batch.
        epochs: How many times one epoch goes through all the classes.
        seed: Decides the order. It must be the same on every rank.
        unique_classes: Whether the ranks get different classes in a step. Otherwise they get
            different images of the same classes.
    """

    def __init__(
        self,
        data_source: Any,
        world_size: int | None = None,
        rank: int | None = None,
        batch_size: int = 1,
        classes_per_batch: int = 10,
        epochs: int = 1,
        seed: int = 0,
        unique_classes: bool = False,
    ) -> None:
        super().__init__(rank, world_size, seed)
        self.data_source = data_source
        self.batch_size = whole_number("batch_size", batch_size, 1)
        self.classes_per_batch = whole_number("classes_per_batch", classes_per_batch, 1)
        self.unique_classes = unique_classes
        self.set_inner_epochs(epochs)
        self.members = Members(class_labels(data_source))
        self.plan()

    @property
    def world_size(self) -> int:
        return self.world.size

    @property
    def num_classes(self) -> int:
        """The number of classes that have samples."""
        return len(self.members)

    def set_inner_epochs(self, epochs: int) -> None:
        """Make each epoch go through all the classes `epochs` times."""
        self.epochs = whole_number("epochs", epochs, 1)

    @property
    def order_name(self) -> str:
        """Saved states hold it."""
        return (
            f"stratified(seed={self.seed}, classes={self.num_classes}, "
            f"classes_per_batch={self.classes_per_batch}, unique={bool(self.unique_classes)})"
        )

    @property
    def batching(self) -> str:
        return f"{self.batch_size} images a class"

    def plan(self) -> Strata:
        strata = Strata(
            self.members,
            images_per_class=self.batch_size,
            classes_per_batch=self.classes_per_batch,
            unique_classes=self.unique_classes,
            deals=self.epochs,
            seed=self.seed,
            rank=self.rank,
            size=self.world_size,
        )
        if strata.classes_per_step > self.num_classes:
            ranks = f" on each of {self.world_size} ranks" if self.unique_classes else ""
            raise ValueError(
                f"classes_per_batch={self.classes_per_batch}{ranks} needs "
                f"{strata.classes_per_step} classes, but the data has {self.num_classes}. Lower "
                f"classes_per_batch{' or pass unique_classes=False' if ranks else ''}."
            )
        return strata

    def __iter__(self) -> Iterator[list[int]]:
        return (step.indices.tolist() for step in self.plan().steps(self.epoch, 0))

    def __len__(self) -> int:
        return self.plan().step_count(0)
