"""MinIO behind a proxy that adds 20 ms to each request, each in a process of its own."""

import multiprocessing
import os
import signal
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psutil

from tests.storage.proxy import Proxy
from tests.storage.servers import Minio

DELAY = 0.02


class Bucket:
    """Sets the environment, through which every contender finds it."""

    def __init__(self, scratch: Path, stack: ExitStack) -> None:
        self.minio = stack.enter_context(Minio(scratch))
        ours, theirs = multiprocessing.Pipe()
        self._proxy = multiprocessing.get_context("spawn").Process(
            target=_serve, args=(self.minio.port, theirs), daemon=True
        )
        self._proxy.start()
        stack.callback(self._proxy.kill)
        self._proxy_line, url = ours, ours.recv()
        os.environ.update(Minio.environment(url), S3_ENDPOINT_URL=url)
        self._urls: dict[Path, str] = {}

    def url(self, path: Path) -> str:
        if path not in self._urls:
            self._urls[path] = self.minio.upload(path)
        return self._urls[path]

    def cpu_seconds(self) -> float:
        pids = self.minio.process.pid, self._proxy.pid
        return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)

    def sent(self) -> int:
        """The bytes of all replies so far, as the proxy counted them."""
        self._proxy_line.send(None)
        return self._proxy_line.recv()


def _serve(port: int, line: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with Proxy(port, DELAY) as proxy:
        line.send(proxy.url)
        while True:
            line.recv()
            line.send(proxy.sent)
