"""Hosts with their own network, name and processes, on a switch that leads nowhere else."""

import contextlib
import functools
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
PATIENCE = 180  # seconds, for what takes a few on a quiet machine
_UNSHARE = ["unshare", "--net", "--uts", "--mount", "--pid", "--mount-proc", "--kill-child"]


@functools.cache
def obstacle():
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        return "network namespaces need unshare, nsenter and ip: apt install util-linux iproute2"
    tried = subprocess.run([*_UNSHARE, "ip", "link", "add", "br0", "type", "bridge"], stderr=-1)
    return f"network namespaces cannot be made: {tried.stderr.decode()}" if tried.returncode else ""


def until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.1)
    return result


class Host:
    """It ends, with all its processes, when its pipe closes: so also if pytest is killed."""

    def __init__(self, name, folder):
        self.name, self.home = name, folder / name
        self.home.mkdir()
        # Without this file, Ray's head would ask for the clouds' metadata servers.
        (self.home / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        self._scratch = Path(
            subprocess.check_output(["mktemp", "-d", "/tmp/XXXXXX"], text=True)[:-1]
        )
        script = 'hostname "$0"; ip link set lo up; echo; read'
        self._holder = subprocess.Popen(
            [*_UNSHARE, "bash", "-ec", script, name], stdin=-1, stdout=-1
        )
        self._holder.stdout.readline()
        (self._first,) = psutil.Process(self._holder.pid).children()
        self.pid, self._started = self._first.pid, []
        self._namespace = os.readlink(f"/proc/{self.pid}/ns/pid")

    def start(self, *command, env=None, **options):
        environment = {
            **{name: value for name, value in os.environ.items() if "proxy" not in name.lower()},
            "HOME": str(self.home),
            "TMPDIR": str(self._scratch),
            "RAY_USAGE_STATS_ENABLED": "0",
            "OMP_NUM_THREADS": "1",
            "RAY_worker_niceness": "0",  # or they would starve on a busy machine
            "PYTHONPATH": str(ROOT),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            **(env or {}),
        }
        enter = ["nsenter", f"--target={self.pid}", "--net", "--uts", "--mount", "--pid"]
        self._started.append(
            subprocess.Popen(
                [*enter, f"--wdns={self.home}", *map(str, command)],
                env=environment,
                text=True,
                **{"stdin": subprocess.DEVNULL, **options},
            )
        )
        return self._started[-1]

    def run(self, *command, env=None):
        process = self.start(*command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output, _ = process.communicate(timeout=PATIENCE)
        return process.returncode, output

    def must(self, script):
        status, output = self.run("bash", "-ec", script)
        assert status == 0, output

    def serve(self, *flags):
        """Returns the process, and a function that gives its output so far."""
        log = self.home / f"serve-{len(self._started)}.log"
        with log.open("w") as file:
            process = self.start(*HVD_DATA, "serve", *flags, stdout=file, stderr=file)
        return process, log.read_text

    def processes(self, word=""):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.Error):
                is_here = os.readlink(f"/proc/{process.pid}/ns/pid") == self._namespace
                is_live = is_here and process.pid != self.pid and process.status() != "zombie"
                if is_live and word in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def signal(self, number, word=""):
        for process in self.processes(word):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def leftovers(self):
        return [*self.processes(), *self._scratch.glob("hvd-*")]

    def close(self):
        self.signal(signal.SIGKILL)
        for process in self._started:
            process.kill()
            process.communicate()
        self._holder.communicate()
        shutil.rmtree(self._scratch, ignore_errors=True)


HVD_DATA = [sys.executable, "-m", "hvd_data.cli"]


class Network:
    def __init__(self, folder):
        self._folder, self._hosts = folder, [Host("switch", folder)]
        self._hosts[0].must("ip link add name switch up type bridge")

    def add(self, name):
        self._hosts.append(host := Host(name, self._folder))
        host.ip = f"10.214.0.{len(self._hosts)}"
        on_switch = [
            "nsenter",
            f"--target={self._hosts[0].pid}",
            "--net",
            "ip",
            "link",
            "add",
            "name",
            name,
        ]
        peer = ["type", "veth", "peer", "name", "eth0", "netns", str(host.pid)]
        subprocess.run([*on_switch, "up", "master", "switch", *peer], check=True)
        (host.home / "hosts").write_text(f"127.0.0.1 localhost\n{host.ip} {name}\n")
        host.must(
            f"ip address add {host.ip}/24 dev eth0; ip link set eth0 up;"
            "mount --bind hosts /etc/hosts"
        )
        return host

    def plug(self, host, is_in):
        self._hosts[0].must(
            f"ip link set dev {host.name} {'master switch' if is_in else 'nomaster'}"
        )

    def close(self):
        for host in self._hosts:
            host.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def give_token(source, *hosts):
    for host in hosts:
        shutil.copytree(source.home / ".ray", host.home / ".ray", dirs_exist_ok=True)


class Script:
    """A Python script on a host, which runs each function that it is asked for."""

    def __init__(self, host, path, *arguments, env=None):
        self._log = host.home / f"{path.stem}-{time.monotonic_ns()}.log"
        with self._log.open("w") as log:
            self.process = host.start(
                sys.executable, path, *arguments, env=env, stdin=-1, stdout=-1, stderr=log
            )

    def __getattr__(self, name):
        def call(*arguments):
            print(json.dumps([name, arguments]), file=self.process.stdin, flush=True)
            assert select.select([self.process.stdout], [], [], PATIENCE + 30)[0], f"{name} hangs"
            line = self.process.stdout.readline()
            assert line, self._log.read_text()
            result, error = json.loads(line)
            assert error is None, error
            return result

        return call
