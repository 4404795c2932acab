"""Ranks as threads around one real store."""

import functools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import torch.distributed as dist

from hvd_data.runtime import torch_store, waiting


def within(seconds, ready):
    if not waiting.poll(ready, seconds):
        raise TimeoutError


def exchange(payloads, size, seconds):
    wait = functools.partial(within, seconds)
    with ThreadPoolExecutor(size) as pool:
        return [
            pool.submit(torch_store.exchange, payload, rank, size, wait)
            for rank, payload in payloads.items()
        ]


@pytest.mark.parametrize("came", [[0], [1], [0, 2], [1, 2]])
def test_what_an_unfinished_exchange_left_is_never_read(monkeypatch, came):
    store = dist.HashStore()
    monkeypatch.setattr(torch_store, "_job_store", lambda: store)
    for outcome in exchange(dict.fromkeys(came, b"old"), 3, 0.1):
        assert isinstance(outcome.exception(), TimeoutError)
    key_counts = set()
    for payloads in ([b"a", b"", b"c"], [b"d", bytes(5 << 20), b"f"], [b"g"] * 3):
        assert all(done.result() == payloads for done in exchange(dict(enumerate(payloads)), 3, 30))
        key_counts.add(store.num_keys())
    assert len(key_counts) == 1


HOST = """
import sys, torch.distributed as dist
store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
print(store.port, flush=True)
sys.stdin.read()
"""


@pytest.mark.launch
def test_a_store_whose_host_is_frozen_is_a_time_out(monkeypatch):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOST], **pipes) as host:
        try:
            store = dist.TCPStore("127.0.0.1", int(host.stdout.readline()))
            monkeypatch.setattr(torch_store, "_job_store", lambda: store)
            psutil.Process(host.pid).suspend()
            (outcome,) = exchange({1: b"sent"}, 2, 0.3)
        finally:
            host.kill()
    assert isinstance(outcome.exception(), TimeoutError)
