"""The proof that Horovod works: two ranks on this host add up a tensor."""

import os
import re
import sys
import tempfile
from typing import Literal

from hvd_data.cli.processes import Outcome, capture

Controller = Literal["mpi", "gloo"]
CONTROLLER_NAMES: dict[Controller, str] = {"mpi": "MPI", "gloo": "Gloo"}

_TIMEOUT_SECONDS = 180
# Inside a scheduler's job, mpirun would hold the two ranks to that job's slots and hosts.
_SCHEDULER_PREFIXES = ("LSB_", "PBS_", "PMI_", "PMIX_", "SLURM_")
_RANK_SCRIPT = """\
import os, torch, horovod.torch as hvd
hvd.init()
total = hvd.allreduce(torch.tensor([10.0 ** hvd.rank()]), op=hvd.Sum)
os.write(1, f"rank {hvd.rank()} of {hvd.size()} got {total.item():.0f}\\n".encode())
hvd.shutdown()
"""


def run_allreduce(controller: Controller) -> Outcome:
    horovodrun = [sys.executable, "-m", "horovod.runner.launch"]
    options = ["-np", "2", f"--{controller}", "--disable-cache"]
    options += ["--start-timeout", str(_TIMEOUT_SECONDS)]
    env = {key: os.environ[key] for key in os.environ if not key.startswith(_SCHEDULER_PREFIXES)}
    # An empty folder, so that nothing in the user's own shadows torch or Horovod.
    with tempfile.TemporaryDirectory() as folder:
        command = [*horovodrun, *options, sys.executable, "-c", _RANK_SCRIPT]
        return capture(command, timeout=_TIMEOUT_SECONDS, env=env, cwd=folder)


def allreduce_fault(outcome: Outcome) -> str | None:
    """Why the job does not count as a success, or None if both ranks got the sum."""
    if outcome.status is None:
        return f"it did not end within {_TIMEOUT_SECONDS} s"
    if outcome.status != 0:
        return _telling_line(outcome.output) or f"it ended with status {outcome.status}"
    reports = sorted(re.findall(r"rank \d+ of \d+ got \S+", outcome.output))
    if reports != ["rank 0 of 2 got 11", "rank 1 of 2 got 11"]:
        return f"ranks 0 and 1 of 2 should each get 11, but reported {reports}"
    return None


def _telling_line(output: str) -> str | None:
    """The first exception or crash, since later ones follow from it; else the first words."""
    failure = re.search(
        r"\b\w*(?:Error|Exception): .*|Segmentation fault|Illegal instruction", output
    )
    words = re.search(r"\w.*", output)
    return found.group().strip() if (found := failure or words) else None
