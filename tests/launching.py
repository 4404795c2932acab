"""Starting real jobs of several processes."""

import contextlib
import functools
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parent.parent
_BUILT = (
    "import horovod.torch as hvd;"
    "print('built:', 'mpi' * bool(hvd.mpi_built()), 'gloo' * bool(hvd.gloo_built()))"
)


def unavailable(reason):
    """Skip the test, unless this run has promised to have everything."""
    if os.environ.get("HVD_DATA_REQUIRE_LAUNCH") == "1":
        pytest.fail(f"{reason}, and HVD_DATA_REQUIRE_LAUNCH=1 forbids skipping")
    pytest.skip(reason)


@functools.cache
def _controllers():
    if importlib.util.find_spec("horovod") is None:
        return []
    probe = subprocess.run([sys.executable, "-c", _BUILT], capture_output=True, text=True)
    built = probe.stdout.partition("built:")[2].split()
    return [name for name in built if name != "mpi" or shutil.which("mpirun")]


def require_horovod(controller=None):
    if not _controllers() or (controller and controller not in _controllers()):
        unavailable(f"launch test: needs Horovod{f' with {controller}' if controller else ''}")


def launcher(kind, ranks):
    """The command that goes before a script's path."""
    if kind == "python":
        return [sys.executable]
    if kind == "torchrun":
        module = [sys.executable, "-m", "torch.distributed.run"]
        return [*module, "--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
    require_horovod(None if kind == "horovod" else kind.replace("mpirun", "mpi"))
    if kind == "mpirun":
        return [
            "mpirun",
            "--allow-run-as-root",
            "--oversubscribe",
            "-np",
            str(ranks),
            sys.executable,
        ]
    choice = [] if kind == "horovod" else [f"--{kind}"]
    return [*horovodrun(), "-np", str(ranks), *choice, sys.executable]


def horovodrun():
    return [sys.executable, "-m", "horovod.runner.launch"]


class Job:
    """A command and all that it starts, which are known by a mark in their environment."""

    def __init__(self, command, env=None, cwd=None):
        self._mark = uuid.uuid4().hex
        self._files = [tempfile.TemporaryFile("w+") for _ in range(2)]  # noqa: SIM115
        inherited = {
            "OMP_NUM_THREADS": "1",
            **os.environ,
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        }
        self.process = subprocess.Popen(
            [str(part) for part in command],
            env={**inherited, **(env or {}), "HVD_DATA_TEST_JOB": self._mark},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=self._files[0],
            stderr=self._files[1],
            start_new_session=True,
            # A shell's background jobs inherit an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        for file in self._files:
            file.close()

    def processes(self):
        return [
            process
            for process in psutil.process_iter(["environ", "status"])
            if (process.info["environ"] or {}).get("HVD_DATA_TEST_JOB") == self._mark
            and process.info["status"] != psutil.STATUS_ZOMBIE
        ]

    def kill(self):
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def output(self):
        return [
            os.pread(file.fileno(), 1 << 24, 0).decode(errors="replace") for file in self._files
        ]

    def wait_for(self, condition, timeout=240):
        deadline = time.monotonic() + timeout
        while not condition():
            assert self.process.poll() is None, "\n".join(["it ended early:", *self.output()])
            assert time.monotonic() < deadline, "\n".join(["it hangs:", *self.output()])
            time.sleep(0.02)

    def finish(self, timeout=300):
        """Wait for the end, and fail if it hangs or leaves a process behind."""
        try:
            self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            pytest.fail("\n".join([f"the job hangs after {timeout} s:", *self.output()]))
        deadline = time.monotonic() + 30
        while left := self.processes():
            assert time.monotonic() < deadline, f"left behind: {left}"
            time.sleep(0.1)
        return subprocess.CompletedProcess(
            self.process.args, self.process.returncode, *self.output()
        )


def launch(kind, ranks, args, *, env=None, timeout=300, cwd=None, check=True):
    """Run `python *args` under "mpi", "gloo", "horovod" (either), "mpirun", "torchrun" or alone."""
    with Job([*launcher(kind, ranks), *args], env, cwd) as job:
        result = job.finish(timeout)
    if check:
        assert result.returncode == 0, f"{result.stdout}\n{result.stderr}"
    return result


def reports(folder):
    """What the ranks of a test job wrote as JSON, in rank order."""
    return [json.loads(path.read_text()) for path in sorted(Path(folder).glob("rank*.json"))]
