"""What the core can do for a dataset, as it stands now."""

from dataclasses import dataclass
from typing import Any

import torch

from hvd_data.compiler.pipelines import Pipeline
from hvd_data.compiler.self_check import self_check
from hvd_data.compiler.translations import Unrecognised
from hvd_data.engines.datasets import find_origin
from hvd_data.engines.origins import Origin
from hvd_data.native import core
from hvd_data.native.program import Shape


@dataclass(frozen=True)
class Recognition:
    origin: Origin
    pipeline: Pipeline
    shapes: list[Shape] | None  # of the outputs, where they seem not to depend on the image


class Recogniser:
    """Cheap to ask again: it repeats the self-check only for a program that has changed."""

    def __init__(self) -> None:
        self._checked: tuple[Any, list[Shape] | None] | None = None

    def recognise(self, dataset: Any) -> Recognition | str:
        """A string says what is in the way."""
        if (problem := core.problem()) is not None:
            return problem
        try:
            origin = find_origin(dataset)
            pipeline = origin.pipeline()
            # torch's defaults decide how, and from which generator, the transforms draw.
            blank = torch.empty(0)
            case = pipeline.program, blank.dtype, blank.device
            if self._checked is None or self._checked[0] != case:
                self._checked = case, self_check(pipeline)
        except Unrecognised as obstacle:
            return str(obstacle)
        return Recognition(origin, pipeline, self._checked[1])
