"""The manual's examples run, its links lead somewhere, and its API page is the public API."""

import ast
import inspect
import re

import numpy as np
import pytest
from PIL import Image

import hvd_data
from tests.launching import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name(page):
    return page.name


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=name)
def test_examples_run(page, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    for split in ("train", "val"):
        for label in ("ant", "bee", "cat"):
            (tmp_path / "data" / split / label).mkdir(parents=True)
            for number in range(8):
                picture = Image.fromarray(random.integers(0, 256, (40, 48, 3), dtype=np.uint8))
                picture.save(tmp_path / "data" / split / label / f"{number}.jpg")
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(), {}
    for example in EXAMPLE.finditer(text):
        lines_above = "\n" * text.count("\n", 0, example.start(1))
        exec(compile(lines_above + example[1], str(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in slugs, f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[1:])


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
