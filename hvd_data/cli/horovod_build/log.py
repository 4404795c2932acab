"""The build's log, and the reading of a failure from it."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from hvd_data.cli.command import CommandError
from hvd_data.cli.horovod_build.toolchain import INSTALL_MPI
from hvd_data.cli.output import progress
from hvd_data.cli.processes import started

# The first pattern that matches wins, so the specific come before the general.
_CAUSES = (
    (r"DO NOT MATCH THE HASHES", "the package index served a file with the wrong hash"),
    (r"No space left on device", "the disk is full: free some space, or set TMPDIR"),
    (
        r"Killed signal terminated|virtual memory exhausted",
        "the compiler ran out of memory: try --jobs 1",
    ),
    (
        r"No matching distribution found for (.+)",
        r"pip could not get \1: check the network and `pip config list`",
    ),
    (r"externally-managed-environment", "this Python takes no packages: use a virtual environment"),
    (r"Could NOT find MPI", f"CMake found no MPI: {INSTALL_MPI}, or set HOROVOD_WITHOUT_MPI=1"),
    (r"Could NOT find CUDAToolkit", "CMake found no whole CUDA toolkit: set HOROVOD_CUDA_HOME"),
    (r"Could NOT find NCCL", "CMake found no NCCL: name its folder in HOROVOD_NCCL_HOME"),
    (r"(\S+:\d+:\d+: (?:fatal )?error: .*)", r"\1"),
    (r"CMake Error.*:\n\s*(.+)", r"CMake says: \1"),
    (r"(?m)^\s*(?:ERROR|error|\w+Error): (.+)", r"\1"),
)


def cause_of_failure(output: str) -> str:
    for pattern, cause in _CAUSES:
        if found := re.search(pattern, output):
            return found.expand(cause).strip()
    return output.strip().rpartition("\n")[2] or "it printed nothing"


class Log:
    """Runs the steps of one installation, and keeps all that they print."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.write_text("")

    def append(self, text: str) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(text)

    def failure(self, step: str, cause: str) -> CommandError:
        return CommandError(f"{step} failed: {cause} (log: {self.path})")

    def run(
        self,
        step: str,
        command: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        percent_in: Callable[[str], int | None] | None = None,
    ) -> None:
        """Run one step. `percent_in` reads its progress from a line of its output."""
        self.append(f"$ {shlex.join(command)}\n")
        lines = []
        with (
            progress(step, 100 if percent_in else None) as report,
            started(command, env) as process,
        ):
            for line in process.stdout or ():
                lines.append(line)
                self.append(line)
                if percent_in and (percent := percent_in(line)) is not None:
                    report(percent)
            process.wait()
        if process.returncode != 0:
            raise self.failure(step, cause_of_failure("".join(lines)))
