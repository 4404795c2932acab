"""One Ray node, which asks nothing of the outside world and ends with the process that runs it."""

import contextlib
import ctypes
import os
import re
import signal
import site
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hvd_data.runtime.resources import shm_free_bytes, usable_memory
from hvd_data.service.access import TOKEN_CURE, ServiceError, own_address_towards, token_environment

REAL_HOME = "HVD_DATA_REAL_HOME"
_SECONDS_TO_START = 120
_SECONDS_TO_STOP = 10
_SMALLEST_STORE = 80 << 20  # that Ray takes
_STORE_FOR_A_WORKER = 256 << 20
_STORE_FOR_RANKS = 4 << 30
_LONGEST_FOLDER = 20  # Ray's sockets lie beneath it, and their paths may have 107 bytes
_PR_SET_PDEATHSIG = 1

Node = subprocess.Popen[bytes]


def head(host: str, port: int, workers: int) -> contextlib.AbstractContextManager[Node]:
    flags = ["--head", f"--port={port}", "--include-dashboard=false"]
    return _node(flags, f"{host}:{port}", host, workers, token_environment(is_required=True))


def joined(address: str, workers: int) -> contextlib.AbstractContextManager[Node]:
    """Without workers, it is a training host's, and only receives."""
    host, token = own_address_towards(address), token_environment(is_required=workers > 0)
    return _node([f"--address={address}"], address, host, workers, token)


@contextlib.contextmanager
def _node(
    flags: list[str], address: str, host: str, workers: int, token: dict[str, str]
) -> Iterator[Node]:
    parent = None if len(tempfile.gettempdir()) <= _LONGEST_FOLDER else "/tmp"
    with tempfile.TemporaryDirectory(prefix="hvd-", dir=parent, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        command = [
            *(sys.executable, "-u", "-m", "ray.scripts.scripts", "start", "--block", *flags),
            f"--node-ip-address={host}",
            f"--num-cpus={workers}",
            f"--object-store-memory={_store_bytes(workers)}",
            f"--temp-dir={folder}",
            "--num-gpus=0",
            '--resources={"TPU": 0}',  # on finding one, Ray would ask Google's metadata server
            "--dashboard-agent-listen-port=0",
            "--include-log-monitor=false",
        ]
        with open(folder / "output", "wb") as output:
            node = subprocess.Popen(
                command,
                env={**os.environ, **_keeping_quiet(folder), **token},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=lambda: ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),
            )
        try:
            _await_start(node, folder / "output", address)
            yield node
        finally:
            node.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                node.wait(_SECONDS_TO_STOP)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(node.pid, signal.SIGKILL)
            node.wait()


def _keeping_quiet(home: Path) -> dict[str, str]:
    """Even with usage reports off, a head asks the clouds' metadata servers where it is, unless
    its home has this file. And it reports that reports are off, unless it has no URL for that."""
    (home / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    return {
        "HOME": str(home),
        REAL_HOME: str(Path.home()),  # for the workers, whose datasets may have keys there
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",
        "RAY_START_HOOK": f"{__name__}.without_client_server",
        "RAY_enable_worker_prestart": "0",  # they would belong to no job, and only take memory
    }


def without_client_server(parameters: Any, is_head: bool) -> None:
    """`ray start` calls this. It has no flag to keep that port, which no job uses, shut."""
    parameters.ray_client_server_port = None


def _store_bytes(workers: int) -> int:
    wanted = workers * _STORE_FOR_A_WORKER or _STORE_FOR_RANKS
    return max(min(wanted, usable_memory() // 8, (shm_free_bytes() or 0) // 2), _SMALLEST_STORE)


def _await_start(node: Node, output: Path, address: str) -> None:
    deadline = time.monotonic() + _SECONDS_TO_START
    while True:
        has_ended, text = node.poll() is not None, output.read_text(errors="replace")
        if "Ray runtime started" in text:
            return
        if re.search("AuthenticationError|InvalidAuthToken|Unauthenticated", text):
            raise ServiceError(f"The service at {address} refuses this host's token. {TOKEN_CURE}")
        if has_ended or time.monotonic() > deadline:
            raise ServiceError(_failure(text, address))
        time.sleep(0.05)


def _failure(text: str, address: str) -> str:
    if "Version mismatch" in text:
        versions = " ".join(text.rpartition("Version mismatch:")[2].split())
        return f"{versions} Install the same Ray and Python here as at {address}."
    last = text.strip().rpartition("\n")[2]
    return (
        f"Ray did not start for {address} ({last:.300}). Check that this is the address that "
        "`hvd-data serve` prints, and that no firewall stands between the hosts."
    )
