"""The manual's examples run, its links lead somewhere, and its API page is the public API."""

import ast
import dataclasses
import importlib.util
import inspect
import multiprocessing
import os
import re
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import hvd_data
from hvd_data.datasets.options import Options
from tests.launching import ROOT, unavailable
from tests.storage.servers import Minio

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name(page):
    return str(page.relative_to(ROOT))


@pytest.fixture
def _images(tmp_path, monkeypatch):
    """`data/train` and `data/val`, in the working directory."""
    random = np.random.default_rng(0)
    for split in ("train", "val"):
        for label in ("ant", "bee", "cat"):
            (tmp_path / "data" / split / label).mkdir(parents=True)
            for number in range(8):
                picture = Image.fromarray(random.integers(0, 256, (40, 48, 3), dtype=np.uint8))
                picture.save(tmp_path / "data" / split / label / f"{number}.jpg")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def _bucket(_images, tmp_path_factory, monkeypatch):
    """`s3://bucket` on a local server, with those images as loose files, a zip and a shard."""
    if os.environ.get("HVD_DATA_WITHOUT_EMULATORS"):
        pytest.skip("the Docker image has no emulators")
    if Minio.find() is None:
        unavailable("needs minio, which `make emulators` installs")
    shutil.make_archive("data", "zip", "data")
    Path("shards").mkdir()
    with tarfile.open("shards/train-0.tar", "w") as shard:
        for number, (path, label) in enumerate(hvd_data.ImageFolder("data/train").samples):
            Path("label").write_text(str(label))
            shard.add(path, f"{number}.jpg")
            shard.add("label", f"{number}.cls")
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        for variable, value in server.environment(server.url).items():
            monkeypatch.setenv(variable, value)
        for path in filter(Path.is_file, Path().rglob("*")):
            server.write(f"s3://bucket/{path}", path.read_bytes())
        yield


def run_examples(page):
    text, namespace = page.read_text(), {}
    for example in EXAMPLE.finditer(text):
        lines_above = "\n" * text.count("\n", 0, example.start(1))
        exec(compile(lines_above + example[1], str(page), "exec"), namespace)


def run_examples_on_horovod(page):
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    os.environ.update(HOROVOD_CONTROLLER="gloo", HOROVOD_CPU_OPERATIONS="gloo")
    os.environ["HOROVOD_GLOO_IFACE"] = "lo"  # a container's own name may not resolve
    run_examples(page)


@pytest.mark.usefixtures("_images", "forked_workers")
@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=name)
def test_examples_run(page, request):
    code = "".join(EXAMPLE.findall(page.read_text()))
    if "s3://" in code:
        request.getfixturevalue("_bucket")
    if "import horovod" not in code:
        run_examples(page)
        return
    if importlib.util.find_spec("horovod") is None:
        unavailable("needs Horovod")
    # In a fork, since a Horovod that has been started would stay for the other tests.
    process = multiprocessing.Process(target=run_examples_on_horovod, args=[page])
    process.start()
    process.join(120)
    process.kill()
    assert process.exitcode == 0


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in slugs, f"{path}#{anchor}"


def test_the_pages_that_the_code_names_exist():
    folders = ("hvd_data", "benchmarks", "examples", "make")
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*")]
    text = "".join(path.read_text() for path in paths if path.suffix in (".py", ".sh", ".mk"))
    named = set(re.findall(r"\bdocs/[\w/-]+\.md", text))
    assert named
    assert named <= set(map(name, PAGES))


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page for page in map(name, PAGES[1:]) if f"({page})" not in readme] == []


def public_callables():
    for module in (hvd_data, hvd_data.recipes, hvd_data.transforms):
        for exported in module.__all__:
            if callable(value := getattr(module, exported)) and value is not hvd_data.Advice:
                yield exported, value


def test_only_the_promised_names_are_exported():
    assert set(hvd_data.__all__) == {
        *("init", "World", "Loader", "Advice", "get_loader", "Data", "transforms", "recipes"),
        *("ShardedSampler", "DistributedEvalSampler", "ClassStratifiedSampler"),
        *("MixtureSampler", "GroupedBatchSampler", "LengthBatchSampler", "split", "sharded"),
        *("ImageFolder", "ImageTable", "PairedFolder", "ImageList", "ImageShards"),
    }
    assert hvd_data.transforms.__all__ == ["MultiView", "compile"]
    recipes = {"Data", "get_loader", "finetune_loader", "semi_supervised_loaders"}
    recipes |= {"make_transforms", "make_multicrop_transform", "init_data"}
    assert set(hvd_data.recipes.__all__) == recipes


@pytest.mark.parametrize(("exported", "value"), dict(public_callables()).items())
def test_the_api_page_has_the_real_signature(exported, value):
    written = re.search(
        rf"\b{exported}(\((?:[^()]|\([^()]*\))*\))", (ROOT / "docs" / "api.md").read_text()
    )[1]
    parameters = inspect.signature(value).parameters.values()
    real = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    assert ast.dump(ast.parse(f"def f{written}: ...")) == ast.dump(ast.parse(f"def f{real}: ..."))


def documented():
    yield from public_callables()
    members = {
        hvd_data.Loader: "epoch step seed errors set_epoch stream state_dict load_state_dict gather"
        " explain stats",
        hvd_data.World: "rank size local_rank local_size backend",
        hvd_data.ClassStratifiedSampler: "set_epoch set_inner_epochs num_classes",
        hvd_data.Data: "get_loader",
    }
    for kind, names in members.items():
        yield from ((f"{kind.__name__}.{one}", getattr(kind, one)) for one in names.split())
    if importlib.util.find_spec("horovod") is not None:
        yield "TorchState", hvd_data.elastic.TorchState


def test_help_describes_every_public_argument():
    lacking = []
    for exported, value in documented():
        text = value.__doc__ or ""
        wanted = set(inspect.signature(value).parameters) - {"self"} if callable(value) else set()
        if "options" in wanted:
            wanted |= {field.name for field in dataclasses.fields(Options)}
        listed = re.findall(r"^ +\**(\w+): ", text, re.MULTILINE)
        # A list of arguments must be whole. Without one, a sentence may name them.
        named = re.findall(r"`(\w+)`", text.partition("**options")[2] if listed else text)
        lacking += [f"{exported}({one})" for one in wanted - {*listed, *named}]
        lacking += [] if text else [exported]
    assert lacking == []
