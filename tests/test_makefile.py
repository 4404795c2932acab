"""Which steps make would run, asked with --dry-run in a copy of the project."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

PROJECT = Path(__file__).parent.parent

pytestmark = pytest.mark.skipif(
    not (shutil.which("make") and (PROJECT / "Makefile").exists()),
    reason="needs make and a checkout",
)

STEPS = {
    "venv": "-m venv",
    "packages": "--editable",
    "imports": "import torchvision",
    "core": "build_ext",
    "horovod": "install-horovod",
}
TORCH_RECORD = ".venv/lib/python3.11/site-packages/torch-2.14.1.dist-info/RECORD"


@pytest.fixture
def project(tmp_path):
    for name in ("Makefile", "setup.cfg", "setup.py"):
        shutil.copy(PROJECT / name, tmp_path)
    for name in ("make", "hvd_data/native"):
        shutil.copytree(PROJECT / name, tmp_path / name, ignore=shutil.ignore_patterns("*.so"))
    return tmp_path


def make(project, *arguments):
    env = {"PATH": os.environ["PATH"]}  # without the options of a make that runs these tests
    return subprocess.check_output(["make", *arguments], cwd=project, env=env, text=True)


def steps_of_demo(project):
    commands = make(project, "--dry-run", "demo")
    assert commands.split()[-5:] == [".venv/bin/horovodrun", "-np", "4", "python", "train.py"]
    return {step for step, command in STEPS.items() if command in commands}


def pretend_set_up(project):
    for name in (".venv/bin/pip", TORCH_RECORD):
        (project / name).parent.mkdir(parents=True)
        (project / name).touch()
    make(project, "--touch", "setup")


def test_a_new_checkout_is_set_up_and_only_once(project):
    assert steps_of_demo(project) == set(STEPS)
    pretend_set_up(project)
    assert steps_of_demo(project) == set()


@pytest.mark.parametrize(
    ("changed", "step"),
    [
        ("setup.cfg", "packages"),
        ("hvd_data/native/src/ops/resize.h", "core"),
        (TORCH_RECORD, "horovod"),
        (".venv/lib/python3.11/site-packages", "imports"),
    ],
)
def test_a_change_brings_back_its_own_step(project, changed, step):
    pretend_set_up(project)
    later = time.time() + 60
    os.utime(project / changed, (later, later))
    assert step in steps_of_demo(project)


def test_a_torchvision_that_does_not_import_fails_every_set_up(project, capfd):
    pretend_set_up(project)
    (project / ".venv/bin/python").symlink_to(sys.executable)
    (project / "torchvision.py").write_text("raise RuntimeError('nms does not exist')")
    (project / ".venv/imports.stamp").unlink()
    for _ in range(2):
        with pytest.raises(subprocess.CalledProcessError):
            make(project, "setup")
        errors = capfd.readouterr().err
        assert "nms does not exist" in errors
        assert "pip install --force-reinstall torch torchvision" in errors
