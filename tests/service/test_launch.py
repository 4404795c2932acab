"""Real Ray, on hosts made of namespaces. The tests share one service, and go from mild to fatal."""

import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from tests.launching import horovodrun, require_horovod, unavailable
from tests.service.hosts import HVD_DATA, Network, Script, give_token, obstacle, until

pytestmark = pytest.mark.launch

JOB = Path(__file__).parent / "job"
WORKER = "ray::Worker"
IN_A_RAY_JOB = {"RAY_AUTH_MODE": "token"}
LONGEST_STEP = 10  # seconds; Ray itself takes 30 or more to give a silent host up


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if os.geteuid() != 0 or os.environ.get("HVD_DATA_WITHOUT_NAMESPACES"):
        pytest.skip("the service's hosts are network namespaces: they need root, outside the image")
    if obstacle():
        unavailable(obstacle())
    folder = tmp_path_factory.mktemp("hosts")
    with Network(folder) as network:
        head, one, two, gpu = map(network.add, ("head", "one", "two", "gpu"))
        site = SimpleNamespace(network=network, head=head, one=one, two=two, gpu=gpu, serving={})
        site.folder, site.address = folder, f"{head.ip}:6379"
        site.env = {"HVD_DATA_SERVICE": site.address}
        for host in (one, two):
            host.must(f"mount --types tmpfs none {JOB}")  # they lack the user's code
        site.trainer = Script(gpu, JOB / "trainer.py", env={**site.env, "SAMPLES_SETTING": "gpu"})
        serve(site, head, "--host", head.ip, "--workers", 0)
        give_token(head, one, two, gpu)
        serve(site, one, "--join", site.address, "--workers", 2)
        yield site


def serve(site, host, *flags):
    process, output = site.serving[host.name] = host.serve(*flags)
    until(lambda: "Serving" in output() or process.poll() is not None, f"{host.name} to serve")
    assert process.poll() is None, output()


def token_of(host):
    return (host.home / ".ray/auth_token").read_text()


def go_on(trainer, steps, workers=None):
    result = trainer.take(steps, workers)
    assert result["wrong"] == 0
    assert result["longest"] < LONGEST_STEP
    return result["served"]


def test_serve_says_what_it_serves_and_keeps_its_token(site):
    output = site.serving["head"][1]()
    assert f"hvd-data serve --join {site.address}" in output
    assert f"HVD_DATA_SERVICE={site.address}" in output
    assert f"Serving 2 workers at {site.address}" in site.serving["one"][1]()
    assert token_of(site.head) not in output
    assert (site.head.home / ".ray/auth_token").stat().st_mode & 0o077 == 0


def test_the_head_is_set_to_ask_nothing_of_the_outside(site):
    (reporter,) = site.head.processes("dashboard/dashboard.py")
    assert "--modules-to-load=UsageStatsHead" in reporter.cmdline()  # and so no dashboard
    environment = reporter.environ()
    assert environment["HOME"] != str(site.head.home)
    assert Path(environment["HOME"], "ray_bootstrap_config.yaml").exists()
    assert environment["RAY_USAGE_STATS_ENABLED"] == "0"
    assert environment["RAY_USAGE_STATS_REPORT_URL"] == ""
    assert not site.head.processes("ray.util.client")


@pytest.mark.parametrize(
    "case", ["workers", "no workers", "collate_fn", "keys", "substitutes", "left out"]
)
def test_batches_and_errors_are_those_of_a_local_run(site, case):
    served, local = site.trainer.both_ways(case)
    assert served == local
    assert len(local[0]) == 40
    assert len(local[1]) >= 4 if case in ("substitutes", "left out") else not local[1]
    assert not site.trainer.has_ray()


@pytest.mark.parametrize(
    ("case", "form"), [("fast path", "folder"), ("channels last", "folder"), ("fast path", "zip")]
)
def test_pictures_are_those_of_a_local_run(site, case, form, tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(700, 700, 3), dtype=np.uint8)
    for number in range(120):
        (tmp_path / f"pictures/{number % 3}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise[number:]).save(tmp_path / f"pictures/{number % 3}/{number}.jpg")
    place = str(tmp_path / "pictures")
    if form == "zip":
        place = shutil.make_archive(place, "zip", place)
    served, local = site.trainer.both_ways(case, place)
    assert served == local
    assert site.trainer.across_a_bus(place) == ["torch.float32"]


def test_the_dataset_is_sent_once_and_again_when_it_changes(site):
    results, parcels = site.trainer.after_changes()
    assert all(served == local for served, local in results)
    assert results[0] == results[1] != results[2] != results[3]
    assert parcels[0] == parcels[1]
    assert len(set(parcels)) == 3


def test_states_resume_with_and_without_the_service(site):
    whole, halves, served = site.trainer.resumed()
    assert halves == [whole, whole]
    assert served > 0


def test_a_bad_sample_raises_in_its_turn(site):
    served, local = site.trainer.bad_sample()
    assert served[:2] == local[:2] == [87, "KeyError"]
    assert "at sample 350" in served[2]


def test_other_files_are_an_error(site, tmp_path):
    for name in ("ours", "theirs"):
        (tmp_path / name).mkdir()
        for number in range(100):
            (tmp_path / name / f"{number}.txt").write_text("cat")
    (tmp_path / "theirs/77.txt").write_text("dog")
    site.one.must(f"mount --bind {tmp_path}/theirs {tmp_path}/ours")
    _, _, message = site.trainer.other_files(str(tmp_path / "ours"))
    assert f"host one has another {tmp_path}/ours/77.txt" in message
    site.one.must(f"mount --types tmpfs none {tmp_path}/ours")
    _, _, message = site.trainer.other_files(str(tmp_path / "ours"))
    assert "host one fails where this one does not: FileNotFoundError" in message


def test_other_versions_and_other_results_are_errors(site):
    assert f"has numpy {np.__version__}, and the job has 2.0.99" in site.trainer.other_version()[2]
    assert "host one computes another batch" in site.trainer.other_environment()[2]


def test_a_dataset_that_cannot_be_sent_is_read_at_home(site):
    steps, explanation = site.trainer.unsendable()
    assert steps == 2
    assert "cannot pickle '_thread.lock'" in explanation


def test_a_wrong_address_is_an_error(site):
    steps, _, message = site.trainer.other_address(f"{site.head.ip}:6380")
    assert steps == 0
    assert f"No service answers at {site.head.ip}:6380" in message


def test_doctor_checks_the_address_and_the_token(site):
    def doctor(host, **env):
        status, output = host.run(*HVD_DATA, "doctor", "--service", site.address, env=env)
        assert token_of(site.head) not in output
        return status, output

    status, output = doctor(site.gpu)
    assert (status, "2 workers on 1 host" in output) == (0, True), output
    status, output = site.one.run(*HVD_DATA, "doctor", "--service", "auto", env=IN_A_RAY_JOB)
    assert (status, "2 workers on 1 host" in output) == (0, True), output
    status, output = doctor(site.two, RAY_AUTH_TOKEN="not-the-token")
    assert (status, "refuses this host's token" in output) == (1, True), output
    assert "not-the-token" not in output
    status, output = doctor(site.two, RAY_AUTH_MODE="disabled")  # so Ray sends none
    assert (status, "refuses this host's token" in output) == (1, True), output
    status, output = doctor(site.two, RAY_AUTH_TOKEN_PATH="missing")
    assert (status, "missing has none" in output) == (1, True), output
    until(lambda: not site.two.leftovers(), "the doctor's processes to end")


def memory_of(host):
    """Megabytes, without the object store: its size is fixed, and its pages are touched late."""
    infos = [process.memory_info() for process in host.processes()]
    return sum(info.rss - info.shared for info in infos) / 1e6


def test_memory_is_flat_over_epochs(site):
    site.trainer.epochs(5)
    before = [memory_of(host) for host in (site.gpu, site.one)]
    assert site.trainer.epochs(20) > 0.5  # which is 190 MB of floats
    after = [memory_of(host) for host in (site.gpu, site.one)]
    assert max(np.subtract(after, before)) < 30


def test_a_slow_loop_is_not_run_ahead_of(site):
    site.trainer.begin(256)
    go_on(site.trainer, 30, workers=2)
    before = [memory_of(host) for host in (site.gpu, site.one)]
    work = sum(sum(process.cpu_times()[:2]) for process in site.one.processes(WORKER))
    time.sleep(3)  # in which the workers could make 200 MB
    assert site.trainer.take(10, None, 0.3)["wrong"] == 0
    after = [memory_of(host) for host in (site.gpu, site.one)]
    assert max(np.subtract(after, before)) < 50
    assert sum(sum(process.cpu_times()[:2]) for process in site.one.processes(WORKER)) < work + 1.5


def test_a_host_joins_in_mid_epoch(site):
    site.trainer.begin()
    go_on(site.trainer, 10, workers=2)
    site.serving["two"] = site.two.serve("--join", site.address, "--workers", 2)
    go_on(site.trainer, 10, workers=4)
    assert go_on(site.trainer, 100) > 50


def test_a_killed_worker_is_replaced(site):
    site.one.processes(WORKER)[0].kill()
    go_on(site.trainer, 1, workers=3)
    go_on(site.trainer, 30, workers=4)


def test_a_frozen_host_holds_up_no_step(site):
    site.two.signal(signal.SIGSTOP)
    try:
        assert go_on(site.trainer, 60, workers=2) > 20
    finally:
        site.two.signal(signal.SIGCONT)
    go_on(site.trainer, 10, workers=4)


def test_the_job_goes_on_alone_while_its_link_is_cut(site):
    site.network.plug(site.gpu, False)
    try:
        go_on(site.trainer, 30, workers=0)
        assert go_on(site.trainer, 10) == 0
    finally:
        site.network.plug(site.gpu, True)
    go_on(site.trainer, 10, workers=4)
    assert go_on(site.trainer, 40) > 10


def test_jobs_share_fairly_and_an_elastic_one_shrinks(site, tmp_path):
    require_horovod("gloo")
    hosts = tmp_path / "hosts.sh"
    hosts.write_text("#!/bin/sh\necho localhost:1\necho 127.0.0.1:1\n")
    hosts.chmod(0o755)
    elastic = ["-np", 2, "--min-np", 1, "--host-discovery-script", hosts, "--start-timeout", 180]
    with (tmp_path / "log").open("w") as log:
        job = site.gpu.start(
            *horovodrun(), *elastic, "--network-interface", "lo", sys.executable,
            JOB / "elastic.py", tmp_path, env=site.env, stdout=log, stderr=log,
        )  # fmt: skip

    def has_written(name):
        assert site.trainer.take(1, None, 0.5)["wrong"] == 0
        assert job.poll() is None or (tmp_path / name).exists(), (tmp_path / "log").read_text()
        return (tmp_path / name).exists()

    until(lambda: has_written("helped"), "the service to help both ranks")
    go_on(site.trainer, 1, workers=2)
    assert len(site.gpu.processes("raylet/raylet")) == 1  # for three ranks of two jobs
    (tmp_path / "go on").touch()
    until(lambda: has_written("result.json"), "the job to end")
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["workers"] == [1, 1]
    assert result["sizes"] == [2, 1]
    assert result["seen"] == result["expected"]
    assert sorted(index for index, _ in result["seen"]) == list(range(240))
    assert job.wait(60) == 0
    go_on(site.trainer, 1, workers=4)  # so not even the killed rank has kept one
    until(lambda: len(site.one.processes(WORKER) + site.two.processes(WORKER)) == 4, "4 workers")


def test_a_killed_host_holds_up_no_step(site):
    site.two.signal(signal.SIGKILL)
    assert go_on(site.trainer, 60, workers=2) > 20


def test_a_host_whose_node_has_died_joins_again(site):
    serve(site, site.two, "--join", site.address, "--workers", 1)
    site.two.signal(signal.SIGKILL, "raylet/raylet")
    until(lambda: site.serving["two"][1]().count("Serving") == 2, "the host to join again")
    site.two.signal(signal.SIGINT, "hvd_data.cli")
    assert site.serving["two"][0].wait(60) == 0
    assert go_on(site.trainer, 40, workers=2) > 0


def test_a_job_whose_own_node_has_died_finds_the_service_again(site):
    (courier,) = site.gpu.processes("service.courier")
    site.gpu.signal(signal.SIGKILL, "raylet/raylet")  # as happens when the head is restarted
    until(lambda: courier not in site.gpu.processes("service.courier"), "the courier to end")
    go_on(site.trainer, 1, workers=0)
    go_on(site.trainer, 1, workers=2)
    assert go_on(site.trainer, 40) > 0


def test_the_job_outlives_the_head(site):
    site.head.signal(signal.SIGKILL, "hvd_data.cli")  # and Ray's processes must follow
    go_on(site.trainer, 20)
    until(lambda: not site.head.processes(), "the head to be empty")
    go_on(site.trainer, 20)


def test_serve_stops_cleanly_and_the_job_goes_on_alone(site):
    site.one.signal(signal.SIGTERM, "hvd_data.cli")
    go_on(site.trainer, 20, workers=0)
    assert site.serving["one"][0].wait(60) == 0
    until(lambda: not site.one.leftovers(), "the serving host to be empty")
    site.gpu.signal(signal.SIGKILL, "service.courier")  # as Ray does a minute after the head
    go_on(site.trainer, 20)  # through the answers that had come already
    assert go_on(site.trainer, 20) == 0


def test_a_killed_job_leaves_nothing_on_its_host(site):
    site.gpu.signal(signal.SIGKILL, "trainer.py")
    until(lambda: not site.gpu.leftovers(), "the training host to be empty")
