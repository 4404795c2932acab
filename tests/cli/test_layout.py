import os

import pytest

from hvd_data.cli.layout import find_splits
from hvd_data.cli.main import build_parser
from tests.cli.trees import refusal, write_images


@pytest.mark.parametrize(
    ("files", "flags", "expected"),
    [
        ("a/1 b/1", "", [(".", "classes")]),
        ("a/deep/1 a/deeper/2", "", [(".", "classes")]),
        ("1 2 .hidden/3", "", [(".", "flat")]),
        (
            "Val/a/1 train/a/1 test/1",
            "",
            [("train", "classes"), ("Val", "classes"), ("test", "flat")],
        ),
        ("x/y/val2017/1 x/y/train2017/1", "", [("x/y/train2017", "flat"), ("x/y/val2017", "flat")]),
        ("train/a/1", "", [("train", "classes")]),
        ("bus/1 train/1", "", [(".", "classes")]),
        ("bullet_train/1 steam_train/1", "", [(".", "classes")]),
        ("blur/1 sharp/1", "", [(".", "pairs")]),
        ("blur/1 sharp/2", "", [(".", "classes")]),
        ("s/blur/1 s/blur_gamma/1 s/sharp/1 t/blur_gamma/1 t/sharp/1", "", [(".", "pairs")]),
        ("train/train_blur/s/1 train/train_sharp/s/1", "", [("train", "pairs")]),
        ("dark/1 light/1", "--pair dark light", [(".", "pairs")]),
        ("train/a/1 train/b/1 val/a/1", "--pair a b", [("train", "pairs"), ("val", "pairs")]),
    ],
)
def test_what_a_folder_is_taken_for(tmp_path, files, flags, expected):
    write_images(tmp_path, *(f"{name}.png" for name in files.split()))
    (tmp_path / "annotations").mkdir()
    splits = find_splits(build_parser().parse_args(["check", str(tmp_path), *flags.split()]))
    assert [(os.path.relpath(split.path, tmp_path), split.kind) for split in splits] == expected


@pytest.mark.parametrize("command", ["check", "preview --out sheet.png", "bench"])
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("missing", "'missing' does not exist"),
        ("empty", "empty holds no images"),
        ("looped", "link loop at looped/again,"),
        ("data/a.png", "data/a.png is one image"),
        ("data --root data", "are for a table"),
        ("labels.csv --pair a b", "--pair is for a folder"),
        ("labels.csv --root data", "choose with --label-columns"),
        ("labels.csv --label-columns kind", "--root"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, monkeypatch, capsys, command, words, message):
    monkeypatch.chdir(write_images(tmp_path, "data/a.png", "data/b.png"))
    (tmp_path / "empty").mkdir()
    (tmp_path / "looped").mkdir()
    (tmp_path / "looped/again").symlink_to(".")
    (tmp_path / "labels.csv").write_text("file,kind,colour\na.png,cat,red\nb.png,dog,red\n")
    assert message in refusal(capsys, *command.split(), *words.split())
