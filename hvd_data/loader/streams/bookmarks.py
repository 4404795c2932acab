"""A bookmark is the part of a state that says where each rank stood in its stream.

It holds plain values alone. docs/streams.md describes the format.
"""

from dataclasses import asdict
from typing import Any

from hvd_data.pipeline.streams.chain import Place
from hvd_data.pipeline.streams.lanes import Progress, Terms
from hvd_data.pipeline.streams.tally import Tally

Bookmark = dict[str, Any]


def layout_of(terms: Terms, workers: int) -> str:
    """What a place in a stream depends on."""
    return f"world size {terms.size}, batch_size={terms.batch_size}, num_workers={workers}"


def entry(step: int, place: Place) -> dict[str, Any]:
    """One rank's part: its place before that step."""
    lanes = [
        {**vars(lane), "tally": {**asdict(lane.tally), "firsts": list(lane.tally.firsts)}}
        for lane in place.lanes
    ]
    return {"step": step, "lap": place.lap, "turn": place.turn, "lanes": lanes}


def opened(bookmark: Bookmark, terms: Terms, workers: int) -> tuple[int, Place]:
    """The latest step before which this rank's place is known, and that place."""
    if bookmark["layout"] != (layout := layout_of(terms, workers)):
        raise ValueError(
            f"The state is from the middle of a stream that was read with {bookmark['layout']}, "
            f"and this loader has {layout}. A stream resumes only as it was read. Build the "
            "loader as it was, or call loader.set_epoch(loader.epoch + 1) to begin the next epoch."
        )
    if (own := bookmark["ranks"][terms.rank]) is None:
        return 0, beginning(workers, lap=0)
    return own["step"], Place(tuple(map(_progress, own["lanes"])), own["lap"], own["turn"])


def _progress(lane: dict[str, Any]) -> Progress:
    tally = {**lane["tally"], "firsts": tuple(lane["tally"]["firsts"])}
    return Progress(**{**lane, "tally": Tally(**tally)})


def beginning(workers: int, lap: int) -> Place:
    return Place((Progress(),) * max(workers, 1), lap)
