"""Loaders that versions 0.1 and 0.2 pickled whole."""

from typing import Any

from hvd_data.migrations.relics import Relic

_SCHEDULES = (
    "ForeignSchedule",
    "GroupedSchedule",
    "OwnSchedule",
    "SamplerSchedule",
    "StrataSchedule",
)
_RELICS = {
    "engines.reading": ("SampleReader", "fetch_item"),
    "loader.agreement": ("Agreement",),
    "loader.checkpoints": ("Checkpoints",),
    "loader.engine": ("SampleError",),
    "loader.error_budget": ("ErrorBudget",),
    "loader.finishing_options": ("FinishingOptions",),
    "loader.mixing": ("MixingAlarm",),
    "loader.reading": ("SampleReader", "fetch_item"),
    "loader.record": ("History",),
    "loader.repetition": ("RepetitionAlarm",),
    "loader.schedules": _SCHEDULES,
    "loader.service": ("Service",),
    "loader.substitutes": ("Substitutes",),
    "loader.torch_options": ("Attributes",),
    "loader.upgrading": ("Service",),
    "order.stretches": ("Tail",),
    "samplers.schedules": _SCHEDULES,
}
NAMES: dict[str, dict[str, str | None]] = {
    **{module: dict.fromkeys(names) for module, names in _RELICS.items()},
    "launcher": {"Place": "runtime.launcher"},
    "loader.loader": {"Loader": "integrations.loader"},
    "loader.parts": {"Parts": "migrations.old_loaders"},
    "recipes.deepdeblur": {"Data": "recipes.deblur.data"},
    "world": {"_JobWorld": "runtime.world"},
}

_OPTIONS = (
    *("num_workers", "collate_fn", "pin_memory", "timeout", "worker_init_fn", "prefetch_factor"),
    "persistent_workers",
)
_OTHER_ATTRIBUTES = (
    *("dataset", "batch_size", "drop_last", "sampler", "batch_sampler", "generator", "in_order"),
    *("pin_memory_device", "world", "mode", "seed", "max_errors", "fast", "gather"),
    *(
        "_service",
        "_parts",
        "_attributes",
        "_finishing",
        "_arguments",
        "_dataset_kind",
        "_iterator",
    ),
    *("_DataLoader__initialized", "_DataLoader__multiprocessing_context"),
    "_IterableDataset_len_called",
)


class Parts(Relic):
    gather = None  # which version 0.2 pickled as a bound method


def upgraded(loader: Any, old: dict[str, Any]) -> dict[str, Any]:
    """What `loader/pickling.py` writes, from an old loader's attributes."""
    parts = vars(old.get("_parts") or old["_service"])
    schedule = vars(parts["schedule"])
    cursor = {name.lstrip("_"): value for name, value in vars(parts["cursor"]).items()}
    finishing = old["_finishing"].given if "_finishing" in old else ()
    arguments = {
        **_settings(vars(parts.get("settings") or parts["_settings"]), schedule, old),
        **{name: old[name] for name in (*_OPTIONS, *finishing)},
        "multiprocessing_context": old["_DataLoader__multiprocessing_context"],
        "max_errors": parts["_reader"].max_errors,
        "fast": parts["_fast"],
    }
    if getattr(old.get("_attributes"), "_automatic", None) is not None:
        arguments["num_workers"] = None
    if "_own_epochs" in getattr(old["sampler"], "__dict__", ()):  # the script may hold this view
        vars(old["sampler"])["_loader"] = lambda: loader
    marks = cursor["upcoming"], cursor["stopped"]
    taken = {*_OPTIONS, *_OTHER_ATTRIBUTES, *finishing}
    return {
        "version": 1,
        "arguments": arguments,
        "seed": None,
        "marks": [mark and (mark.epoch, mark.position, mark.ended) for mark in marks],
        "place": (schedule["_rank"], schedule["_size"]) if "_rank" in schedule else None,
        "attributes": {name: value for name, value in old.items() if name not in taken},
    }


def _settings(
    given: dict[str, Any], schedule: dict[str, Any], old: dict[str, Any]
) -> dict[str, Any]:
    settings = {name: value for name, value in given.items() if value is not None}
    if old["batch_size"] is None:  # torch's BatchSampler was kept taken apart
        settings.update(
            batch_sampler=old["batch_sampler"], sampler=None, batch_size=1, drop_last=False
        )
    elif not schedule.get("batch_is_global"):  # the script may have changed it
        settings.update(batch_size=schedule["batch_size"], global_batch_size=None)
    if type(schedule.get("order")).__name__ == "BlockOrder":
        settings["shuffle"] = "blocks"
    return settings
