import itertools
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms

import hvd_data
from hvd_data.cli.preview.pictures import pictures
from hvd_data.cli.preview.sheet import PICTURE
from tests.cli.trees import refusal, run_json, write_images


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", sys.path.copy())
    return write_images(tmp_path / "data", *(f"{'abc'[n % 3]}/{n}.png" for n in range(23)))


def places(sheet, picture):
    """Where `picture` lies in `sheet`, top first, to within the two paths' rounding."""
    height, width, _ = picture.shape
    rows = np.lib.stride_tricks.sliding_window_view(sheet[..., 0], width, axis=1)[..., ::12]
    corners = np.argwhere((np.abs(rows[: len(sheet) - height] - picture[0, ::12, 0]) < 4).all(-1))
    return [
        (y, x)
        for y, x in corners.tolist()
        if np.abs(sheet[y : y + height, x : x + width] - picture).mean() < 1
    ]


@pytest.mark.parametrize("step", [1, 3])
def test_the_sheet_shows_the_jobs_own_samples_and_crops(data, capsys, step):
    flags = f"--ranks 3 --batch-size 2 --epoch 2 --step {step} --seed 5 --size {PICTURE}"
    status, result = run_json(capsys, "preview", data, "--out", "sheet.png", *flags.split())
    assert (status, result["steps"]) == (0, 4)
    sheet = np.asarray(Image.open("sheet.png"), np.int16)

    steps = [transforms.RandomResizedCrop(PICTURE), transforms.RandomHorizontalFlip()]
    dataset = hvd_data.ImageFolder(data, transforms.Compose([*steps, transforms.ToTensor()]))
    found = []
    for rank, listed in enumerate(result["ranks"]):
        loader = hvd_data.Loader(dataset, 2, seed=5, num_workers=0, world=hvd_data.World(rank, 3))
        loader.set_epoch(2)
        images, labels = next(itertools.islice(loader, step, None))
        assert [tile["label"] for tile in listed] == [dataset.classes[n] for n in labels]
        assert all(tile["path"] == dataset.sample_path(tile["index"]) for tile in listed)
        found += [places(sheet, 255 * image.permute(1, 2, 0).numpy()) for image in images]
    assert all(found)
    assert found == sorted(found)


def test_pairs_tables_and_flat_folders(data, capsys):
    write_images(data.parent, "pairs/blur/1.png", "pairs/sharp/1.png")
    (data / "labels.csv").write_text("file,hat,tie\na/0.png,1,0\n")
    for path, label in (("pairs", None), ("data/a", None), ("data/labels.csv", "hat")):
        _, result = run_json(capsys, "preview", path, "--out", "sheet.png", "--ranks", 1)
        assert result["ranks"][0][0]["label"] == label


def test_the_users_own_transform(data, capsys):
    (data.parent / "own_views.py").write_text(
        "from PIL import Image\n"
        "def two(image): return [Image.new('RGB', (9, 9), c) for c in ('red', 'blue')]\n"
        "def broken(image): return 1 / 0\n"
        "def text(image): return 'no'\n"
    )
    words = ["preview", data, "--out", "sheet.png", "--ranks", 2, "--batch-size", 1, "--transform"]
    run_json(capsys, *words, "own_views:two")
    colours = {colour: n for n, colour in Image.open("sheet.png").getcolors(10_000)}
    assert colours[255, 0, 0] == colours[0, 0, 255] == 2 * PICTURE**2
    assert "raised ZeroDivisionError on" in refusal(capsys, *words, "own_views.py:broken")
    assert "returned a str" in refusal(capsys, *words, "own_views:text")
    assert "no transform named 'other'" in refusal(capsys, *words, "own_views:other")
    assert "No module named 'absent'" in refusal(capsys, *words, "absent:two")
    assert "is not MODULE:NAME" in refusal(capsys, *words, "two")


@pytest.mark.parametrize(
    "output",
    [
        torch.tensor([[[0.0, 255.0]]] * 3),
        torch.tensor([[[-1.0, 1.0]]]),
        np.array([[[0] * 3, [255] * 3]] * 2, np.uint8),
    ],
)
def test_other_scales_and_layouts_come_out_from_black_to_white(output):
    (picture,) = pictures(output, None)
    assert picture.getpixel((0, 0)) == (0, 0, 0)
    assert picture.getpixel((PICTURE - 1, 0)) == (255, 255, 255)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--out sheet.png --step 1", "an epoch has steps 0 to 0"),
        ("--out sheet.jpg", "must end in .png"),
        ("--out nowhere/sheet.png", "nowhere does not exist"),
        ("--out data/a/0.png", "is not an earlier sheet"),
        ("--out sheet.png --ranks 1000", "not 8,000"),
    ],
)
def test_a_refusal_writes_nothing(data, capsys, flags, message):
    def files():
        return {path: path.read_bytes() for path in data.parent.rglob("*.*")}

    before = files()
    assert message in refusal(capsys, "preview", data, *flags.split())
    assert files() == before
