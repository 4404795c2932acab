"""albumentations 2 draws from generators of its own, which a sample's seed must reach too."""

import os
import random
import sys
from typing import Any

import numpy as np
import torch

from hvd_data.engines.contents import reachable
from hvd_data.engines.reading import Fetch
from hvd_data.order.keys import Purpose, derive


class SeedingPipelines:
    """A fetch that first reseeds the dataset's pipelines, from the seed that torch was just given.

    Each worker looks for them once, since a `worker_init_fn` may have made them.
    """

    def __init__(self, fetch: Fetch) -> None:
        self._fetch = fetch
        self._found: tuple[int, list[Any]] | None = None  # by which process, and what

    def __call__(self, dataset: Any, index: int) -> Any:
        if self._found is None or self._found[0] != os.getpid():
            self._found = os.getpid(), _pipelines(dataset)
        if pipelines := self._found[1]:
            key = derive(Purpose.PIPELINE, torch.initial_seed())
            generators = np.random.default_rng(key), random.Random(key)
            for pipeline in pipelines:
                if pipeline.py_random is not generators[1]:  # or the one around it has passed it on
                    pipeline.set_random_state(*generators)
        return self._fetch(dataset, index)


def _pipelines(dataset: Any) -> list[Any]:
    library = sys.modules.get("albumentations")
    if library is None or not hasattr(library.BasicTransform, "set_random_state"):
        return []  # older versions draw from the global generators
    kinds = library.BaseCompose, library.BasicTransform
    return [value for value in reachable(dataset) if issubclass(type(value), kinds)]
