"""Refusing what accelerate and the stock `Trainer` would silently get wrong with a `Loader`.

Neither leaves a mark on a loader, so the caller has to tell.
"""

from types import FrameType
from typing import Any, NoReturn

from hvd_data.runtime.world import job_world

_OUR_TRAINER = "With transformers, use hvd_data.integrations.transformers.Trainer."


def refuse_to_be_prepared() -> NoReturn:
    raise TypeError(
        "accelerate's prepare() would replace this Loader with a stock DataLoader, and shard "
        "its shard again. Leave the loader out of prepare(), and call "
        "`accelerator.register_for_checkpointing(loader)`. Use loader.gather() in place of "
        "gather_for_metrics(), and move the batches to accelerator.device."
    )


def check_reader_of_arguments(caller: FrameType) -> None:
    if caller.f_globals.get("__name__") == "accelerate.data_loader":
        raise TypeError(
            "accelerate's skip_first_batches() would replace this Loader with a stock DataLoader, "
            "which knows neither its epoch nor its seeds. Resume with loader.load_state_dict(). "
            + _OUR_TRAINER
        )


def check_loop(loader: Any, caller: FrameType) -> None:
    place = caller.f_globals.get("__name__"), caller.f_code.co_name
    if place != ("transformers.trainer", "evaluation_loop"):
        return
    if job_world(communicates=False).size > 1:
        raise TypeError(
            "transformers' Trainer gathers a Loader's results as if it were accelerate's, so "
            f"they would be repeated or out of order. {_OUR_TRAINER}"
        )
    if loader.mode == "train" and loader._given.shuffles and loader._given.source is None:
        raise ValueError('A Loader for evaluation needs mode="val", or its order is shuffled')
