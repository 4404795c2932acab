import sys

import pytest


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes a file into a user's project, which is the working directory and on the path."""

    def write(name, text="", *, package=True):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        if package and name.startswith("datasets/"):  # or Hugging Face's library shadows it
            (tmp_path / "datasets/__init__.py").touch()

    def imported():
        return [name for name in sys.modules if name.split(".")[0] in ("data", "datasets")]

    for name in imported():
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield write
    for name in imported():
        del sys.modules[name]


@pytest.fixture(autouse=True)
def _own_disk_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HVD_DATA_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "disk-cache"))
