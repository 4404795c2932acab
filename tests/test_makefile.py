"""Which steps make would run in a copy of the project, and which torch it installs."""

import functools
import http.server
import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import sys
import threading
import time
import venv
import zipfile
from pathlib import Path

import pytest

PROJECT = Path(__file__).parent.parent

pytestmark = pytest.mark.skipif(
    not (shutil.which("make") and (PROJECT / "Makefile").exists()),
    reason="needs make and a checkout",
)

STEPS = {
    "venv": "-m venv",
    "packages": "make/install.sh",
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
    (project / ".venv/demo.stamp").touch()
    make(project, "--touch", "setup")


def test_a_new_checkout_is_set_up_and_only_once(project):
    assert steps_of_demo(project) == set(STEPS)
    pretend_set_up(project)
    assert steps_of_demo(project) == set()


@pytest.mark.parametrize("target", ["test", "lint", "setup", "bench-cheap"])
def test_the_demo_installs_no_extra_and_the_other_targets_add_them(project, target):
    assert "install.sh .venv/bin/python '.' " in make(project, "--dry-run", "demo")
    pretend_set_up(project)
    assert "install.sh" not in make(project, "--dry-run", target)
    (project / ".venv/packages.stamp").unlink()  # as after the demo alone
    assert "packages" not in steps_of_demo(project)
    assert "install.sh .venv/bin/python '.[dev]' " in make(project, "--dry-run", target)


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


def write_wheel(index, name, version, *requirements):
    """A package with nothing in it, in a folder that pip can read as an index."""
    (index / name).mkdir(parents=True, exist_ok=True)
    path = index / name / f"{name}-{version}-py3-none-any.whl"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requirements]
    files = {"METADATA": "\n".join(metadata), "WHEEL": "Wheel-Version: 1.0", "RECORD": ""}
    with zipfile.ZipFile(path, "w") as wheel:
        for file, text in files.items():
            wheel.writestr(f"{name}-{version}.dist-info/{file}", text)
    return path


@pytest.fixture
def indexes(tmp_path):
    """The address of /usual, of /cpu, and of /half, which lacks torchvision."""
    for version in ("2.0", "3.0"):
        write_wheel(tmp_path / "usual", "torch", version, "sympy", "cuda")
        write_wheel(tmp_path / "usual", "torchvision", version, f"torch=={version}")
    for name in ("sympy", "cuda"):
        write_wheel(tmp_path / "usual", name, "1.0")
    for index in ("cpu", "half"):
        write_wheel(tmp_path / index, "torch", "2.0+cpu", "sympy")
    write_wheel(tmp_path / "cpu", "torchvision", "2.0+cpu", "torch==2.0")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


# The real pip, with another default index. It installs torchvision in place of the checkout.
PYTHON_WITH_PIP = """#!/bin/bash
[[ " $* " == *" --editable "* ]] && set -- "${{@/--editable/--index-url={indexes}/usual}}"
exec {python} "$@"
"""
CPU = {"torch": "2.0+cpu", "torchvision": "2.0+cpu", "sympy": "1.0"}
USUAL = {"torch": "3.0", "torchvision": "3.0", "sympy": "1.0", "cuda": "1.0"}


@pytest.mark.parametrize(
    ("case", "message", "expected"),
    [
        ("no GPU", "no NVIDIA GPU", CPU),
        ("a GPU", "has a GPU", USUAL),
        ("no index", "cannot be had", USUAL),
        ("half an index", "cannot be had", USUAL),
        ("own settings", "index settings", USUAL),
        ("own torch", "Keeping", {"torch": "2.0", "torchvision": "2.0"}),
    ],
)
def test_which_torch_is_installed(indexes, tmp_path, case, message, expected):
    venv.create(tmp_path / "venv", symlinks=True)
    (packages,) = tmp_path.glob("venv/lib/python*/site-packages")
    (packages / "pip").symlink_to(Path(importlib.util.find_spec("pip").origin).parent)
    for name, script in {
        "python": PYTHON_WITH_PIP.format(indexes=indexes, python=tmp_path / "venv/bin/python"),
        "nvidia-smi": f"#!/bin/sh\nexit {0 if case == 'a GPU' else 9}",
    }.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PIP_CONFIG_FILE": os.devnull}
    env["PIP_NO_CACHE_DIR"] = "1"
    if case == "own settings":
        env["PIP_INDEX_URL"] = f"{indexes}/usual"
    if case == "own torch":
        shutil.unpack_archive(write_wheel(tmp_path / "own", "torch", "2.0"), packages, "zip")
    index = {"no index": "missing", "half an index": "half"}.get(case, "cpu")

    command = [PROJECT / "make/install.sh", "python", "torchvision", f"{indexes}/{index}"]
    assert message in subprocess.check_output(command, env=env, text=True)
    installed = importlib.metadata.distributions(path=[str(packages)])
    assert {package.name: package.version for package in installed} == expected
