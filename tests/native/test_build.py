"""Installing succeeds where the core cannot be built."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]


def test_a_wheel_is_built_without_a_compiler(tmp_path):
    pytest.importorskip("setuptools", minversion="70.1")
    for name in ("setup.py", "setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(PROJECT / name, tmp_path)
    unbuilt = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(PROJECT / "hvd_data", tmp_path / "hvd_data", ignore=unbuilt)
    script = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    environment = {**os.environ, "CC": "no-such-compiler", "CXX": "no-such-compiler"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    (wheel,) = (tmp_path / "dist").iterdir()
    names = zipfile.ZipFile(wheel).namelist()
    assert "hvd_data/native/core.py" in names
    assert not [name for name in names if name.endswith(".so")]
