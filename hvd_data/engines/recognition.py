"""What the core can do for a dataset, as it stands now."""

from dataclasses import dataclass, field, replace
from typing import Any

from hvd_data.datasets.composition import ingredients_of, innermost_datasets
from hvd_data.datasets.ingredients import Ingredients
from hvd_data.native import core
from hvd_data.native.program import Shape
from hvd_data.vision.compiler.calls import Caller
from hvd_data.vision.compiler.compiled import Compiled
from hvd_data.vision.compiler.cures import cure_for_dataset
from hvd_data.vision.compiler.obstacles import Unrecognised
from hvd_data.vision.compiler.pipelines import Obstacle, Pipeline, recognise
from hvd_data.vision.compiler.self_check import SelfChecks
from hvd_data.vision.compiler.stages import Stages


@dataclass(frozen=True)
class Hindrance:
    reason: str
    cure: str = ""


@dataclass(frozen=True)
class Part:
    """One innermost dataset. It has a pipeline if the core can do all of its transform."""

    ingredients: Ingredients
    pipeline: Pipeline | None
    shapes: list[Shape] | None = None  # of the outputs, where they seem not to depend on the image
    plan: tuple[tuple[bool, str], ...] = ()  # whether each step is native, and its name


@dataclass
class Recognition:
    parts: dict[int, Part] = field(default_factory=dict)  # by the id of their dataset
    hindrance: Hindrance | None = None  # the first thing that the core cannot do

    @property
    def plan(self) -> list[tuple[bool, str]]:
        return [step for part in self.parts.values() for step in part.plan]


def recognise_dataset(dataset: Any, checks: SelfChecks) -> Recognition:
    if (problem := core.problem()) is not None:
        return Recognition(hindrance=Hindrance(problem))
    recognition = Recognition()
    known: dict[Any, tuple[Part, Hindrance | None]] = {}  # many parts may share a transform
    transforms = []
    for inner in innermost_datasets(dataset):
        ingredients = ingredients_of(inner)
        if isinstance(ingredients, str):
            hindrance: Hindrance | None = Hindrance(ingredients, _cure_for_dataset(inner))
        else:
            transforms.append(ingredients.transform)  # held, so that no other takes its id
            case = id(transforms[-1]), len(ingredients.sources), ingredients.mask_dtype
            if case not in known:
                known[case] = _recognise_part(ingredients, checks)
            part, hindrance = known[case]
            if any(is_native for is_native, _ in part.plan):
                recognition.parts[id(inner)] = replace(part, ingredients=ingredients)
        recognition.hindrance = recognition.hindrance or hindrance
    return recognition


def _recognise_part(ingredients: Ingredients, checks: SelfChecks) -> tuple[Part, Hindrance | None]:
    transform, sources = ingredients.transform, len(ingredients.sources)
    has_mask = ingredients.mask_dtype is not None
    try:
        pipeline = recognise(transform, sources, ingredients.mask_dtype)
        plan = tuple((True, name) for name in pipeline.names)
        return Part(ingredients, pipeline, checks.shapes_of(pipeline), plan), None
    except Unrecognised as reason:
        hindrance = Hindrance(str(reason), reason.cure if isinstance(reason, Obstacle) else "")
    if transform is None or (sources > 1 and not has_mask):
        return Part(ingredients, None), hindrance
    plan = tuple(Stages(transform, Caller(), checks).plan(with_companions=has_mask))
    return Part(ingredients, None, None, plan), hindrance


def _cure_for_dataset(dataset: Any) -> str:
    for value in getattr(dataset, "__dict__", {}).values():
        if isinstance(value, Compiled):
            return f"Its compiled transform does best when given paths or bytes. {value.explain()}"
    return cure_for_dataset(dataset)
