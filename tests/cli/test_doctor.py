import json
import os

import pytest

from hvd_data.cli.diagnosis import findings
from hvd_data.cli.main import main
from tests.launching import require_horovod

TORCH = {"version": "2.14.1", "gpus": 0}
GPU_TORCH = TORCH | {"gpus": 8}
HOROVOD = {"mpi": True, "gloo": True, "nccl": False, "gpu": False}
INSTALLED = {"version": "0.28.1", "built_for": "2.14.1"}
BROKEN = {"error": "undefined symbol"}
STALE = INSTALLED | {"built_for": "2.9.0"}


def examine(capsys):
    status = main(["doctor", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert status == (0 if result["ok"] else 1)
    return result["ok"], {check.pop("name"): check for check in result["checks"]}


@pytest.mark.launch
def test_a_working_installation_passes(capsys):
    require_horovod()
    ok, checks = examine(capsys)
    assert ok, checks
    assert checks["allreduce"]["status"] == "ok"
    assert (
        f"built for torch {checks['torch']['detail'].split(',')[0]}" in checks["Horovod"]["detail"]
    )


def test_imports_that_fail_or_crash_are_reported_and_the_rest_is_checked(
    tmp_path, monkeypatch, capsys
):
    (tmp_path / "torch.py").write_text("raise OSError('libcudart.so is missing')")
    (tmp_path / "torchvision.py").write_text("import os; os.kill(os.getpid(), 9)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    ok, checks = examine(capsys)
    assert not ok
    assert checks["torch"]["detail"] == "libcudart.so is missing"
    assert "crashed (status -9)" in checks["torchvision"]["detail"]
    assert checks["allreduce"]["status"] == "skipped"
    assert all(check["cure"] for check in checks.values() if check["status"] == "fault")

    assert main(["doctor"]) == 1
    out = capsys.readouterr().out
    assert f"torch: {checks['torch']['cure']}\n" in out
    assert out.endswith("A job would not run.\n")


@pytest.mark.parametrize(
    ("finding", "status", "words"),
    [
        (findings.judge_horovod(None, BROKEN, TORCH), "fault", "not installed"),
        (findings.judge_horovod(INSTALLED, BROKEN, TORCH), "fault", "undefined symbol"),
        (findings.judge_horovod(STALE, BROKEN, TORCH), "fault", "2.9.0, but torch is 2.14.1"),
        (findings.judge_horovod(STALE, HOROVOD, TORCH), "warning", "2.9.0, but torch is 2.14.1"),
        (findings.judge_mpi(HOROVOD, None), "fault", "mpirun"),
        (findings.judge_mpi(HOROVOD | {"mpi": False}, "Open MPI"), "warning", "built without"),
        (findings.judge_mpi(HOROVOD | {"mpi": False}, None), "ok", "Gloo"),
        (findings.judge_gloo(HOROVOD | {"gloo": False}), "warning", "elastic"),
        (findings.judge_nccl(HOROVOD, TORCH), "ok", "no GPU"),
        (findings.judge_nccl(HOROVOD, GPU_TORCH), "fault", "refuses"),
        (findings.judge_nccl(HOROVOD | {"gpu": True}, GPU_TORCH), "warning", "slowly"),
        (findings.judge_core({"error": "not built"}), "warning", "not built"),
        (findings.judge_cores(1, 64), "warning", "1 usable of 64"),
        (findings.judge_cores(1, 1), "ok", "1 usable of 1"),
        (findings.judge_shm(64 * 2**20), "warning", "64 MiB"),
        (findings.judge_shm(None), "warning", "missing"),
        (findings.judge_descriptors(256), "warning", "256"),
        (findings.judge_descriptors(-1), "ok", "no limit"),
    ],
)
def test_each_fault_and_warning_has_a_cure(finding, status, words):
    assert finding.status == status
    assert words in finding.detail
    assert bool(finding.cure) == (status != "ok")
