import pytest

from hvd_data.cli.command import CommandError
from hvd_data.cli.horovod_build.log import Log, cause_of_failure

PIP_SUMMARY = "\n  error: subprocess-exited-with-error\nERROR: Failed to build one or more wheels\n"


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("  /a/types.h:66:11: error: 'uint8_t' is unknown", "/a/types.h:66:11: error: 'uint8_t'"),
        ("c++: fatal error: Killed signal terminated program cc1plus", "--jobs 1"),
        ("a.cc:1:1: fatal error: error writing to a.s: No space left on device", "TMPDIR"),
        ("CMake Error at a.cmake:2 (message):\n  Could NOT find NCCL", "HOROVOD_NCCL_HOME"),
        ("CMake Error at CMakeLists.txt:9 (message):\n  X=Y is invalid", "says: X=Y is invalid"),
        ("ERROR: No matching distribution found for cmake<5", "could not get cmake<5: check"),
    ],
)
def test_the_cause_is_found_behind_pips_summary(output, cause):
    assert cause in cause_of_failure(output + PIP_SUMMARY)


def test_a_failure_names_the_step_the_cause_and_the_log(tmp_path, capsys):
    log = Log(tmp_path / "log")
    log.run("Counting", ["echo", "40"], percent_in=int)
    with pytest.raises(CommandError) as failure:
        log.run("Building", ["sh", "-c", "echo noise; echo it broke >&2; exit 1"])
    assert str(failure.value) == f"Building failed: it broke (log: {log.path})"
    assert {"40", "noise", "it broke"} <= set(log.path.read_text().splitlines())
    assert "Counting: 40%" in capsys.readouterr().err
