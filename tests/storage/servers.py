"""A real S3 server and a real web server, on the loopback address."""

import asyncio
import contextlib
import http.client
import os
import shutil
import socket
import subprocess
import threading
import time
import uuid
from pathlib import Path

KEY, SECRET = "dummykey", "dummysecret"
_OWN_MINIO = Path(__file__).parents[2] / ".venv-minio" / "bin"


def find_minio():
    return shutil.which("minio", path=_OWN_MINIO) or shutil.which("minio")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def s3_options(endpoint):
    """Without keys, a client would ask the cloud's metadata address."""
    return {"endpoint_url": endpoint, "key": KEY, "secret": SECRET}


def s3_environment(endpoint):
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


class Minio:
    def __init__(self, folder):
        import s3fs

        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        settings = {"ROOT_USER": KEY, "ROOT_PASSWORD": SECRET, "BROWSER": "off", "UPDATE": "off"}
        self.process = subprocess.Popen(
            [
                find_minio(),
                "server",
                "--quiet",
                "--address",
                f"127.0.0.1:{self.port}",
                f"{folder}/s3",
            ],
            env={"HOME": str(folder), **{f"MINIO_{name}": v for name, v in settings.items()}},
            stdout=subprocess.DEVNULL,
        )
        deadline = time.monotonic() + 60
        while not self._is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                raise RuntimeError("MinIO did not start")
            time.sleep(0.05)
        self.files = s3fs.S3FileSystem(**s3_options(self.url), use_listings_cache=False)
        self.files.mkdir("bucket")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def upload(self, path):
        """The URL of a new copy of a file or folder."""
        path = Path(path)
        url = f"s3://bucket/{uuid.uuid4().hex[:8]}/{path.name}"
        files = [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]
        names = [f"{url}{os.fspath(file)[len(os.fspath(path)) :]}" for file in files]
        self.files.put(list(map(os.fspath, files)), names, batch_size=8)
        return url

    def _is_ready(self):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, 5)) as asker:
            try:
                asker.request("GET", "/minio/health/cluster")
                return asker.getresponse().status == 200
            except OSError:
                return False


@contextlib.contextmanager
def web_server(folder):
    """aiohttp's, which honours ranges. Gives its port."""
    from aiohttp import web

    application = web.Application()
    application.router.add_static("/", folder, show_index=True)
    runner, loop, port = web.AppRunner(application), asyncio.new_event_loop(), free_port()
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", port).start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield port
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
