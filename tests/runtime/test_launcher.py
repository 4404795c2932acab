"""What lies between a launcher and Python: shells, wrapper scripts and Open MPI's settings."""

import os
import pty
import shlex
import subprocess
import sys

import pytest

from hvd_data.runtime import polling
from tests.launching import Job, launch, launcher

STEP = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "40000"}
STEP |= {"PMI_RANK": "0", "PMI_SIZE": "4"}
FIND = "from hvd_data.runtime.launcher import *; print(find_launch() and find_launch().launcher)"


@pytest.mark.parametrize(
    ("terminal", "job_control", "expected"),
    [
        pytest.param(True, True, "None", id="typed into the shell of srun --pty"),
        pytest.param(True, False, "srun", id="srun --pty wrapper.sh"),
        pytest.param(False, False, "srun", id="a step started from that shell"),
        pytest.param(False, True, "srun", id="such a step, whose wrapper makes a process group"),
    ],
)
def test_only_a_command_in_an_srun_shell_is_alone(terminal, job_control, expected):
    python = shlex.join([sys.executable, "-c", FIND])
    script = f"export SLURM_TASK_PID=$$; set {'-m' if job_control else '+m'}; {python}; true"
    master, slave = pty.openpty()
    with open(master), open(slave):
        output = subprocess.check_output(
            ["bash", "-c", script],
            stdin=slave if terminal else subprocess.DEVNULL,
            env={**os.environ, **STEP},
            start_new_session=True,
        )
    assert output.decode().strip() == expected


def test_the_launcher_is_found_above_wrapper_scripts():
    command = [
        sys.executable,
        "-c",
        "import hvd_data.runtime.resources as r; print(r._launcher_pid())",
    ]
    for _ in range(3):
        place = {"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "2"}
        assert int(subprocess.check_output(command, env={**os.environ, **place})) == os.getpid()
        command = ["sh", "-c", shlex.join(command) + "; true"]


VARIABLE = "OMPI_MCA_mpi_yield_when_idle"


@pytest.mark.parametrize(
    ("environment", "file", "expected"),
    [
        ({"OMPI_COMM_WORLD_SIZE": "2"}, "# mpi_yield_when_idle = 0", "1"),
        ({"OMPI_COMM_WORLD_SIZE": "2"}, "mpi_yield_when_idle = 0", None),
        ({"OMPI_COMM_WORLD_SIZE": "2", VARIABLE: "0"}, "", "0"),
        ({}, "", None),
    ],
)
def test_the_users_choice_of_polling_stands(monkeypatch, tmp_path, environment, file, expected):
    (tmp_path / ".openmpi").mkdir()
    (tmp_path / ".openmpi/mca-params.conf").write_text(file)
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), **environment})
    polling.yield_when_idle()
    assert os.environ.get(VARIABLE) == expected


YIELDS = """
import ctypes, hvd_data
hvd_data.init()
print(f"yields: {ctypes.c_bool.in_dll(ctypes.CDLL(None), 'opal_progress_yield_when_idle').value}")
"""


@pytest.mark.launch
def test_open_mpi_takes_the_setting_from_inside_the_process(monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)
    # One rank, since Open MPI yields of its own accord where ranks outnumber cores.
    assert "yields: True" in launch("mpi", 1, ["-c", YIELDS]).stdout
    mpirun, *options = launcher("mpirun", 1)
    with Job([mpirun, "--mca", "mpi_yield_when_idle", "0", *options, "-c", YIELDS]) as job:
        assert "yields: False" in job.finish().stdout
