"""Imports each part in a process of its own, since a broken extension can crash its importer."""

import json
import sys
import tempfile
from collections.abc import Callable
from importlib import metadata
from typing import Any

from hvd_data.cli.processes import capture
from hvd_data.native import core

Facts = dict[str, Any]

_MARK = "hvd_data-probe:"
_TIMEOUT_SECONDS = 180


def probe() -> dict[str, Facts]:
    """The facts about each part. One that does not work has an "error" among them."""
    facts: dict[str, Facts] = {}
    while remaining := [name for name in _PARTS if name not in facts]:
        # An empty folder, so that nothing in the user's own shadows an installed package.
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", __name__, *remaining]
            outcome = capture(command, timeout=_TIMEOUT_SECONDS, cwd=folder)
        for line in outcome.output.splitlines():
            if line.startswith(_MARK):
                facts |= json.loads(line.removeprefix(_MARK))
        if culprit := next((name for name in remaining if name not in facts), None):
            ending = "hung" if outcome.status is None else f"crashed (status {outcome.status})"
            facts[culprit] = {"error": f"Python {ending} while importing it"}
    return facts


def installed_horovod() -> Facts | None:
    """Horovod's version and the torch that it was built for, which need no import."""
    try:
        horovod = metadata.distribution("horovod")
    except metadata.PackageNotFoundError:
        return None
    try:
        with open(str(horovod.locate_file("horovod/metadata.json"))) as file:
            built_for = json.load(file).get("pytorch")
    except (OSError, ValueError):
        built_for = None
    return {"version": horovod.version, "built_for": built_for}


def _torch() -> Facts:
    import torch

    return {"version": torch.__version__, "gpus": torch.cuda.device_count()}


def _torchvision() -> Facts:
    import torchvision

    return {"version": torchvision.__version__}


def _horovod() -> Facts:
    import horovod.torch as hvd

    if not hasattr(hvd, "init"):
        raise ImportError("its PyTorch extension was not built")
    return {
        "mpi": bool(hvd.mpi_built()),
        "gloo": bool(hvd.gloo_built()),
        "nccl": bool(hvd.nccl_built()),
        "gpu": bool(hvd.cuda_built() or hvd.rocm_built()),
    }


def _core() -> Facts:
    if problem := core.problem():
        error, _, cure = problem.rpartition(": ")
        return {"error": error, "cure": cure}
    return {"features": core.features()}


_PARTS: dict[str, Callable[[], Facts]] = {
    "torch": _torch,
    "torchvision": _torchvision,
    "horovod": _horovod,
    "core": _core,
}


def _report(name: str) -> None:
    try:
        facts = _PARTS[name]()
    except Exception as error:
        facts = {"error": str(error).strip().partition("\n")[0] or type(error).__name__}
    print(f"\n{_MARK}{json.dumps({name: facts})}", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:]:
        _report(part)
