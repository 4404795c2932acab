"""Whether the core's threads can read a dataset by themselves, as it stands now."""

from dataclasses import dataclass, field, replace
from typing import Any

from PIL import Image
from torch.utils.data import default_collate

from hvd_data.datasets.composed.walk import ingredients_of, innermost_datasets
from hvd_data.datasets.ingredients import Ingredients
from hvd_data.native import core
from hvd_data.native.program import Program, Shape
from hvd_data.vision.compiler.cures import cure_for_dataset
from hvd_data.vision.compiler.obstacles import Unrecognised
from hvd_data.vision.compiler.pipelines import Obstacle, recognise
from hvd_data.vision.compiler.self_check import SelfChecks
from hvd_data.vision.compiler.steps import unwrapped
from hvd_data.vision.transforms.albumentations import is_albumentations


@dataclass(frozen=True)
class Hindrance:
    """What keeps a loader off the fast path."""

    reason: str
    cure: str = ""


SWITCHED_OFF = Hindrance("fast=False")


@dataclass(frozen=True)
class NativeDataset:
    """An innermost dataset, all of whose transform `program` does."""

    ingredients: Ingredients
    program: Program
    shapes: list[Shape] | None  # of the outputs, where they seem not to depend on the image
    has_own_generators: bool  # whether the transform draws from those, and not the global ones


@dataclass
class Recognition:
    """Without a hindrance, `datasets` has every innermost one, and their results collate."""

    datasets: dict[int, NativeDataset] = field(default_factory=dict)  # by their id
    hindrance: Hindrance | None = None  # the first one found


def recognise_dataset(dataset: Any, checks: SelfChecks) -> Recognition:
    if (problem := core.problem()) is not None:
        return Recognition(hindrance=Hindrance(problem))
    datasets, hindrance = {}, None
    known: dict[Any, NativeDataset | Hindrance] = {}  # many datasets may share a transform
    transforms = []
    for inner in innermost_datasets(dataset):
        ingredients = ingredients_of(inner)
        if isinstance(ingredients, str):
            hindrance = hindrance or Hindrance(ingredients, cure_for_dataset(inner))
            continue
        transforms.append(ingredients.transform)  # held, so that no other takes its id
        case = id(transforms[-1]), len(ingredients.sources), ingredients.mask_dtype
        if case not in known:
            known[case] = _native(ingredients, checks)
        if isinstance(found := known[case], Hindrance):
            hindrance = hindrance or found
        else:
            datasets[id(inner)] = replace(found, ingredients=ingredients)
    return Recognition(datasets, hindrance or _hindrance_in_results(list(datasets.values())))


def hindrance_in_options(collate_fn: Any, worker_init_fn: Any) -> Hindrance | None:
    if collate_fn not in (None, default_collate):
        cure = "If it only changes the collated batch, pass that change as batch_transform=."
        return Hindrance("there is a collate_fn", cure)
    if worker_init_fn is not None:
        cure = "If it only seeds the workers, remove it: the loader seeds each sample."
        return Hindrance("there is a worker_init_fn", cure)
    return None


def _native(ingredients: Ingredients, checks: SelfChecks) -> NativeDataset | Hindrance:
    try:
        sources = len(ingredients.sources)
        pipeline = recognise(ingredients.transform, sources, ingredients.mask_dtype)
        is_own = is_albumentations(unwrapped(ingredients.transform))
        return NativeDataset(ingredients, pipeline.program, checks.shapes_of(pipeline), is_own)
    except Unrecognised as reason:
        return Hindrance(str(reason), reason.cure if isinstance(reason, Obstacle) else "")


def _hindrance_in_results(datasets: list[NativeDataset]) -> Hindrance | None:
    results = set()
    for one in datasets:
        if any(form.kind is Image.Image for form in one.program.forms):
            return Hindrance("the transform does not end in a tensor", "Add ToTensor() to it.")
        forms = tuple((form.dtype, form.channels) for form in one.program.forms)
        results.add((forms, one.program.packaging, type(one.ingredients).leading))
    if len(results) > 1:
        cure = "End their transforms with the same conversion."
        return Hindrance("the parts of the ConcatDataset give different types", cure)
    return None
