import contextlib
import sys

import pytest

from tests.launching import ROOT, Job, horovodrun, reports, require_horovod

pytestmark = pytest.mark.launch


def elastic_job(folder, hosts, *args):
    require_horovod("gloo")
    (folder / "hosts.txt").write_text(hosts)
    options = ["-np", "2", "--min-np", "1", "--max-np", "4", "--network-interface", "lo"]
    options += ["--gloo-timeout-seconds", "120"]  # a new host's imports must fit into it
    discovery = ["--host-discovery-script", ROOT / "examples" / "discover_hosts.sh"]
    return Job([*horovodrun(), *options, *discovery, sys.executable, *args], cwd=folder)


def test_every_sample_is_trained_on_once_whatever_the_hosts_do(tmp_path):
    folders = [tmp_path / "start", tmp_path / "end"]
    with contextlib.ExitStack() as stack:
        jobs = []
        for folder in folders:  # side by side, since both mostly wait
            folder.mkdir()
            args = [ROOT / "tests" / "jobs" / "elastic.py", folder, folder.name]
            jobs.append(
                stack.enter_context(elastic_job(folder, "localhost:1\n127.0.0.1:1\n", *args))
            )
        results = [job.finish(400) for job in jobs]
    for folder, result in zip(folders, results, strict=True):
        assert result.returncode == 0, result.stderr
        (report,) = reports(folder)
        assert report["sizes"] == [2, 1, 2, 1, 3, 2, 1]
        assert report["seen"] == [[1] * 60] * 5


def test_the_example(tmp_path):
    args = [ROOT / "examples" / "elastic.py", "--epochs", "2", "--pause", "0"]
    with elastic_job(tmp_path, "localhost:2\n", *args) as job:
        result = job.finish()
    assert "each sample was trained on 2 to 2 times" in result.stdout, result.stderr
