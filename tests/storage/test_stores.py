import gc
import multiprocessing
import pickle
import random
import sys
import traceback

import fsspec
import pytest

from hvd_data.storage.addresses import joined, normalised, shown
from hvd_data.storage.errors import AccessDenied, MissingFile, Outage, StorageError
from hvd_data.storage.stores.access import Stores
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
    monkeypatch.setenv("HVD_DATA_STORAGE_TIMEOUT", "60")
    for fault in (500, 502, 503, 429, "drop", "cut", "stall"):
        remote.proxy.faults.append(fault)
        assert stores.read(url, (1000, 90_000), info) == DATA[1000:90_000]
        assert not remote.proxy.faults
    assert stores.of(url).read(url)[0] == DATA
    assert stores.read_pieces(url, [1, 2, 70_000], info) == [DATA[1:2], DATA[2:70_000]]
    assert stores.read(url, (99_990, 200_000), info) == DATA[-10:]
    assert stores.read(url, (100_000, 100_001), info) == b""
    assert random.getstate() == state


@pytest.mark.parametrize(("fault", "cause"), [(503, "503|SlowDown"), ("stall", "[tT]ime")])
def test_an_outage_ends_with_the_place_and_the_cause(remote, blob, monkeypatch, fault, cause):
    # A request gets a quarter of this, in which a busy machine must deliver the 503.
    monkeypatch.setenv("HVD_DATA_STORAGE_TIMEOUT", "6" if fault == 503 else "0.4")
    url, remote.proxy.always = remote.publish(blob), fault
    with pytest.raises(Outage, match=f"{url} could not be reached .*({cause})"):
        Stores().stat(url)


def test_pauses_grow(web, blob, monkeypatch):
    pauses = []
    monkeypatch.setattr("hvd_data.storage.stores.remote.time.sleep", pauses.append)
    web.proxy.faults.extend([503] * 10)
    assert Stores().stat(web.publish(blob)).size == len(DATA)
    pauses = list(filter(None, pauses))  # the proxy's are 0
    assert pauses[:7] == sorted(pauses[:7])
    assert pauses[0] <= 0.1 < 5 <= pauses[-1] <= 10


def test_a_replaced_or_missing_file_is_named(remote, blob):
    url, stores = remote.publish(blob), Stores()
    info = stores.stat(url)
    for data, sign in ((DATA[::-1], "another version"), (DATA[:5], "now has 5")):
        remote.replace(url, data)
        with pytest.raises(StorageError, match=f"{url} was replaced or cut .*{sign}"):
            stores.read(url, (10, 20), info)
    with pytest.raises(MissingFile, match=f"{url}2 does not exist"):
        stores.read(f"{url}2", (0, 1), info)


def test_a_server_that_ignores_ranges_is_named_and_serves_whole_files(web, blob):
    url, stores, web.proxy.always = web.publish(blob), Stores(), "no ranges"
    info = stores.stat(url)
    assert stores.of(url).read(url)[0] == DATA
    for span in ((0, 10), (10, 20)):
        with pytest.raises(StorageError, match=r"ignores requests for a range .* nginx"):
            stores.read(url, span, info)


def test_wrong_keys_and_buckets_are_named_at_once(s3, blob):
    url, options = s3.publish(blob), {**s3_options(s3.proxy.url), "secret": "wrong-secret"}
    with pytest.raises(AccessDenied, match=r"SignatureDoesNotMatch.*storage_options") as caught:
        Stores(options).stat(url)
    assert "wrong-secret" not in told(caught.value)
    with pytest.raises(StorageError, match="bucket that does not exist"):
        Stores().stat("s3://nobucket/a.tar")
    assert len(s3.proxy.replies) == 2
    with pytest.raises(StorageError, match=r"colour.*storage_options"):
        Stores({**options, "colour": "red"}).stat(url)


def test_no_secret_is_told(s3, web, blob, monkeypatch):
    monkeypatch.setenv("HVD_DATA_STORAGE_TIMEOUT", "0.2")
    s3.proxy.always = web.proxy.always = 400  # whose text repeats the request's headers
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


def test_a_signed_url_is_read(minio, blob):
    url = minio.files.sign(minio.upload(blob))
    assert Stores().read(url, (5, 9), Stores().stat(url)) == DATA[5:9]


def test_a_listing_has_all_its_pages_and_no_folder_markers(s3, minio, tmp_path, monkeypatch):
    (tmp_path / "a b").mkdir()
    for name in ("x", "a b/é+1", "a b/2", "empty"):
        (tmp_path / name).write_bytes(b"" if name == "empty" else b"123")
    url = s3.publish(tmp_path)
    minio.files.call_s3("put_object", Bucket="bucket", Key=f"{url[len('s3://bucket/') :]}/marker/")
    store = Stores().of(url)
    assert store.stat(f"{url}/empty").size == 0
    client, s3.proxy.replies = store._client, []
    ask = client._ask
    monkeypatch.setattr(client, "_ask", lambda *given, **named: ask(*given, **named, MaxKeys=2))
    s3.proxy.faults.extend([None, 500])
    folders, files = store.children(url, deep=True)
    assert len(s3.proxy.replies) == 3
    assert (folders, sorted(dict(files))) == (["marker"], ["a b/2", "a b/é+1", "empty", "x"])
    assert store.children(url).folders == ["a b", "marker"]
    client._ask = ask
    assert dict(files)["a b/é+1"] == store.stat(f"{url}/a b/é+1")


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


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_worker_reads_and_leaves_its_parent_able_to(remote, blob, method, request):
    gc.freeze()  # so that the child's collection is quick
    request.addfinalizer(gc.unfreeze)
    url, stores = remote.publish(blob), Stores()
    info = stores.stat(url)
    child = multiprocessing.get_context(method).Process(
        target=read_in_child, args=(stores, url, info)
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
    remote.proxy.replies.clear()
    assert stores.read(url, (1, 9), info) == DATA[1:9]
    assert len(remote.proxy.replies) == 1  # with no stall and second try


def test_addresses(monkeypatch):
    assert normalised("S3://bucket/a/") == "s3://bucket/a"
    assert normalised("file:///data") == "/data"
    assert joined("http://h/a?k=1", "b c#?.jpg") == "http://h/a/b%20c%23%3F.jpg?k=1"
    assert shown("s3://bucket/a-?.tar") == "s3://bucket/a-?.tar"
    with pytest.raises(ValueError, match=r"pathlib\.Path"):
        normalised("s3:/bucket/a")
    with pytest.raises(ValueError, match="no known kind of store"):
        Stores(None, "s4://bucket")
    monkeypatch.setitem(sys.modules, "adlfs", None)
    with pytest.raises(ImportError, match=r"hvd_data\[az\]"):
        Stores(None, "az://container")
    assert isinstance(pickle.loads(pickle.dumps(Outage("text"))), Outage)
