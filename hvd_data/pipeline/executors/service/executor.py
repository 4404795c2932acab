"""The service's executor. It sends the dataset when that has changed, and starts each run."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from hvd_data.advice import advise
from hvd_data.pipeline.batch import Batch, Batches
from hvd_data.pipeline.executors import Executor
from hvd_data.pipeline.executors.service.judging import Judge
from hvd_data.pipeline.executors.service.window import Window
from hvd_data.pipeline.executors.threads import ThreadExecutor
from hvd_data.pipeline.options import Options
from hvd_data.pipeline.reading import Reader
from hvd_data.runtime.launcher import is_first_rank
from hvd_data.service.link import Link, Offer, link_to


@dataclass
class Service:
    """One loader's use of a service. It outlasts the local executors."""

    address: str
    _link: Link | None = None
    _sent: tuple[Offer, Judge] | None = None
    _obstacle: str | None = None
    _tally: list[int] = field(default_factory=lambda: [0, 0])  # batches: all, and the service's

    def run(
        self,
        local: Executor,
        reader: Reader,
        options: Options,
        batches: Iterator[Batch],
        upcoming: Iterator[Batch],
    ) -> Batches:
        """As `Executor.run`, with `local` doing the rank's own part."""
        self._link, self._tally = link_to(self.address), [0, 0]
        self._send(reader, options, isinstance(local, ThreadExecutor))
        if self._sent is None:
            yield from local.run(batches, upcoming)
            return
        window = Window(batches, local, self._link, *self._sent)
        try:
            while (batch := window.take()) is not None:
                self._tally[0] += 1
                self._tally[1] += batch.is_served
                yield batch
        finally:
            window.close()

    def explain(self) -> str:
        if self._obstacle is not None:
            return self._obstacle
        if self._link is None or self._sent is None:
            return f"The service at {self.address} will help once a pass has begun."
        given, served = self._tally
        return (
            f"The service at {self.address} computed {served / max(given, 1):.0%} of the latest "
            f"pass. This rank has {self._link.workers(self._sent[0])} of its workers, and "
            "`hvd-data serve --join` on another host adds more."
        )

    def _send(self, reader: Reader, options: Options, is_fast: bool) -> None:
        from hvd_data.pipeline.executors.service.parcel import packed  # which needs the extra

        try:
            parcel = packed(reader, options, is_fast)
        except Exception as error:
            has_advised, self._sent = self._obstacle is not None, None
            self._obstacle = (
                f"The service is not used, since the dataset cannot be sent to it ({error}). Open "
                "files and connections in __getitem__, and leave them out of __getstate__."
            )
            if not has_advised and is_first_rank():
                advise(self._obstacle)
            return
        self._obstacle = None
        if self._sent is None or self._sent[0].parcel != parcel.content:
            self._sent = Offer(parcel.content), Judge(parcel.classes, options.timeout)
