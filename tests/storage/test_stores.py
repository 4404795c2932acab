"""What every kind of store must do: S3 over TLS, Google's and Azure's emulators, and HTTPS."""

import gc
import gzip
import multiprocessing
import pickle
import random
import sys
import time
import traceback

import fsspec
import pytest

from hvd_data import ImageFolder
from hvd_data.storage.addresses import joined, normalised, shown, unsigned, without_secrets
from hvd_data.storage.errors import AccessDenied, MissingFile, Outage, StorageError
from hvd_data.storage.stores.access import Stores
from tests.datasets.making import write_images
from tests.storage.servers import SECRET, free_port, s3_options

DATA = random.Random(0).randbytes(100_000)


@pytest.fixture
def blob(tmp_path):
    (tmp_path / "blob").write_bytes(DATA)
    return tmp_path / "blob"


def told(error):
    """All that a traceback or a logger would show."""
    assert error.__context__ is None or isinstance(error.__context__, FileNotFoundError)
    return "".join(traceback.format_exception(type(error), error, None))


def test_faults_that_pass_change_no_byte(remote, blob, monkeypatch):
    monkeypatch.setenv("HVD_DATA_STORAGE_TIMEOUT", "2")  # which makes a stall 0.5 s
    url, stores, state = remote.publish(blob), Stores(), random.getstate()
    info = stores.stat(url)
    monkeypatch.setenv("HVD_DATA_STORAGE_TIMEOUT", "10")  # less than Azure's own first pause
    for fault in (500, 502, 503, 429, "drop", "cut", "stall"):
        remote.proxy.faults.append(fault)
        assert stores.read(url, (1000, 90_000), info) == DATA[1000:90_000]
        assert not remote.proxy.faults
    assert stores.of(url).read(url) == (DATA, info)
    assert stores.read_pieces(url, [1, 2, 70_000], info)[0] == [DATA[1:2], DATA[2:70_000]]
    assert stores.read(url, (99_990, 200_000), info) == DATA[-10:]
    assert stores.read(url, (100_000, 100_001), info) == b""
    assert random.getstate() == state


@pytest.mark.parametrize("kind", ["s3", "az", "web"])
def test_a_read_is_one_request(request, kind, blob):
    remote = request.getfixturevalue(kind)
    url, store = remote.publish(blob), Stores().of(remote.publish(blob))
    store.stat(url)
    remote.proxy.replies.clear()
    assert [store.read(url, span)[0] for span in (None, (1, 5), (5, 9))] == [
        DATA,
        DATA[1:5],
        DATA[5:9],
    ]
    assert len(remote.proxy.replies) == 3


@pytest.mark.parametrize(
    ("fault", "cause"), [(503, "503|SlowDown"), ("stall", "[tT]ime"), ("trickle", "[tT]ime")]
)
def test_an_outage_ends_with_the_place_and_the_cause(remote, blob, monkeypatch, fault, cause):
    url, stores = remote.publish(blob), Stores()
    info = stores.stat(url)
    # The last request gets a quarter of this, in which a busy machine must deliver the 503.
    monkeypatch.setenv("HVD_DATA_STORAGE_TIMEOUT", "2" if fault == 503 else "0.3")
    remote.proxy.always = fault
    with pytest.raises(Outage, match=f"{url} could not be reached .*({cause})"):
        stores.read(url, (0, 90_000), info)


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    clock = type("Clock", (), {"monotonic": time.monotonic, "sleep": taken.append})
    monkeypatch.setattr("hvd_data.storage.stores.remote_store.time", clock)
    return taken


def test_pauses_grow(web, blob, pauses):
    web.proxy.faults.extend([503] * 10)
    assert Stores().stat(web.publish(blob)).size == len(DATA)
    assert pauses[:7] == sorted(pauses[:7])
    assert pauses[0] <= 0.1 < 5 <= pauses[-1] <= 10


def test_a_pause_that_the_server_asks_for_is_kept(remote, blob, pauses, monkeypatch):
    url = remote.publish(blob)
    remote.proxy.faults.append((429, {"Retry-After": 200}))
    assert Stores().stat(url).size == len(DATA)
    assert sum(pauses) == pytest.approx(200, abs=2)  # a dropped connection may add a short one
    monkeypatch.setenv("HVD_DATA_STORAGE_TIMEOUT", "100")
    remote.proxy.faults.append((503, {"Retry-After": "Fri, 31 Dec 2999 23:59:59 GMT"}))
    with pytest.raises(Outage, match=r"asks for a pause of .*HVD_DATA_STORAGE_TIMEOUT"):
        Stores().stat(url)


def test_a_replaced_or_missing_file_is_named(remote, blob):
    url, stores = remote.publish(blob), Stores()
    info = stores.stat(url)
    for data, sign in ((DATA[::-1], "another version"), (DATA[:5], "now has 5")):
        remote.replace(url, data)
        with pytest.raises(StorageError, match=f"{url} was replaced or cut .*{sign}"):
            stores.read(url, (10, 20), info)
    with pytest.raises(MissingFile, match=f"{url}2 does not exist"):
        stores.read(f"{url}2", (0, 1), info)


def test_a_refusal_is_named_at_once_and_tells_no_secret(remote, blob, pauses):
    url = remote.publish(blob)
    for status, kind in ((403, AccessDenied), (400, StorageError)):
        remote.proxy.always = status  # whose text repeats the request's headers
        with pytest.raises(kind, match=f"{url}.*storage_options") as caught:
            Stores().of(url).read(url)
        assert not any(word in told(caught.value) for word in (SECRET, "Signature=", "SharedKey"))
    assert not pauses


def test_a_server_that_ignores_ranges_is_named_and_serves_whole_files(web, blob):
    url, stores, web.proxy.always = web.publish(blob), Stores(), "no ranges"
    info = stores.stat(url)
    assert stores.of(url).read(url)[0] == DATA
    for span in ((0, 10), (10, 20)):
        with pytest.raises(StorageError, match=r"ignores requests for a range .* nginx"):
            stores.read(url, span, info)


def test_wrong_keys_and_options_are_named_at_once(s3, blob):
    url, options = s3.publish(blob), {**s3_options(s3.proxy.url), "secret": "wrong-secret"}
    with pytest.raises(AccessDenied, match=r"SignatureDoesNotMatch.*storage_options") as caught:
        Stores(options).stat(url)
    assert "wrong-secret" not in told(caught.value)
    assert len(s3.proxy.replies) == 1
    with pytest.raises(StorageError, match=r"colour.*storage_options"):
        Stores({**options, "colour": "red"}).stat(url)


def test_a_wrong_bucket_is_named(cloud):
    with pytest.raises(StorageError, match="bucket that does not exist"):
        ImageFolder(f"{cloud.server.scheme}://nobucket/train")


@pytest.mark.parametrize("kind", ["s3", "gs", "az", "web"])
def test_an_untrusted_certificate_is_named_at_once(request, kind, web, monkeypatch, pauses):
    url, server = f"{web.proxy.url}/a", request.getfixturevalue(kind).server
    if server is not None:
        url = f"{server.scheme}://bucket/a"
        for name, value in server.environment(web.proxy.url).items():
            monkeypatch.setenv(name, value)
    for name in ("SSL_CERT_FILE", "AWS_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(StorageError, match=r"not trusted.*(SSL_CERT_FILE|AWS_CA_BUNDLE)"):
        Stores().stat(url)
    assert not pauses


def test_no_secret_is_told(s3, web, blob, monkeypatch):
    monkeypatch.setenv("HVD_DATA_STORAGE_TIMEOUT", "0.2")
    s3.proxy.always = web.proxy.always = 400
    signed = web.publish(blob).replace("://", "://me:hush1@") + "?Signature=hush2"
    for url, options in [
        ("s3://bucket/a", {**s3_options(s3.proxy.url), "token": "hush3"}),
        (f"s3://key:{SECRET}/hush4@bucket/a", None),
        (signed, None),
        (web.publish(blob), {"headers": {"Authorization": "Bearer hush5"}}),
        (f"http://me:hush6@127.0.0.1:{free_port()}/a?token=hush7", None),
    ]:
        stores = Stores(options)
        with pytest.raises((StorageError, ValueError)) as caught:
            stores.stat(url)
        assert "hush" not in told(caught.value) + repr(stores)
        assert SECRET not in told(caught.value)


def test_a_signed_url_is_read(s3, blob):
    url = s3.server.files.sign(s3.publish(blob))
    assert Stores().read(url, (5, 9), Stores().stat(url)) == DATA[5:9]


def test_s3_signs_once_for_an_objects_ranges_and_again_when_that_is_refused(s3, blob):
    url, stores, seen = s3.publish(blob), Stores(), []
    info = stores.stat(url)
    s3.proxy.always = lambda request: seen.append(request.headers["amz-sdk-invocation-id"])
    for fault in (None, None, 403, None):
        s3.proxy.faults.extend(filter(None, [fault]))
        assert stores.read(url, (5, 9), info) == DATA[5:9]
    assert seen[0] == seen[1] != seen[2] == seen[3]


def test_a_listing_agrees_with_each_file(cloud, tmp_path):
    (tmp_path / "a b").mkdir()
    for name in ("x", "a b/é+1#%", "a b/2", "empty"):
        (tmp_path / name).write_bytes(b"" if name == "empty" else b"123")
    url = cloud.publish(tmp_path)
    cloud.replace(f"{url}/marker/", b"")
    store = Stores().of(url)
    folders, files = store.children(url, deep=True)
    assert (folders, sorted(dict(files))) == (["marker"], ["a b/2", "a b/é+1#%", "empty", "x"])
    assert sorted(store.children(url).folders) == ["a b", "marker"]
    for name, info in files:
        assert store.stat(f"{url}/{name}") == store.read(f"{url}/{name}", (0, 16))[1] == info
    store.put(str(tmp_path / "x"), f"{url}/y")
    assert store.read(f"{url}/y")[0] == b"123"


@pytest.mark.parametrize("kind", ["s3", "az"])
def test_a_listing_has_all_its_pages(request, kind, tmp_path, monkeypatch):
    cloud = request.getfixturevalue(kind)
    url = cloud.publish(write_images(tmp_path, [f"{n}.png" for n in range(5)]))
    store = Stores().of(url)
    store.children(url)
    if kind == "az":
        monkeypatch.setitem(store._client._once, "results_per_page", 2)
    else:
        monkeypatch.setitem(store._client._files.req_kw, "MaxKeys", 2)
    cloud.proxy.reset().faults.extend([None, 500])
    assert len(store.children(url, deep=True).files) == 5
    assert len(cloud.proxy.replies) == 3


def test_keys_for_one_prefix_and_a_marker_of_the_folder(cloud, tmp_path):
    url = cloud.publish(write_images(tmp_path / "train", ["a/0.png", "b/0.png"]))
    cloud.proxy.always = lambda request: 403 if request.path.endswith("train") else None
    assert len(list(ImageFolder(url))) == 2
    if cloud.server.scheme == "az":  # MinIO would hide the folder, and Google's drop the marker
        cloud.proxy.reset()
        cloud.replace(url, b"")
        assert len(ImageFolder(url)) == 2


def test_data_lakes_addresses_and_folders(az, tmp_path):
    url = az.publish(write_images(tmp_path / "train", ["a/0.png", "b.png/0.png"]))
    key = url.removeprefix("az://bucket/")
    for folder in (key, f"{key}/a", f"{key}/b.png"):
        az.server.container.upload_blob(folder, b"", metadata={"hdi_isfolder": "true"})
    # The connection string, which leads to the emulator, overrules the host.
    for root in (url, f"abfs://bucket/{key}", f"abfss://bucket@account.dfs.invalid/{key}"):
        assert [label for _, label in ImageFolder(root)] == [0, 1]


@pytest.mark.parametrize("kind", ["s3", "az"])
def test_an_object_that_is_kept_compressed(request, kind, blob):
    cloud = request.getfixturevalue(kind)
    url, packed = cloud.publish(blob), gzip.compress(DATA)
    cloud.replace(url, packed, "gzip")
    store = Stores().of(url)
    assert store.read(url) == (DATA, store.stat(url))
    assert store.read(url, (2, 9))[0] == packed[2:9]


def test_any_other_file_system_of_fsspec_is_read(tmp_path):
    url, store = f"memory://{tmp_path.name}", Stores().of("memory://")
    fsspec.filesystem("memory").pipe_file(f"{url}/a/b", DATA)
    assert store.children(url) == (["a"], [])
    assert [name for name, _ in store.children(url, deep=True).files] == ["a/b"]
    assert store.read(f"{url}/a/b", (3, 7)) == (DATA[3:7], store.stat(f"{url}/a/b"))


def read_in_child(stores, url, info):
    data = stores.read(url, (1, 9), info)
    gc.collect()
    sys.exit(data != DATA[1:9])


def test_a_forked_worker_reads_and_leaves_its_parent_able_to(remote, blob, request, pauses):
    gc.freeze()  # so that the child's collection is quick
    request.addfinalizer(gc.unfreeze)
    url, stores = remote.publish(blob), Stores()
    info = stores.stat(url)
    fork = multiprocessing.get_context("fork")
    child = fork.Process(target=read_in_child, args=(stores, url, info))
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert pickle.loads(pickle.dumps(stores)).read(url, (1, 9), info) == DATA[1:9]
    assert not pauses


def test_addresses(monkeypatch):
    assert normalised("S3://bucket/a/") == "s3://bucket/a"
    assert normalised("file:///data") == "/data"
    assert joined("http://h/a?k=1", "b c#?.jpg") == "http://h/a/b%20c%23%3F.jpg?k=1"
    assert shown("s3://bucket/a-?.tar") == "s3://bucket/a-?.tar"
    assert shown("http://h:80/a@b.tar?&sig=1") == "http://h:80/a@b.tar"
    assert shown("http://me:hu/sh@h/a.tar?0123456789abcdef") == "http://h/a.tar"
    for signature in ("X-Amz-Date=1&X-Amz-Signature=2", "sv=1&se=2&sig=3", "Expires=1&Signature=2"):
        assert unsigned(f"https://h/get?id=7&{signature}") == "https://h/get?id=7"
    assert unsigned("https://h/get?st=7") == "https://h/get?st=7"
    assert without_secrets("a http://me:hush@h/b?sig=hu'sh, c") == "a http://h/b c"
    with pytest.raises(ValueError, match=r"pathlib\.Path"):
        normalised("s3:/bucket/a")
    with pytest.raises(ValueError, match="no known kind of store"):
        Stores(None, "s4://bucket")
    monkeypatch.setitem(sys.modules, "adlfs", None)
    monkeypatch.delitem(sys.modules, "hvd_data.storage.stores.clients.azure", raising=False)
    with pytest.raises(ImportError, match=r"hvd_data\[az\]"):
        Stores(None, "az://container")
    assert isinstance(pickle.loads(pickle.dumps(Outage("text"))), Outage)
