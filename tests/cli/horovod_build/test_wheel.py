import hashlib
import os
import shutil
from importlib import metadata

import pytest

from hvd_data.cli.command import CommandError
from hvd_data.cli.horovod_build import wheel
from hvd_data.cli.horovod_build.edits import Edit, apply_edits
from hvd_data.cli.horovod_build.log import Log

# Looking for the module itself would make setuptools unimportable in this process.
pytestmark = pytest.mark.skipif(not any(metadata.distributions(name="pip")), reason="needs pip")

# A build backend with no requirements, which leaves a trace as soon as any of it runs.
BACKEND = """\
import os, pathlib
pathlib.Path(os.environ["TRACE"]).touch()

def prepare_metadata_for_build_wheel(folder, config_settings=None):
    info = pathlib.Path(folder, "horovod-0.28.1.dist-info")
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\\nName: horovod\\nVersion: 0.28.1\\n")
    return info.name
"""
PROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


@pytest.fixture
def impostor(tmp_path):
    """A package with Horovod's name and version, in an index of its own."""
    source = tmp_path / "horovod-0.28.1"
    source.mkdir()
    (source / "backend.py").write_text(BACKEND)
    (source / "pyproject.toml").write_text(PROJECT)
    shutil.make_archive(tmp_path / "index" / source.name, "gztar", tmp_path, source.name)
    return tmp_path / "index" / f"{source.name}.tar.gz"


def fetch(folder):
    settings = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder / "index")}
    env = os.environ | settings | {"TRACE": str(folder / "ran")}
    return wheel.fetch_source(folder, env, Log(folder / "log"))


def test_the_source_comes_from_where_pip_is_told(impostor, tmp_path, monkeypatch):
    monkeypatch.setattr(wheel, "SOURCE_SHA256", hashlib.sha256(impostor.read_bytes()).hexdigest())
    assert fetch(tmp_path).read_bytes() == impostor.read_bytes()
    assert (tmp_path / "ran").exists()


def test_a_source_with_the_wrong_hash_never_runs(impostor, tmp_path):
    with pytest.raises(CommandError, match=r"wrong hash \(log: .*log\)"):
        fetch(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_an_edit_that_finds_nothing_is_an_error(tmp_path):
    (tmp_path / "file").write_text("one two")
    edits = [Edit("file", "one", "1")]
    apply_edits(tmp_path, edits)
    assert (tmp_path / "file").read_text() == "1 two"
    with pytest.raises(ValueError, match="nothing in"):
        apply_edits(tmp_path, edits)
