import subprocess
import sys
import time
from contextlib import suppress

import psutil

from hvd_data.cli.processes import capture, version_of


def test_both_streams_and_the_status_come_back():
    outcome = capture(["sh", "-c", r"echo out; printf 'err\377' >&2; exit 3"])
    assert (outcome.status, outcome.output) == (3, "out\nerr\ufffd")


def test_a_missing_program_has_no_version():
    assert version_of("no-such-program") is None


def test_a_timeout_stops_the_children_too():
    outcome = capture(["sh", "-c", "sleep 100 & echo $!; wait"], timeout=1)
    assert outcome.status is None
    assert_ends(int(outcome.output))


def test_a_terminated_command_takes_its_program_along(tmp_path):
    program = ["sh", "-c", "echo $$ > pid; sleep 0.5; kill $PPID; exec sleep 100"]
    script = f"from hvd_data.cli.processes import capture; capture({program})"
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 143
    assert_ends(int((tmp_path / "pid").read_text()))


def assert_ends(pid):
    deadline = time.monotonic() + 10
    with suppress(psutil.NoSuchProcess):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.01)
