import dataclasses
import os

import pytest

from tests.launching import unavailable
from tests.storage.proxy import Proxy
from tests.storage.servers import Minio, find_minio, s3_environment, web_server


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("HVD_DATA_CACHE_DIR", str(folder))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return folder


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    if os.environ.get("HVD_DATA_WITHOUT_MINIO"):
        pytest.skip("the Docker image has no MinIO")
    if find_minio() is None:
        unavailable("needs MinIO, which `make minio` installs through micromamba")
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(scope="session")
def web_port(tmp_path_factory):
    with web_server(tmp_path_factory.getbasetemp()) as port:
        yield port


@dataclasses.dataclass
class Remote:
    proxy: Proxy
    publish: object  # from a path to its URL
    replace: object  # gives a URL other bytes


@pytest.fixture(scope="session")
def s3_proxy(minio):
    """One for all tests, so that they share a client."""
    with Proxy(minio.port) as proxy:
        yield proxy


@pytest.fixture
def s3(minio, s3_proxy, monkeypatch):
    for name, value in s3_environment(s3_proxy.url).items():
        monkeypatch.setenv(name, value)
    return Remote(s3_proxy.reset(), minio.upload, minio.files.pipe_file)


@pytest.fixture
def web(web_port, tmp_path_factory):
    root = tmp_path_factory.getbasetemp()
    with Proxy(web_port) as proxy:
        yield Remote(
            proxy,
            lambda path: f"{proxy.url}/{path.relative_to(root)}",
            lambda url, data: (root / url[len(proxy.url) + 1 :]).write_bytes(data),
        )


@pytest.fixture(params=["s3", "web"])
def remote(request):
    return request.getfixturevalue(request.param)
