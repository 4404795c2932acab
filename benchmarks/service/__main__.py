"""Start a service and a training host, take one measurement, and print it as JSON."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.speed.corpus import default_corpus
from tests.service.hosts import Network, Script, give_token, obstacle, until

JOB = Path(__file__).with_name("job.py")


def cpu_seconds(host):
    """By process id, with the process's command."""
    return {
        one.pid: (" ".join(one.cmdline()), sum(one.cpu_times()[:2])) for one in host.processes()
    }


def cost(job, gpu, serving, photos):
    """Milliseconds of CPU for each 224-pixel picture that the service computes."""
    results = {}
    for kind in ("bytes", "floats"):
        job.begin_pictures(photos, kind)
        before = [cpu_seconds(host) for host in (gpu, serving)]
        pictures, share = job.go_on(100)
        after = [cpu_seconds(host) for host in (gpu, serving)]
        spent = [
            [(name, 1e3 * (now - old[pid][1]) / pictures) for pid, (name, now) in new.items()]
            for old, new in zip(before, after, strict=True)
        ]
        parts = {
            "rank": "job.py",
            "courier": "service.courier",
            "raylet": "raylet/raylet",
            "all": "",
        }
        results[kind] = {
            **{
                part: sum(ms for name, ms in spent[0] if word in name)
                for part, word in parts.items()
            },
            "serving host": sum(ms for _, ms in spent[1]),
            "service_fraction": share,
        }
    results["megabytes"] = {
        name: sum(one.memory_full_info().uss for one in host.processes(word)) / 1e6
        for name, host, word in [
            ("courier", gpu, "service.courier"),
            ("training host", gpu, ""),
            ("rank", gpu, "job.py"),
            ("two workers", serving, "ray::Worker"),
        ]
    }
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=["cost", "scaling", "photos", "ray-data"])
    parser.add_argument("--workers", type=int, default=2)
    arguments, photos = parser.parse_args(), str(default_corpus() / "photos")
    if obstacle():
        sys.exit(obstacle())
    with tempfile.TemporaryDirectory() as folder, Network(Path(folder)) as network:
        serving, gpu = network.add("serving"), network.add("gpu")
        job = Script(gpu, JOB, env={"HVD_DATA_SERVICE": f"{serving.ip}:6379"})
        _, output = serving.serve("--host", serving.ip, "--workers", arguments.workers)
        until(lambda: "Serving" in output(), "the service")
        give_token(serving, gpu)
        match arguments.measurement:
            case "cost":
                result = cost(job, gpu, serving, photos)
            case "scaling":
                result = job.sleeping(arguments.workers)
            case "photos":
                result = job.with_service(photos, arguments.workers)
            case _:
                result = job.with_ray_data(photos, gpu.ip)
    print(json.dumps(result, indent=2))


main()
