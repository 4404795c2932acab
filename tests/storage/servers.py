"""Real servers of each kind of store, on the loopback address."""

import asyncio
import base64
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
from urllib.parse import quote

KEY, SECRET = "dummykey", "dummysecret"
# Without these, a client that lacks keys asks the cloud's metadata address.
NO_CLOUD = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true", "no_proxy": "127.0.0.1"}
_ROOT = Path(__file__).parents[2]
_AZURE_KEY = base64.b64encode(SECRET.encode()).decode()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def s3_options(endpoint):
    return {"endpoint_url": endpoint, "key": KEY, "secret": SECRET}


class Emulator:
    """A process with one bucket. `environment` leads a client to it, through any proxy."""

    scheme = program = folder = None
    health = "/"

    def __init__(self, home):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        arguments, variables = self.command(home)
        self.process = subprocess.Popen(
            [self.find(), *map(str, arguments)],
            env={"HOME": str(home), "PATH": os.environ["PATH"], **variables},
            cwd=home,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            deadline = time.monotonic() + 60
            while not self._is_ready():
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{self.program} did not start")
                time.sleep(0.05)
            self.make_bucket()
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @classmethod
    def find(cls):
        return shutil.which(cls.program, path=_ROOT / cls.folder) or shutil.which(cls.program)

    def upload(self, path):
        """The URL of a new copy of a file or folder."""
        path = Path(path)
        url = f"{self.scheme}://bucket/{uuid.uuid4().hex[:8]}/{path.name}"
        for file in [path] if path.is_file() else filter(Path.is_file, path.rglob("*")):
            self.write(url + str(file)[len(str(path)) :], file.read_bytes())
        return url

    def write(self, url, data, encoding=None):
        self.put(url.partition("://bucket/")[2], data, encoding)

    def ask(self, method, path, body=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, 30)) as asker:
            asker.request(method, path, body, {"Content-Type": "application/octet-stream"})
            return asker.getresponse().status

    def _is_ready(self):
        with contextlib.suppress(OSError):
            return self.ask("GET", self.health) < 500


class Minio(Emulator):
    scheme, program, folder, health = "s3", "minio", ".venv-minio/bin", "/minio/health/cluster"

    def command(self, home):
        settings = {"ROOT_USER": KEY, "ROOT_PASSWORD": SECRET, "BROWSER": "off", "UPDATE": "off"}
        arguments = ["server", "--quiet", "--address", f"127.0.0.1:{self.port}", f"{home}/s3"]
        return arguments, {f"MINIO_{name}": value for name, value in settings.items()}

    def make_bucket(self):
        import s3fs

        self.files = s3fs.S3FileSystem(**s3_options(self.url), use_listings_cache=False)
        self.files.mkdir("bucket")

    def put(self, key, data, encoding):
        extra = {"ContentEncoding": encoding} if encoding else {}
        self.files.call_s3("put_object", Bucket="bucket", Key=key, Body=data, **extra)

    @staticmethod
    def environment(endpoint):
        keys = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        return {"AWS_ENDPOINT_URL": endpoint, "AWS_DEFAULT_REGION": "us-east-1", **keys, **NO_CLOUD}


class Azurite(Emulator):
    scheme, program, folder = "az", "azurite-blob", ".venv-azurite/node_modules/.bin"

    def command(self, home):
        flags = ["--inMemoryPersistence", "--skipApiVersionCheck", "--disableTelemetry", "--silent"]
        arguments = ["--blobHost", "127.0.0.1", "--blobPort", self.port, *flags]
        return arguments, {"AZURITE_ACCOUNTS": f"account:{_AZURE_KEY}"}

    def make_bucket(self):
        from azure.storage.blob import ContainerClient

        connection = self.environment(self.url)["AZURE_STORAGE_CONNECTION_STRING"]
        self.container = ContainerClient.from_connection_string(connection, "bucket")
        self.container.create_container()

    def put(self, key, data, encoding):
        from azure.storage.blob import ContentSettings

        settings = ContentSettings(content_encoding=encoding)
        self.container.upload_blob(key, data, overwrite=True, content_settings=settings)

    @staticmethod
    def environment(endpoint):
        keys = f"AccountName=account;AccountKey={_AZURE_KEY}"
        connection = f"DefaultEndpointsProtocol=http;{keys};BlobEndpoint={endpoint}/account;"
        return {"AZURE_STORAGE_CONNECTION_STRING": connection, **NO_CLOUD}


class GoogleEmulator(Emulator):
    """It drops empty uploads and encodings, and sends no ETag with an object's bytes."""

    scheme, program, folder = "gs", "gcp-storage-emulator", ".venv-gcs/bin"

    def command(self, home):
        flags = ["--in-memory", "--default-bucket", "bucket", "--quiet"]
        return ["start", "--host", "127.0.0.1", "--port", self.port, *flags], {}

    def make_bucket(self):
        pass

    def put(self, key, data, encoding):
        path = f"/upload/storage/v1/b/bucket/o?uploadType=media&name={quote(key, safe='')}"
        assert self.ask("POST", path, data or b"\n") == 200

    @staticmethod
    def environment(endpoint):
        return {"STORAGE_EMULATOR_HOST": endpoint, "FSSPEC_GS_TOKEN": "anon", **NO_CLOUD}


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
