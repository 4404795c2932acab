"""What web servers, Google and the Hub do by their documents, and no emulator does."""

import base64
import gzip
import hashlib
import itertools
import json
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from hvd_data import ImageFolder, ImageShards
from hvd_data.storage.errors import StorageError
from hvd_data.storage.stores.access import Stores
from tests.storage.making import picture, write_tar
from tests.storage.scripted import Scripted, ranged
from tests.storage.servers import free_port

DATA = bytes(range(256))
SIGNED = "/cdn?type=application%2Fx-tar&name=UTF-8%27%27a''b&Signature=hush"


def as_json(value, **headers):
    return 200, {"Content-Type": "application/json", **headers}, json.dumps(value).encode()


@pytest.mark.parametrize("wrap", [dict, lambda **options: {"client_kwargs": options}])
def test_a_redirect_is_followed_as_sent_and_kept_until_it_expires(wrap):
    valid, stores = [f"{SIGNED}1"], Stores(wrap(headers={"Authorization": "Bearer mine"}))
    with (
        Scripted(lambda r: ranged(r, DATA) if r.path in valid else (403, {}, b"")) as cdn,
        Scripted(lambda _: (302, {"Location": cdn.url + valid[0]}, b"")) as origin,
    ):
        info = stores.stat(origin.url)
        for signature in "1122":
            valid[0] = SIGNED + signature
            assert stores.read(origin.url, (1, 9), info) == DATA[1:9]
        assert [r.headers["Authorization"] for r in origin.requests] == ["Bearer mine"] * 2
        assert not any(r.headers["Authorization"] for r in cdn.requests)
        cdn.answer = lambda _: (403, {}, b"")
        with pytest.raises(PermissionError) as caught:
            stores.read(origin.url, (1, 9), info)
        assert "hush" not in str(caught.value)
        origin.answer = lambda _: (302, {"Location": "/again"}, b"")
        with pytest.raises(StorageError, match="redirects more than 10 times"):
            stores.stat(origin.url)


def test_the_environments_proxy_and_logins_are_used(monkeypatch, tmp_path):
    url = f"http://127.0.0.1:{free_port()}/a"
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password mine\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("no_proxy", "")
    with Scripted(lambda request: ranged(request, DATA)) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//user:hush@"))
        assert Stores().of(url).read(url)[0] == DATA
        (request,) = proxy.requests
        assert (request.path, bool(request.headers["Proxy-Authorization"])) == (url, True)
        assert base64.b64decode(request.headers["Authorization"].split()[1]) == b"me:mine"
        proxy.answer = lambda _: (407, {}, b"")
        with pytest.raises(StorageError, match=r"proxy .* wants a login"):
            Stores().stat(url)


def test_a_server_that_compresses_unasked():
    with Scripted(lambda _: (200, {"Content-Encoding": "gzip"}, gzip.compress(DATA))) as server:
        store = Stores().of(server.url)
        assert store.read(server.url)[0] == DATA
        with pytest.raises(StorageError, match="Content-Encoding: gzip"):
            store.read(server.url, (5, 9))


def test_a_file_is_limited_however_it_comes(monkeypatch):
    monkeypatch.setattr("hvd_data.storage.stores.clients.replies.LARGEST_MEMBER", 10**6)
    for headers, body in [
        ({}, itertools.repeat(bytes(10**5))),
        ({"Content-Length": 10**7}, iter(())),
        ({"Content-Encoding": "gzip"}, gzip.compress(bytes(10**7))),
    ]:
        with (
            Scripted(lambda _, reply=(200, headers, body): reply) as server,
            pytest.raises(StorageError, match="the limit is 1 GiB"),
        ):
            Stores().of(server.url).read(server.url)


def test_google_gets_the_token_the_payer_and_one_request_for_a_read():
    from google.oauth2.credentials import Credentials

    files = {"train/_SUCCESS": b"", "train/a/0.png": gzip.compress(picture(0))}

    def answer(request):
        path, query = unquote(urlsplit(request.path).path), parse_qs(urlsplit(request.path).query)
        if (request.headers["Authorization"], query["userProject"]) != ("Bearer mine", ["payer"]):
            return 403, {}, b""
        if path.endswith("/o"):  # a page for each object
            names = [name for name in files if name.startswith(query["prefix"][0])]
            name, *rest = names[len(query.get("pageToken", ())) :]
            item = {"items": [{"name": name, "size": str(len(files[name])), "etag": "e"}]}
            is_below = "delimiter" in query and name.count("/") > 1
            page = {"prefixes": ["train/a/"]} if is_below else item
            return as_json({**page, **({"nextPageToken": "2"} if rest else {})})
        if (data := files.get(path.partition("/o/")[2])) is None:
            return 404, {}, b""
        assert request.headers["Accept-Encoding"] == "gzip"
        return ranged(request, data, ETag="e", **{"Content-Encoding": "gzip"})

    with Scripted(answer) as server:
        options = {"token": Credentials("mine"), "requester_pays": "payer"}
        dataset = ImageFolder(
            "gs://b/train", storage_options=options | {"endpoint_url": server.url}
        )
        server.requests.clear()
        assert len(list(dataset)) == len(server.requests) == 1


class Hub:
    """The repository me/photos, private to the token "mine". Its files lie on a CDN."""

    def __init__(self, cdn_url):
        self.cdn_url, self.commits, self.resolves_left = cdn_url, {}, 5

    def push(self, files):
        self.main = f"{len(self.commits):040}"
        self.commits[self.main] = files

    def cdn(self, request):
        _, commit, name = unquote(request.path).split("/", 2)
        return ranged(request, self.commits[commit][name], ETag='"of the CDN"')

    def answer(self, request):
        url = urlsplit(request.path)
        start, found, rest = unquote(url.path).partition("/me/photos/")
        if not found or request.headers["Authorization"] != "Bearer mine":
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        verb, revision, path = (*rest.split("/", 2), "")[:3]
        if (commit := self.main if revision == "main" else revision) not in self.commits:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if (start, verb) == ("/api/datasets", "revision"):
            return as_json({"id": "me/photos", "sha": commit})
        if verb == "tree":
            return self._tree(request, self.commits[commit], path, parse_qs(url.query))
        self.resolves_left -= 1
        if self.resolves_left < 0:
            return 429, {"RateLimit": '"resolvers";r=0;t=290'}, b""
        return 302, {"Location": f"{self.cdn_url}/{commit}/{path}"}, b""

    def _tree(self, request, files, path, query):
        prefix, entries = path and f"{path}/", {}
        for name, data in files.items():
            oid, parts = hashlib.sha1(data).hexdigest(), name.split("/")
            entries[name] = {"type": "file", "path": name, "size": len(data), "oid": oid}
            for folder in ("/".join(parts[:depth]) for depth in range(1, len(parts))):
                entries[folder] = {"type": "directory", "path": folder, "oid": "0"}
        is_deep = query["recursive"][0].lower() == "true"
        names = [
            n for n in entries if n.startswith(prefix) and (is_deep or "/" not in n[len(prefix) :])
        ]
        if not names:
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        if "cursor" in query:
            return as_json([entries[name] for name in names[1:]])
        link = f'<{request.server.url}{request.path}&cursor=1>; rel="next"'
        return as_json([entries[names[0]]], Link=link)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_TOKEN", "mine")
    with Scripted(None) as cdn, Scripted(None) as server:
        hub = Hub(cdn.url)
        cdn.answer, server.answer = hub.cdn, hub.answer
        hub.server, hub.options = server, {"storage_options": {"endpoint": server.url}}
        yield hub
        assert not any(request.headers["Authorization"] for request in cdn.requests)


def test_the_hubs_shards_stay_with_their_commit_and_within_its_limits(hub, tmp_path):
    def push(label):
        members = [
            (f"{n}.{e}", d) for n in range(20) for e, d in [("png", picture(0)), ("cls", label)]
        ]
        hub.push({"data/train-0.tar": write_tar(tmp_path / "t.tar", members).read_bytes()})

    push(b"1")
    first, old = hub.main, ImageShards("hf://datasets/me/photos/data/train-*", **hub.options)
    push(b"2")
    new = ImageShards("hf://datasets/me/photos", **hub.options)
    pinned = ImageShards(f"hf://datasets/me/photos@{first}/data/train-0.tar", **hub.options)
    assert [{label for _, label in dataset} for dataset in (old, new, pinned)] == [{1}, {2}, {1}]


def test_the_hubs_folders_and_refusals(hub, monkeypatch):
    hub.push({f"train/{name}/0.png": picture(0) for name in "abcdef"})
    dataset = ImageFolder("hf://datasets/me/photos/train", **hub.options)
    assert [dataset[n][1] for n in range(5)] == [0, 1, 2, 3, 4]
    assert sum("/api/" in request.path for request in hub.server.requests) == 5
    monkeypatch.setenv("HVD_DATA_STORAGE_TIMEOUT", "60")
    with pytest.raises(StorageError, match="pause of 290 s"):
        dataset[5]
    for place, message in [("other", "HF_TOKEN"), ("photos@v9", "'v9'"), ("photos/val", "nothing")]:
        with pytest.raises(OSError, match=message):
            ImageFolder(f"hf://datasets/me/{place}", **hub.options)
    with pytest.raises(ValueError, match="OWNER/NAME"):
        ImageFolder("hf://datasets/photos", **hub.options)
