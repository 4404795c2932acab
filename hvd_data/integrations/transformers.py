"""transformers' `Trainer`, on this package's loaders.

The private methods that are overridden or called here are pinned by tests/integrations.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch.utils.data import IterableDataset, RandomSampler, SequentialSampler

from hvd_data.integrations.loader import Loader
from hvd_data.loader.loader import latest_record
from hvd_data.order.strided import StridedPlan
from hvd_data.runtime.world import job_world
from hvd_data.samplers.sharing import sharded

try:
    import transformers
    from accelerate.utils import gather_object, recursively_apply
except ImportError as error:
    raise ImportError(
        f"This Trainer needs {error.name}: pip install 'hvd_data[transformers]'"
    ) from error

__all__ = ["Trainer"]

STATE_FILE = "hvd_data_loader.pt"
_GO_ON_ANYWAY = "or pass ignore_data_skip=True to begin that epoch again."


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """Takes the arguments of transformers' own. Each checkpoint holds the loader's state.

    `get_train_dataloader` and the like may be overridden to return any `Loader`.
    """

    compute_metrics: Any
    _train_loader: Any = None

    def set_initial_training_values(self, args: Any, dataloader: Any) -> Any:
        self._train_loader = dataloader
        return super().set_initial_training_values(args, dataloader)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if isinstance(dataloader, Loader):
            return dataloader  # it has loaded its state
        return super().get_resumed_dataloader(dataloader, num_batches)

    def evaluation_loop(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(dataloader, Loader):
            return super().evaluation_loop(dataloader, *args, **kwargs)
        evaluation, metrics = _Evaluation(dataloader, self.args.world_size), self.compute_metrics
        self.gather_function = evaluation.gathered
        if metrics is not None and self.args.batch_eval_metrics:
            self.compute_metrics = evaluation.knowing_the_end(metrics)
        try:
            return super().evaluation_loop(evaluation, *args, **kwargs)
        finally:
            self.compute_metrics = metrics

    def _get_dataloader(
        self,
        dataset: Any,
        description: str,
        batch_size: int,
        sampler_fn: Any = None,
        is_training: bool = False,
        dataloader_key: str | None = None,
    ) -> Loader[Any]:
        args, collate_fn = self.args, self.data_collator
        self._check_the_job()
        if any(kind.__module__ == "datasets.arrow_dataset" for kind in type(dataset).__mro__):
            dataset = self._remove_unused_columns(dataset, description=description)
        else:
            collate_fn = self._get_collator_with_removed_columns(collate_fn, description)
        build = partial(
            Loader,
            dataset,
            collate_fn=collate_fn,
            num_workers=args.dataloader_num_workers,
            pin_memory=args.dataloader_pin_memory,
            persistent_workers=args.dataloader_persistent_workers,
            multiprocessing_context=args.dataloader_multiprocessing_context,
            prefetch_factor=args.dataloader_prefetch_factor,
            seed=args.seed if args.data_seed is None else args.data_seed,
        )
        if not is_training:
            loader = build(batch_size, mode="val", shard=True)
            return (
                loader
                if _has_equal_steps(loader)
                else build(batch_size, mode="val", shard=True, pad=True)
            )
        sampler = None if isinstance(dataset, IterableDataset) else sampler_fn(dataset)
        build = partial(build, mode="train")
        if type(sampler).__name__ == "BatchRebalanceSampler":  # which knows its rank
            return build(batch_sampler=sampler)
        build = partial(build, batch_size, drop_last=args.dataloader_drop_last)
        if sampler is None or type(sampler) is SequentialSampler:
            return build(shuffle=False)
        is_plain = type(sampler) is RandomSampler and not sampler.replacement
        return (
            build()
            if is_plain and len(sampler) == len(dataset)
            else build(sampler=sharded(sampler))
        )

    def _init_training_state(
        self, max_steps: int, updates_per_epoch: int, epochs: int, checkpoint: Any, trial: Any
    ) -> tuple[int, int]:
        """The epoch and step to go on from."""
        place: tuple[int, int] = super()._init_training_state(
            max_steps, updates_per_epoch, epochs, checkpoint, trial
        )
        loader = self._train_loader
        if not isinstance(loader, Loader) or checkpoint is None or self.args.ignore_data_skip:
            return place
        if not os.path.isfile(path := os.path.join(checkpoint, STATE_FILE)):
            if place[1]:
                raise ValueError(
                    f"{checkpoint} is from the middle of an epoch and has no {STATE_FILE}, so it "
                    "is unknown which samples are left. Resume from an epoch's end, "
                    + _GO_ON_ANYWAY
                )
            return place
        state = torch.load(path, weights_only=True)
        loader.load_state_dict(state)
        own = (loader.epoch + 1, 0) if state["ended"] else (loader.epoch, loader.step)
        if own != place and transformers.trainer_utils.has_length(loader):
            raise ValueError(
                f"The Loader stopped at step {own[1]} of epoch {own[0]}, which the Trainer's "
                f"{self.state.global_step} updates make step {place[1]} of epoch {place[0]}. Keep "
                f"the batch size times the processes times the accumulation, {_GO_ON_ANYWAY}"
            )
        return own

    def _save_rng_state(self, output_dir: str) -> None:
        """Before the checkpoint is complete, so that none lacks the loader's state."""
        super()._save_rng_state(output_dir)
        if isinstance(self._train_loader, Loader) and self.args.should_save:
            torch.save(self._train_loader.state_dict(), os.path.join(output_dir, STATE_FILE))

    def _check_the_job(self) -> None:
        if (sharing := self.get_tp_size() * self.get_cp_size() * self.get_sp_size()) > 1:
            raise ValueError(
                f"{sharing} processes share each batch in this job, and a Loader gives each its "
                "own. Use transformers' Trainer for tensor, context or sequence parallelism."
            )
        if (size := job_world().size) != self.args.world_size:
            raise ValueError(
                f"The job has {size} ranks, but the Trainer sees {self.args.world_size} and would "
                'not join their gradients. Launch with torchrun (on CPUs, ddp_backend="gloo").'
            )


class _Evaluation:
    """A loader as the evaluation loop sees it, which gathers each step's results."""

    def __init__(self, loader: Loader[Any], processes: int) -> None:
        self._loader, self.dataset = loader, loader.dataset
        self._is_shared = loader._epochs.schedule.world.size > 1
        if loader.mode == "train":
            raise ValueError('A Loader for evaluation needs mode="val", or its order is shuffled')
        if self._is_shared and not _has_equal_steps(loader):
            raise ValueError(
                f"The Trainer gathers in every step, and this Loader's {processes} shards may "
                "differ by one. Pass pad=True: the padding is left out of the results."
            )

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._loader)

    def gathered(self, results: Any) -> Any:
        """The step's results from all ranks, in the order of the data and without padding."""
        step = self._step()
        genuine = len(step.indices) - step.padding

        def joined(tensor: torch.Tensor) -> torch.Tensor:
            own = (tensor if tensor.ndim else tensor[None])[:genuine]
            if not self._is_shared:
                return own
            parts = gather_object([(step.positions[: len(own)], own.detach().cpu().clone())])
            order = torch.cat([torch.from_numpy(positions) for positions, _ in parts]).argsort()
            return torch.cat([part for _, part in parts])[order].to(tensor.device)

        return recursively_apply(joined, results)

    def knowing_the_end(self, metrics: Callable[..., Any]) -> Callable[..., Any]:
        """The loop asks accelerate whether a step is the last, and that knows only its own."""
        if isinstance(self.dataset, IterableDataset):
            raise ValueError("batch_eval_metrics must know the last step, which a stream hides")
        last = len(self._loader) - 1
        return lambda results, compute_result: metrics(
            results, compute_result=self._step().number == last
        )

    def _step(self) -> Any:
        record = latest_record(self._loader._epochs)
        assert record is not None
        return record.last_step


def _has_equal_steps(loader: Loader[Any]) -> bool:
    epochs = loader._epochs
    if epochs.settings.fills_slots or epochs.schedule.world.size == 1:
        return True
    plan = epochs.plan()
    return isinstance(plan, StridedPlan) and plan.has_equal_steps(0) and not loader.max_errors
