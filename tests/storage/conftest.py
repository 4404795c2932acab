import contextlib
import dataclasses
import functools
import os
import ssl

import fsspec.config
import pytest
import trustme

from tests.launching import unavailable
from tests.storage.proxy import Proxy
from tests.storage.servers import NO_CLOUD, Azurite, GoogleEmulator, Minio, web_server


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    for name, value in {"HVD_DATA_CACHE_DIR": str(folder), **NO_CLOUD}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(fsspec.config.conf, "gs", {"token": "anon"})
    monkeypatch.setattr("hvd_data.storage.audit._AT_ONCE_SECONDS", 30)  # a busy machine needs it
    return folder


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A server's context for 127.0.0.1, and the file of its authority."""
    authority, path = trustme.CA(), tmp_path_factory.mktemp("tls") / "authority.pem"
    authority.cert_pem.write_to_path(path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return context, str(path)


@dataclasses.dataclass
class Remote:
    proxy: Proxy
    publish: object  # from a path to its URL
    replace: object  # gives a URL other bytes
    server: object = None


@pytest.fixture(scope="session")
def started(tmp_path_factory, certificate):
    """Starts each server once, behind one proxy, so that the tests share a client."""

    @functools.cache
    def start(kind):
        if kind is web_server:
            port = stack.enter_context(web_server(tmp_path_factory.getbasetemp()))
            return None, stack.enter_context(Proxy(port, tls=certificate[0]))
        if os.environ.get("HVD_DATA_WITHOUT_EMULATORS"):
            pytest.skip("the Docker image has no emulators")
        if kind.find() is None:
            unavailable(f"needs {kind.program}, which `make emulators` installs")
        server = stack.enter_context(kind(tmp_path_factory.mktemp(kind.scheme)))
        tls = certificate[0] if kind is Minio else None
        return server, stack.enter_context(Proxy(server.port, tls=tls))

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture
def bucket(started, certificate, monkeypatch):
    def use(kind):
        server, proxy = started(kind)
        for name, value in kind.environment(proxy.url).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("AWS_CA_BUNDLE", certificate[1])
        return Remote(proxy.reset(), server.upload, server.write, server)

    return use


@pytest.fixture
def s3(bucket):
    return bucket(Minio)


@pytest.fixture
def gs(bucket):
    return bucket(GoogleEmulator)


@pytest.fixture
def az(bucket):
    return bucket(Azurite)


@pytest.fixture
def web(started, certificate, tmp_path_factory, monkeypatch):
    root, (_, proxy) = tmp_path_factory.getbasetemp(), started(web_server)
    monkeypatch.setenv("SSL_CERT_FILE", certificate[1])
    return Remote(
        proxy.reset(),
        lambda path: f"{proxy.url}/{path.relative_to(root)}",
        lambda url, data: (root / url[len(proxy.url) + 1 :]).write_bytes(data),
    )


@pytest.fixture(params=["s3", "gs", "az", "web"])
def remote(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["s3", "gs", "az"])
def cloud(request):
    return request.getfixturevalue(request.param)
