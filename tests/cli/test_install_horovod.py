"""The command's use of its cache. The real build is what `make setup` runs before these tests."""

import json

import pytest

from hvd_data.cli import install_horovod
from hvd_data.cli.horovod_build.toolchain import Toolchain, Torch
from hvd_data.cli.main import main
from hvd_data.cli.processes import Outcome

TOOLCHAIN = Toolchain("cpython-311", Torch("2.14.1", "abc", 20, True, None, False), "g++", None, ())
BOTH_RANKS = Outcome(0, "rank 0 of 2 got 11\nrank 1 of 2 got 11\n")


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """The wheels that were built, with nothing compiled, installed or launched."""
    built = []

    def build_wheel(plan, destination, jobs, log):
        built.append(destination / "horovod.whl")
        built[-1].touch()
        return built[-1]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(install_horovod, "find_toolchain", lambda: TOOLCHAIN)
    monkeypatch.setattr(install_horovod, "build_wheel", build_wheel)
    monkeypatch.setattr(install_horovod, "PIP", ["true"])
    monkeypatch.setattr(install_horovod, "run_allreduce", lambda controller: BOTH_RANKS)
    return built


def test_the_wheel_is_built_once_for_each_set_of_options(builds, capsys, monkeypatch):
    def install(*options):
        assert main(["install-horovod", "--json", *options]) == 0
        result = json.loads(capsys.readouterr().out)
        return result["cached"], result["wheel"]

    assert install() == (False, str(builds[0]))
    assert install() == (True, str(builds[0]))
    assert install("--rebuild") == (False, str(builds[0]))
    monkeypatch.setenv("HOROVOD_DEBUG", "1")
    assert install() == (False, str(builds[2]))
    assert builds[2] != builds[0]


def test_an_installation_whose_ranks_fail_is_a_failure(builds, capsys, monkeypatch):
    crash = Outcome(1, "Traceback\nImportError: undefined symbol\n")
    monkeypatch.setattr(install_horovod, "run_allreduce", lambda controller: crash)
    assert main(["install-horovod"]) == 2
    log = builds[0].with_name("install.log")
    assert capsys.readouterr().err.endswith(f"failed: ImportError: undefined symbol (log: {log})\n")
    assert crash.output in log.read_text()
