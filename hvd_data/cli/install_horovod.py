"""`hvd-data install-horovod`: build Horovod for this torch, install it, and prove it."""

import argparse
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hvd_data.cli.allreduce import CONTROLLER_NAMES, Controller, allreduce_fault, run_allreduce
from hvd_data.cli.command import Commands, add_command, whole_number
from hvd_data.cli.horovod_build.log import Log
from hvd_data.cli.horovod_build.plan import HOROVOD_VERSION, Plan, make_plan
from hvd_data.cli.horovod_build.toolchain import INSTALL_MPI, find_toolchain
from hvd_data.cli.horovod_build.wheel import PIP, build_wheel
from hvd_data.cli.output import note, print_json, progress, say
from hvd_data.runtime.resources import usable_cores

# Each compiler takes up to a gigabyte, and few files are slow enough to gain from more.
_MOST_DEFAULT_JOBS = 8


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "install-horovod",
        run,
        summary="build and install Horovod for this environment's torch",
        details=(
            "It uses MPI where that is installed, and Horovod's own Gloo. The source comes through "
            "pip, HOROVOD_* variables reach the build, and the wheel is kept for the next time."
        ),
        example="hvd-data install-horovod\nHOROVOD_GPU_OPERATIONS=NCCL hvd-data install-horovod",
    )
    parser.add_argument(
        "--jobs",
        type=whole_number(1),
        metavar="N",
        help=f"compilers to run at once (default: one a core, up to {_MOST_DEFAULT_JOBS})",
    )
    parser.add_argument("--rebuild", action="store_true", help="ignore the cached wheel")


def run(arguments: argparse.Namespace) -> int:
    with progress("Looking at torch, the compiler and MPI"):
        plan = make_plan(find_toolchain(), os.environ)
    _explain(plan)
    folder = _cache_folder() / plan.cache_key
    with _locked(folder):
        log = Log(folder / "install.log")
        wheel = None if arguments.rebuild else next(folder.glob("*.whl"), None)
        cached = wheel is not None
        if wheel is None:
            jobs = arguments.jobs or min(usable_cores(), _MOST_DEFAULT_JOBS)
            wheel = build_wheel(plan, folder, jobs, log)
        _install(wheel, log)
        for controller in plan.controllers:
            _prove(controller, log)

    torch = plan.toolchain.torch.version
    if arguments.json:
        print_json(
            {
                "horovod": HOROVOD_VERSION,
                "torch": torch,
                "controllers": plan.controllers,
                "gpu": plan.gpu,
                "wheel": str(wheel),
                "cached": cached,
            }
        )
    else:
        over = " and ".join(CONTROLLER_NAMES[controller] for controller in plan.controllers)
        say(f"Horovod {HOROVOD_VERSION} works with torch {torch}, over {over}.", "green")
        say(f"{'Cached' if cached else 'Built'} wheel: {wheel}")
    return 0


def _explain(plan: Plan) -> None:
    torch = plan.toolchain.torch
    device = "GPUs" if plan.gpu else "the CPU"
    note(
        f"torch {torch.version} (C++{torch.cxx_standard}), {plan.toolchain.compiler}, for {device}"
    )
    if plan.toolchain.mpi is None:
        note(f"No MPI here, so jobs will use Gloo. For MPI, {INSTALL_MPI} and run this again.")
    if torch.sees_gpu and not plan.gpu:
        note(
            "There is a GPU but no nvcc, so this Horovod will refuse tensors on the GPU. "
            "Install the CUDA toolkit and run this again.",
            "yellow",
        )


def _cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(home, "hvd_data", "horovod").absolute()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            with progress(f"Waiting for another install-horovod that is using {folder}"):
                fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _install(wheel: Path, log: Log) -> None:
    # Every build has the same version, so pip must be forced; but not to reinstall the rest too.
    log.run("Installing Horovod", [*PIP, "install", "--force-reinstall", "--no-deps", str(wheel)])
    log.run("Installing what it needs", [*PIP, "install", str(wheel)])


def _prove(controller: Controller, log: Log) -> None:
    step = f"Running a two-rank allreduce over {CONTROLLER_NAMES[controller]}"
    with progress(step):
        outcome = run_allreduce(controller)
    log.append(f"{step}\n{outcome.output}")
    if fault := allreduce_fault(outcome):
        raise log.failure(step, fault)
