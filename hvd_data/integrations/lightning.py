"""Lightning's `Trainer` and Fabric set a sampler's epoch from counts of their own.

Those counts are wrong for a loader that is resumed or cycled, so a training loader keeps its own.
The private names that are read here are pinned by tests/integrations.
"""

import functools
import inspect
import math
from typing import Any

from hvd_data.loader.cursor import Mark
from hvd_data.loader.epochs import Epochs
from hvd_data.order.plan import ceil_div, known_step_count

_DEPTH = 8  # frames between Lightning's loop and the loader


class SamplerEpochs:
    """One loader's answer to `sampler.set_epoch`."""

    def __init__(self) -> None:
        self._has_resumed = False
        self._is_cut_short = False  # Lightning will end this epoch before the loader's is over

    def __call__(self, epochs: Epochs, epoch: int) -> None:
        caller = _lightning_caller() if epochs.settings.training else None
        if caller is None:
            epochs.set_epoch_through_sampler(epoch)
        elif hasattr(caller, "epoch_loop"):
            self._begin_an_epoch(epochs, epoch, caller)
        else:  # Fabric counts passes from 0 in every run
            epochs.cursor.is_chosen = True

    def _begin_an_epoch(self, epochs: Epochs, epoch: int, fit_loop: Any) -> None:
        cursor, steps = epochs.cursor, known_step_count(epochs.plan())
        if steps and fit_loop._combined_loader._mode == "max_size_cycle":
            # A shorter loader is gone through several times in each of Lightning's epochs.
            is_endless = math.isinf(fit_loop.max_batches)
            epoch *= 1 if is_endless else ceil_div(fit_loop.max_batches, steps)
        if (running := cursor.running) is not None:
            cursor.ask(running)  # a Trainer never peeks, so even a single batch counts
        _load_what_was_passed_over(epochs, epoch, fit_loop)
        mark, was_cut_short, self._is_cut_short = cursor.mark, self._is_cut_short, False
        if cursor.is_just_loaded:
            self._has_resumed = True
            self._resume(epochs, epoch, fit_loop, sets_the_length=steps == fit_loop.max_batches)
        elif was_cut_short and not mark.ended:
            cursor.load(mark)
        else:
            if running is not None:  # Lightning's old iterator may live on until it is collected
                cursor.leave(running)
            own = mark.epoch + (mark.position > 0)
            epochs.set_epoch(own if self._has_resumed else max(own, epoch))

    def _resume(self, epochs: Epochs, epoch: int, fit_loop: Any, sets_the_length: bool) -> None:
        cursor, progress = epochs.cursor, fit_loop.epoch_loop.batch_progress
        mark, steps = cursor.next, fit_loop.max_batches
        is_over = mark.ended if sets_the_length else progress.is_last_batch and mark.position
        if is_over and (epoch > mark.epoch or not sets_the_length):
            cursor.load(Mark(mark.epoch + 1))
        # The steps of this epoch that Lightning takes to be done.
        done = progress.current.ready if fit_loop.restarting else 0
        if done >= steps and fit_loop.epoch_loop.restarted_on_train_batch_end:
            done = 0
        left = epochs.plan().step_count(cursor.next.position) if sets_the_length else 1
        self._is_cut_short = not cursor.next.ended and done + left > steps
        if self._is_cut_short:
            _refuse_to_lose_an_epoch(fit_loop, done, left)


def _load_what_was_passed_over(epochs: Epochs, epoch: int, fit_loop: Any) -> None:
    """Once it has resumed on an epoch's last batch, Lightning takes its later checkpoints for ones
    from an epoch's end, and loads no loader's state from them."""
    stateful = [one for one in fit_loop._combined_loader.flattened if hasattr(one, "state_dict")]
    for loader, state in zip(stateful, fit_loop._combined_loader_states_to_load, strict=False):
        is_ours = getattr(loader, "_epochs", None) is epochs and not epochs.cursor.is_chosen
        if is_ours and state["epoch"] >= epoch and state["position"]:
            epochs.load(state)


def _refuse_to_lose_an_epoch(fit_loop: Any, done: int, left: int) -> None:
    """The loader goes on in Lightning's next epoch, so only `max_epochs` can cost steps."""
    trainer = fit_loop.trainer
    if trainer.max_epochs in (None, -1):
        return
    whole_epochs = trainer.max_epochs - fit_loop.epoch_progress.current.processed - 1
    wanted = (trainer.max_steps - trainer.global_step) * trainer.accumulate_grad_batches
    if trainer.max_steps == -1 or wanted > left + (whole_epochs - 1) * fit_loop.max_batches:
        raise ValueError(
            f"Lightning takes {done} of this epoch's {fit_loop.max_batches} steps to be done, "
            f"while the loader has {left} left, so with max_epochs={trainer.max_epochs} the run "
            "would end without some of its data. That happens with another global batch size, and "
            "with some checkpoints from an epoch's end. Keep the loader's global_batch_size and "
            "resume from a checkpoint of every_n_train_steps, or stop by max_steps alone."
        )


def only_seeds(worker_init_fn: Any) -> bool:
    """Whether it is Lightning's, which `seed_everything(workers=True)` gives to every loader."""
    function = worker_init_fn.func if isinstance(worker_init_fn, functools.partial) else None
    module, name = (getattr(function, part, "") for part in ("__module__", "__name__"))
    return name == "pl_worker_init_function" and module.startswith("lightning")


def _lightning_caller() -> Any:
    """The fit loop or Fabric's wrapper that is setting the epoch. Neither leaves a mark on a
    loader, so the stack has to tell: once an epoch."""
    frame = inspect.currentframe()
    for _ in range(_DEPTH):
        if frame is None or frame.f_back is None:
            break
        if frame.f_code.co_name == "_set_sampler_epoch":
            return frame.f_back.f_locals.get("self")
        frame = frame.f_back
    return None
