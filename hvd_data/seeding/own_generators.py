"""The generators that a dataset, a sampler or a `collate_fn` owns, which a seed must reach too."""

import functools
import random
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hvd_data.order.keys import Purpose, absorb, derive
from hvd_data.runtime.contents import reachable

_KINDS = (random.Random, np.random.Generator, np.random.RandomState, torch.Generator)


class OwnGenerators:
    """Those that `owner` holds now. Each gets a stream of its own from a key."""

    def __init__(self, owner: Any, apart_from: Any = None) -> None:
        held, pipeline_kinds = list(reachable(owner, apart_from)), _albumentations_kinds()
        self._pipelines = [one for one in held if issubclass(type(one), pipeline_kinds)]
        others = {id(part) for one in self._pipelines for part in vars(one).values()}
        others |= set(map(id, _global_generators()))
        self._generators = [
            one
            for one in held
            if issubclass(type(one), _KINDS)
            and id(one) not in others
            and not isinstance(one, random.SystemRandom)
        ]

    def __len__(self) -> int:
        return len(self._generators) + len(self._pipelines)

    def seed(self, key: int) -> None:
        for number, generator in enumerate(self._generators):
            own = derive(Purpose.OWN_GENERATOR, key, number)
            if isinstance(generator, random.Random):
                generator.seed(own)
            elif isinstance(generator, torch.Generator):
                generator.manual_seed(own)
            elif isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)(own).state
            else:
                kind = getattr(np.random, generator.get_state(legacy=False)["bit_generator"])
                generator.set_state(np.random.RandomState(kind(own)).get_state(legacy=False))
        if self._pipelines:  # these share their generators, and pass them on to their steps
            numpy_seed, python_seed = divmod(derive(Purpose.PIPELINE, key), 1 << 32)
            seeder, *shared = self._for_pipelines
            seeder.seed(numpy_seed)
            shared[1].seed(python_seed)
            for pipeline in self._pipelines:
                if pipeline.py_random is not shared[1]:
                    pipeline.set_random_state(*shared)

    @functools.cached_property
    def _for_pipelines(self) -> tuple[Any, ...]:
        """Mersenne Twisters, which the core has too. The first object seeds the second."""
        twister = np.random.MT19937(0)
        return np.random.RandomState(twister), np.random.Generator(twister), random.Random()

    def states(self) -> list[Any]:
        return [_state_of(generator) for generator in self._generators]

    def set_states(self, states: list[Any]) -> None:
        for generator, state in zip(self._generators, states, strict=True):
            if isinstance(generator, random.Random):
                generator.setstate(state)
            elif isinstance(generator, np.random.Generator):
                generator.bit_generator.state = state
            else:
                generator.set_state(state)

    def digest(self) -> int:
        """Of their states."""
        plain = [one.numpy() if isinstance(one, torch.Tensor) else one for one in self.states()]
        with np.printoptions(threshold=sys.maxsize):
            return zlib.crc32(repr(plain).encode())

    @contextmanager
    def kept(self) -> Iterator[None]:
        """The loop may draw from them too."""
        states = self.states()
        try:
            yield
        finally:
            self.set_states(states)


def pipeline_seeds(seeds: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Rows of `generator_seeds`, with the seeds that an albumentations pipeline gets instead."""
    own = absorb(derive(Purpose.PIPELINE), seeds[:, -1].astype(np.uint64))
    return np.column_stack([own, own >> np.uint64(32), seeds[:, -1]]).astype(np.uint32)


def _state_of(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.get_state()


def _global_generators() -> list[Any]:
    """A dataset reaches them through `from random import uniform`, say."""
    bound = (getattr(function, "__self__", None) for function in (random.random, np.random.rand))
    return [*bound, torch.default_generator]


def _albumentations_kinds() -> tuple[type, ...]:
    library = sys.modules.get("albumentations")
    if library is None or not hasattr(library.BasicTransform, "set_random_state"):
        return ()  # older versions draw from the global generators
    return library.BaseCompose, library.BasicTransform
