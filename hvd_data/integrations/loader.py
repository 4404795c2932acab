"""`hvd_data.Loader`: the plain loader, with its answers to what frameworks do to a `DataLoader`.

None of them is imported or changed.
"""

import functools
import sys
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from hvd_data.integrations import hugging_face, lightning, lightning_copies
from hvd_data.loader.epochs import Epochs
from hvd_data.loader.iterator import Pass
from hvd_data.loader.loader import PlainLoader, gather_results
from hvd_data.loader.loops import CallSite
from hvd_data.pipeline.options import Options
from hvd_data.runtime.launcher import is_elastic
from hvd_data.runtime.world import refuse_in_horovod_state

Sample = TypeVar("Sample")

_loaders: "weakref.WeakSet[Any]" = weakref.WeakSet()  # in which to find one that is being copied
_plain_init: Callable[..., None] = PlainLoader.__init__


class Loader(PlainLoader[Sample]):
    __doc__ = PlainLoader.__doc__

    _index_keeper: Any = None  # Lightning's, which lists the indices of each prediction
    _ran_last: list[Epochs]  # its own, or those of the copy that Lightning runs in its place

    @functools.wraps(_plain_init)
    def _construct(self, *arguments: Any, **keywords: Any) -> None:
        before = set(vars(self))
        copying = lightning_copies.Copying.behind(arguments, keywords, _loaders)
        if copying is None:
            _plain_init(self, *arguments, **keywords)
        else:
            _plain_init(self, **copying.arguments)
        self._ran_last = [self._epochs]
        self._epochs.on_sampler_epoch = lightning.SamplerEpochs()
        self._epochs.batches_held = _batches_held
        if type(self).gather is PlainLoader.gather:  # Fabric's wrapper has the attributes alone
            vars(self)["gather"] = functools.partial(_gather, self._ran_last)
        if copying is not None:
            copying.hand_over_to(self)
        self._built |= set(vars(self)) - before
        _loaders.add(self)
        refuse_in_horovod_state(Loader, _refuse_to_be_copied)

    if not TYPE_CHECKING:  # type checkers keep the plain signature
        __init__ = _construct

    @property
    def _is_accelerate_prepared(self) -> NoReturn:
        """accelerate's `prepare()` asks for this before it does anything to a loader."""
        hugging_face.refuse_to_be_prepared()

    @property
    def generator(self) -> Any:
        """The `generator` argument, as on a `DataLoader`."""
        # Whatever builds another loader from this one's arguments asks for it.
        hugging_face.check_reader_of_arguments(sys._getframe(1))
        return vars(self).get("generator")

    @generator.setter
    def generator(self, generator: Any) -> None:
        vars(self)["generator"] = generator

    def __iter__(self) -> Pass:  # type: ignore[override]
        hugging_face.check_loop(self, sys._getframe(1))
        batches = super().__iter__()
        self._ran_last[0] = self._epochs
        if self._index_keeper is not None:
            batches.index_log = self._index_keeper.seen_batch_indices = []
        return batches

    def __dir__(self) -> list[str]:
        # `inspect.getmembers` and the like must not meet accelerate's refusal.
        return [name for name in super().__dir__() if name != "_is_accelerate_prepared"]

    def __getstate__(self) -> dict[str, Any]:
        if is_elastic():  # inside a list or dict, Horovod's own TorchState would pickle it
            _refuse_to_be_copied(self)
        return super().__getstate__()

    def _options(self) -> Options:
        options = super()._options()
        # Each sample is seeded anyway, and a worker_init_fn would cost the fast path.
        only_seeds = lightning.only_seeds(options.worker_init_fn)
        return replace(options, worker_init_fn=None) if only_seeds else options

    def _reporting(self) -> Epochs:
        return self._ran_last[0]


def _gather(ran_last: list[Epochs], values: Any) -> Any:
    return gather_results(ran_last[0], values)


def _batches_held(site: CallSite) -> int | None:
    """By a wrapper that reads ahead of the loop. None where that cannot be told."""
    for module, name in site.functions:
        # timm's `PrefetchLoader`, and the many prefetchers that are modelled on apex's.
        if module == "timm.data.loader" or name == "preload":
            return None
        if module.endswith(".loops.fetchers"):  # Lightning's, for a loader without a length
            return 1
    return 0


def _refuse_to_be_copied(loader: Loader[Any]) -> NoReturn:
    raise TypeError(
        "A Loader cannot be kept in Horovod's own TorchState, or pickled in an elastic job: it "
        "would not be rewound, and samples would be lost. Use hvd_data.elastic.TorchState."
    )
