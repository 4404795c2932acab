"""Choosing the engine of a pass."""

from hvd_data.loader.engine import Engine, ReadOptions
from hvd_data.loader.general import GeneralEngine
from hvd_data.loader.reading import SampleReader


class Router:
    """One per loader. It is asked at construction and before every pass, so engines start lazily."""

    def __init__(self, reader: SampleReader, fast: bool | None) -> None:
        self._reader = reader
        self._fast = fast
        self._chosen: tuple[ReadOptions, Engine] | None = None

    def engine(self, options: ReadOptions) -> Engine:
        if self._chosen is None or self._chosen[0] != options:
            self._chosen = options, GeneralEngine(self._reader, options)
        return self._chosen[1]

    def explain(self, options: ReadOptions) -> str:
        return f"General path, with {options.num_workers} workers."
