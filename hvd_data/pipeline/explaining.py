"""`Loader.explain()`: which path a loader takes, and what would make it faster."""

import contextlib
from typing import Any

from hvd_data.datasets.composed.walk import ingredients_of, innermost_datasets
from hvd_data.datasets.encoded import EncodedImages
from hvd_data.native import core
from hvd_data.pipeline.native_reading import staged_datasets
from hvd_data.pipeline.recognition import SWITCHED_OFF, Hindrance, recognise_dataset
from hvd_data.pipeline.trial import REST, try_a_few_samples
from hvd_data.runtime.deadline import Deadline, TimedOut
from hvd_data.vision.compiler.calls import ProgramRunner
from hvd_data.vision.compiler.pipelines import recognise
from hvd_data.vision.compiler.self_check import SelfChecks
from hvd_data.vision.compiler.stages import DECODING, Stages, described
from hvd_data.vision.compiler.steps import flattened
from hvd_data.vision.compiler.tally import CORE, Tally
from hvd_data.vision.decoding.pictures import identify, reduction_for

_STEPS_NAMED = 3
_PICTURES_TRIED = 3
_PATIENCE = 2  # seconds


def explain(dataset: Any, hindrance: Hindrance | None, workers: int, checks: SelfChecks) -> str:
    """`workers` counts threads where there is no hindrance."""
    is_native = hindrance is not SWITCHED_OFF and core.problem() is None
    plan = _plan(dataset, checks) if is_native else []
    if hindrance is None:
        sentences = [f"Fast path, with {_count(workers, 'thread')}.", described(plan)]
        return " ".join(filter(None, [*sentences, _advice_on_size(dataset)]))
    costs = ""
    if is_native and (tally := try_a_few_samples(dataset, checks)) and CORE in tally.seconds:
        plan += [(True, name) for name in tally.native]
        plan += [(False, name) for name in tally.seconds if name not in (CORE, REST)]
        costs = _costs(tally)
    has_head = any(step[0] for step in plan if step != DECODING)
    path = "General path with a native head" if has_head else "General path"
    start = f"{path}, with {_count(workers, 'worker')}: {hindrance.reason}."
    sentences = [start, described(plan) if plan else "", costs, hindrance.cure]
    return " ".join(filter(None, [*sentences, _advice_on_size(dataset)]))


def _plan(dataset: Any, checks: SelfChecks) -> list[tuple[bool, str]]:
    """Of the datasets whose files and transforms are known without reading a sample."""
    whole, plan = recognise_dataset(dataset, checks).datasets, []
    for one in {id(one.program): one.ingredients for one in whole.values()}.values():
        names = recognise(one.transform, len(one.sources), one.mask_dtype).names
        plan += [DECODING, *((True, name) for name in names)]
    staged = {id(one.transform): one for key, one in staged_datasets(dataset) if key not in whole}
    for one in staged.values():
        stages = Stages(one.transform, ProgramRunner(), checks)
        plan += [DECODING, *stages.plan(one.mask_dtype is not None)]
    return plan


def _costs(tally: Tally) -> str:
    steps = [name for name, _ in tally.seconds.most_common() if name not in (CORE, REST)]
    named = {name: tally.seconds[name] for name in (CORE, *steps[:_STEPS_NAMED])}
    named[REST] = (total := tally.seconds.total()) - sum(named.values())
    shares = ", ".join(f"{seconds / total:.0%} in {name}" for name, seconds in named.items())
    return f"A sample takes {1e3 * total:,.1f} ms: {shares}."


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _advice_on_size(dataset: Any) -> str:
    """From a few headers of its first part. Empty if `reduce_to` would not help."""
    ingredients = ingredients_of(next(iter(innermost_datasets(dataset)), None))
    if isinstance(ingredients, str):
        return ""
    images, side = ingredients.sources[0], _resized_side(ingredients.transform)
    if not isinstance(images, EncodedImages) or images.reduce_to or not side:
        return ""
    reduce_to = 1 << (2 * side - 1).bit_length()  # twice the side leaves a crop its detail
    with contextlib.suppress(OSError, TimedOut):  # the loader will report it
        size = Deadline(_PATIENCE).run(lambda: _typical_size(images), [])
        if (reduction := reduction_for(size, reduce_to)) > 1:
            return (
                f"Pictures of {size[0]} x {size[1]} are resized to {side}: reduce_to={reduce_to} "
                f"on the dataset would read them at 1/{reduction} of that scale, which is faster."
            )
    return ""


def _resized_side(transform: Any) -> int | None:
    """None if a step before the resize counts in pixels, which reducing would change."""
    for step in flattened(transform):
        name, size = type(step).__name__, getattr(step, "size", None)
        if "Resize" in name and isinstance(size, int | tuple | list):
            return size if isinstance(size, int) else max(size)
        if any(word in name for word in ("Crop", "Pad", "Blur", "Lambda", "function")):
            break
    return None


def _typical_size(images: EncodedImages) -> tuple[int, int]:
    sizes = []
    for number in range(_PICTURES_TRIED):
        with images.source.open(len(images) * number // _PICTURES_TRIED) as file:
            sizes.append(identify(file).size)
    return sorted(sizes, key=min)[_PICTURES_TRIED // 2]
