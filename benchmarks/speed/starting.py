"""From a contender to the processes that are timed, or to the reason why it cannot run here."""

import os
import shutil
import sys
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from benchmarks.speed import lane
from benchmarks.speed.contenders import Contender
from benchmarks.speed.contest import CHECKOUT, Entrant, executed, forked
from benchmarks.speed.corpus import SOURCES, Trees

RANKS = 2


def peers_python() -> Path:
    folder = os.environ.get("HVD_DATA_PEERS") or CHECKOUT / ".venv-peers"
    return Path(folder).absolute() / "bin/python"


def horovodrun() -> str | None:
    beside_python = shutil.which("horovodrun", path=Path(sys.executable).parent)
    return find_spec("horovod") and (beside_python or shutil.which("horovodrun"))


def obstacle(contender: Contender, corpus: Path) -> str | None:
    for module in contender.needs:
        if not find_spec(module):
            return f"{module} is not installed"
    if not (corpus / (source := SOURCES.get(contender.files, "photos"))).is_dir():
        return f"the corpus has no {source}/"
    if contender.start == "horovodrun" and not (horovodrun() and shutil.which("mpirun")):
        return "it needs Horovod and MPI"
    if contender.start == "peers" and not peers_python().exists():
        return "`make bench-peers` installs it"
    return None


def entrants(contender: Contender, trees: Trees) -> list[Entrant]:
    """One for each worker count."""
    root: Path = getattr(trees, contender.files)
    ranks = RANKS if contender.start == "horovodrun" else 1
    before_turn = contender.before_turn and partial(contender.before_turn, root)
    found = []
    for workers in contender.workers(max(trees.cores // ranks, 1)):
        if contender.start == "fork":
            main = forked(lane.built, contender.build, root, workers)
        else:
            counted = () if workers is None else ("--workers", workers)
            main = executed(*_command(contender), *counted, contender.build, root)
        found.append(Entrant(contender.name, main, workers, ranks, before_turn))
    return found


def launch_command(ranks: int, options: Sequence[str]) -> list[object]:
    return [horovodrun(), "-np", ranks, *options, sys.executable, "-m", lane.__name__]


def _command(contender: Contender) -> list[object]:
    if contender.start == "horovodrun":
        return launch_command(RANKS, ["--mpi"])
    return [peers_python(), "-m", lane.__name__]
