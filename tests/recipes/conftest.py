import sys

import pytest


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes a file into a user's project, which is the working directory and on the path."""

    def write(name, text=""):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield write
    for name in [name for name in sys.modules if name.split(".")[0] in ("data", "datasets")]:
        del sys.modules[name]
