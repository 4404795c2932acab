"""What the core can do for a dataset, as it stands now."""

from dataclasses import dataclass
from typing import Any

from hvd_data.fast import core
from hvd_data.fast.origins import Origin, find_origin
from hvd_data.fast.pipelines import Pipeline
from hvd_data.fast.program import Program, Shape
from hvd_data.fast.self_check import self_check
from hvd_data.fast.spellings import Unrecognised


@dataclass(frozen=True)
class Recognition:
    origin: Origin
    pipeline: Pipeline
    shapes: list[Shape] | None  # of the outputs, where they seem not to depend on the image


class Recogniser:
    """Cheap to ask again: it repeats the self-check only for a program that has changed."""

    def __init__(self) -> None:
        self._checked: tuple[Program, list[Shape] | None] | None = None

    def recognise(self, dataset: Any) -> Recognition | str:
        """A string says what is in the way."""
        if (problem := core.problem()) is not None:
            return problem
        try:
            origin = find_origin(dataset)
            pipeline = origin.pipeline()
            if self._checked is None or self._checked[0] != pipeline.program:
                self._checked = pipeline.program, self_check(pipeline)
        except Unrecognised as obstacle:
            return str(obstacle)
        return Recognition(origin, pipeline, self._checked[1])
